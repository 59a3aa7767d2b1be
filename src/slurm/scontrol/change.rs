//! scontrol's hold, release, requeue and update.

use crate::{
    api::{ActionQuery, Affected, ListQuery, NodeQuery},
    client::Error,
    model::{Code, Selector, State, Time, hostlist, units},
    options::when::{self, Looking},
    slurm::{
        Outcome, abbreviates,
        arguments::Arguments,
        failure::{self, Failure},
        session::Session,
        spell,
    },
    terminal,
};
use serde_json::{Map, Value};

/// The keys of `update JobId=` that are a job option by another name. A key may be cut short.
const JOB_KEYS: [(&str, &str); 30] = [
    ("Account", "account"),
    ("Comment", "comment"),
    ("CPUsPerTask", "cpus-per-task"),
    ("Dependency", "dependency"),
    ("ExcNodeList", "exclude"),
    ("Features", "constraint"),
    ("Gres", "gres"),
    ("JobName", "job-name"),
    ("MailType", "mail-type"),
    ("MailUser", "mail-user"),
    ("MinCPUsNode", "mincpus"),
    ("MinMemoryNode", "mem"),
    ("MinMemoryCPU", "mem-per-cpu"),
    ("Name", "job-name"),
    ("Nice", "nice"),
    ("NodeList", "nodelist"),
    ("NumNodes", "nodes"),
    ("NumTasks", "ntasks"),
    ("Partition", "partition"),
    ("QOS", "qos"),
    ("ReqNodeList", "nodelist"),
    ("ReqNodes", "nodes"),
    ("Requeue", "requeue"),
    ("StdErr", "error"),
    ("StdIn", "input"),
    ("StdOut", "output"),
    ("TasksPerNode", "ntasks-per-node"),
    ("TresPerNode", "gres"),
    ("WCKey", "wckey"),
    ("WorkDir", "chdir"),
];

/// Lists of ids, `JobId=` lists, and `Name=` for the caller's unfinished jobs of that name.
async fn targets(session: &Session, words: &[String]) -> Result<Vec<Selector>, Failure> {
    let mut ids = Vec::new();
    for word in words {
        match word.split_once('=') {
            Some((key, list)) if abbreviates(key, "JobId", 3) => {
                ids.extend(Selector::parse_list(list)?)
            }
            Some((key, name)) if abbreviates(key, "JobName", 4) || abbreviates(key, "Name", 4) => {
                let caller = &session.cluster.caller;
                let user = (!caller.admin).then(|| caller.user.clone());
                let query = ListQuery {
                    user,
                    state: spell::state_list(&State::UNFINISHED),
                    ..ListQuery::default()
                };
                let jobs = session.client.jobs(query).await?;
                ids.extend(
                    jobs.into_iter()
                        .filter(|job| job.name == name)
                        .map(|job| job.label),
                );
            }
            _ => ids.extend(Selector::parse_list(word)?),
        }
    }
    if ids.is_empty() {
        return Err(
            "no job is named; give ids, or Name= with the name of a job in the queue"
                .to_string()
                .into(),
        );
    }
    Ok(ids)
}

/// Goes on to the other jobs after a refusal, and words it as Slurm does.
async fn for_each(
    ids: &[Selector],
    conflict: &str,
    call: impl AsyncFn(&Selector) -> Result<(), Error>,
) -> Outcome {
    let mut status = 0;
    for id in ids {
        let Err(error) = call(id).await else { continue };
        let failure = match error.code() {
            Code::HeadUnreachable => return Err(error.into()),
            Code::NotFound => {
                Failure::in_slurms_words(format!("{} for job {id}", failure::NO_SUCH_JOB))
            }
            Code::AlreadyEnded => {
                Failure::in_slurms_words(format!("Job has already finished for job {id}"))
            }
            Code::Conflict => Failure::from(error).with_phrase(format!("{conflict} for job {id}")),
            code => match failure::phrase(code) {
                Some(phrase) => Failure::from(error).with_phrase(format!("{phrase} for job {id}")),
                None => error.into(),
            },
        };
        status = failure.report("scontrol");
    }
    Ok(status)
}

pub async fn act(
    session: &Session,
    words: &[String],
    action: &str,
    mut query: ActionQuery,
) -> Outcome {
    let mut words = words;
    if let [first, rest @ ..] = words
        && action == "requeue"
        && abbreviates(first, "Incomplete", 4)
    {
        words = rest;
        query.state = spell::state_list(&State::all_where(|state| state != State::Completed));
    }
    let call = async |id: &Selector| session.client.act(id, action, &query).await.map(drop);
    let mut ids = targets(session, words).await?;
    if action == "requeue" {
        Selector::sort_for_requeue(&mut ids);
    }
    for_each(&ids, "Requested operation is presently disabled", call).await
}

pub async fn update(arguments: &Arguments, words: &[String]) -> Outcome {
    // `update job 12 ...` is as common as `update JobId=12 ...`.
    let mut pairs = Vec::new();
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        let is_subject = ["JobId", "NodeName"]
            .iter()
            .any(|key| abbreviates(word, key, 3));
        let pair = word
            .split_once('=')
            .or_else(|| Some((word, rest.next().filter(|_| is_subject)?)));
        pairs.push(
            pair.ok_or_else(|| format!("{word:?} has no value; write it like TimeLimit=2:00:00"))?,
        );
    }
    let mut take = |key, least| {
        let at = pairs
            .iter()
            .position(|(typed, _)| abbreviates(typed, key, least))?;
        Some(pairs.remove(at).1)
    };
    let session = Session::open(arguments).await?;
    if let Some(list) = take("JobId", 3) {
        return update_jobs(
            &session,
            &Selector::parse_list(list)?,
            &pairs,
            arguments.has("quiet"),
        )
        .await;
    }
    match take("NodeName", 3) {
        Some(list) => update_nodes(&session, list, &pairs).await,
        None => Err("say what to update with JobId= or NodeName=; partitions are in the head's configuration"
            .to_string()
            .into()),
    }
}

/// A new time limit that depends on the job.
#[derive(Clone, Copy)]
enum Stretch {
    By(i64),
    Until(Time),
}

async fn update_jobs(
    session: &Session,
    ids: &[Selector],
    pairs: &[(&str, &str)],
    quiet: bool,
) -> Outcome {
    if ids.is_empty() || pairs.is_empty() {
        return Err(
            "name a job and a change, such as: update JobId=12 TimeLimit=2:00:00"
                .to_string()
                .into(),
        );
    }
    let (fields, stretch) = job_fields(pairs, session.cluster.now)?;
    let call = async |id: &Selector| {
        let mut fields = fields.clone();
        if let Some(stretch) = stretch {
            fields.insert(
                "time".to_string(),
                format!("{}s", stretched(session, id, stretch).await?).into(),
            );
        }
        let Affected { notices, .. } = session.client.update(id, &fields).await?;
        for notice in notices.iter().filter(|_| !quiet) {
            terminal::complain(&format!("scontrol: note: {notice}"));
        }
        Ok(())
    };
    for_each(ids, "Job is no longer pending execution", call).await
}

fn job_fields(
    pairs: &[(&str, &str)],
    now: Time,
) -> Result<(Map<String, Value>, Option<Stretch>), String> {
    // The head may have another time zone.
    let moment = |text| {
        when::parse(
            text,
            &now.in_zone(&jiff::tz::TimeZone::system()),
            Looking::Ahead,
        )
    };
    let mut fields = Map::new();
    let mut stretch = None;
    for &(key, value) in pairs {
        let is = |name, least| abbreviates(key, name, least);
        let (option, value): (&str, Value) = match () {
            // Both `TimeLimit+=10` and `TimeLimit=+10` extend it.
            () if abbreviates(key.trim_end_matches(['+', '-']), "TimeLimit", 4) => {
                let signed = |sign| key.ends_with(sign) || value.starts_with(sign) && value != "-1";
                if !signed('+') && !signed('-') {
                    ("time", value.into())
                } else {
                    let seconds =
                        units::parse_duration(value.trim_start_matches(['+', '-']))? as i64;
                    stretch = Some(Stretch::By(if signed('+') { seconds } else { -seconds }));
                    continue;
                }
            }
            () if is("EndTime", 3) => {
                stretch = Some(Stretch::Until(moment(value)?));
                continue;
            }
            () if is("StartTime", 5) || is("EligibleTime", 2) => {
                ("begin", moment(value)?.to_string().into())
            }
            () if is("Deadline", 3) => ("deadline", moment(value)?.to_string().into()),
            () if is("ArrayTaskThrottle", 10) => (
                "throttle",
                value
                    .parse::<u32>()
                    .map_or_else(|_| value.into(), Value::from),
            ),
            () => match JOB_KEYS.iter().find(|(name, _)| is(name, 3)) {
                Some((_, option)) => (option, value.into()),
                None => return Err(unknown_key(key)),
            },
        };
        fields.insert(option.to_string(), value);
    }
    Ok((fields, stretch))
}

fn unknown_key(key: &str) -> String {
    let known = JOB_KEYS.map(|(name, _)| name).join(", ");
    format!(
        "Update of this parameter is not supported: {key}; use TimeLimit, EndTime, StartTime, Deadline, \
         ArrayTaskThrottle, {known}"
    )
}

/// The new limit in seconds.
async fn stretched(session: &Session, id: &Selector, stretch: Stretch) -> Result<u64, Error> {
    let job = session.client.job(id).await?;
    let limit = match stretch {
        Stretch::By(seconds) => job
            .time_limit
            .map(|limit| limit.saturating_add_signed(seconds)),
        Stretch::Until(end) => job
            .started_at
            .map(|start| end.millis_since(start).div_ceil(1000)),
    };
    let detail = format!(
        "job {id} has no limit or start to count from, or no time would be left; give TimeLimit=TIME"
    );
    Ok(limit
        .filter(|&seconds| seconds > 0)
        .ok_or(Code::TimeLimit.because(detail))?)
}

async fn update_nodes(session: &Session, list: &str, pairs: &[(&str, &str)]) -> Outcome {
    let mut state = "";
    let mut query = NodeQuery::default();
    for &(key, value) in pairs {
        match () {
            () if abbreviates(key, "State", 1) => state = value,
            () if abbreviates(key, "Reason", 1) => {
                query.reason = Some(value.trim_matches('"').to_string())
            }
            () => {
                return Err(format!(
                    "{key}: a worker measures its node; only State and Reason can be set"
                )
                .into());
            }
        }
    }
    let actions = [
        ("drain", "drain"),
        ("down", "down"),
        ("resume", "resume"),
        ("undrain", "resume"),
        ("idle", "resume"),
    ];
    let Some((_, action)) = actions
        .into_iter()
        .find(|(name, _)| abbreviates(state, name, 3))
    else {
        return Err(
            format!("{state:?} is not a state to set; write State=drain, down or resume").into(),
        );
    };
    for name in hostlist::expand(list)? {
        session
            .client
            .act_on_node(&name, action, &query)
            .await
            .map_err(|error| {
                let code = if error.code() == Code::NotFound {
                    Code::UnknownNode
                } else {
                    error.code()
                };
                match failure::phrase(code) {
                    Some(phrase) => {
                        Failure::from(error).with_phrase(format!("slurm_update error: {phrase}"))
                    }
                    None => error.into(),
                }
            })?;
    }
    Ok(0)
}
