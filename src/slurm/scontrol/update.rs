//! `scontrol update`: translates Slurm's `Key=value` pairs into an update of jobs, or into an action on nodes. A key
//! that labq lacks is refused.

use super::actions::for_each_job;
use crate::{
    api::{Affected, NodeQuery},
    client::{Error, NodeAction},
    model::{Code, Selector, Time, hostlist, units},
    options::when::{self, Looking},
    slurm::{
        arguments::{Arguments, abbreviates},
        failure::{self, CommandResult, Failure},
        session::Session,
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

pub async fn run(arguments: &Arguments, words: &[String]) -> CommandResult {
    // `update job 12 ...` is as common as `update JobId=12 ...`.
    let mut pairs = Vec::new();
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        let is_subject = ["JobId", "NodeName"]
            .iter()
            .any(|key| abbreviates(word, key, 3));
        let pair = match word.split_once('=') {
            Some(pair) => Some(pair),
            None if is_subject => rest.next().map(|value| (word.as_str(), value.as_str())),
            None => None,
        };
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
enum TimeLimitChange {
    By(i64),
    Until(Time),
}

async fn update_jobs(
    session: &Session,
    ids: &[Selector],
    pairs: &[(&str, &str)],
    quiet: bool,
) -> CommandResult {
    if ids.is_empty() || pairs.is_empty() {
        return Err(
            "name a job and a change, such as: update JobId=12 TimeLimit=2:00:00"
                .to_string()
                .into(),
        );
    }
    let (fields, limit_change) = job_fields(pairs, session.cluster.now)?;
    let call = async |id: &Selector| {
        let mut fields = fields.clone();
        if let Some(limit_change) = limit_change {
            fields.insert(
                "time".to_string(),
                format!("{}s", changed_limit(session, id, limit_change).await?).into(),
            );
        }
        let Affected { notices, .. } = session.client.update(id, &fields).await?;
        if !quiet {
            for notice in &notices {
                terminal::eprintln(&format!("scontrol: note: {notice}"));
            }
        }
        Ok(())
    };
    for_each_job(ids, "Job is no longer pending execution", call).await
}

fn job_fields(
    pairs: &[(&str, &str)],
    now: Time,
) -> Result<(Map<String, Value>, Option<TimeLimitChange>), String> {
    // The head may have another time zone.
    let parse_time = |text| {
        when::parse(
            text,
            &now.in_zone(&jiff::tz::TimeZone::system()),
            Looking::Ahead,
        )
    };
    let mut fields = Map::new();
    let mut limit_change = None;
    for &(key, value) in pairs {
        let is = |name, least| abbreviates(key, name, least);
        let mut set = |option: &str, value: Value| _ = fields.insert(option.to_string(), value);
        if abbreviates(key.trim_end_matches(['+', '-']), "TimeLimit", 4) {
            // Both `TimeLimit+=10` and `TimeLimit=+10` extend it.
            let signed = |sign| key.ends_with(sign) || value.starts_with(sign) && value != "-1";
            if signed('+') || signed('-') {
                let seconds = units::parse_duration(value.trim_start_matches(['+', '-']))? as i64;
                limit_change = Some(TimeLimitChange::By(if signed('+') {
                    seconds
                } else {
                    -seconds
                }));
            } else {
                set("time", value.into());
            }
        } else if is("EndTime", 3) {
            limit_change = Some(TimeLimitChange::Until(parse_time(value)?));
        } else if is("StartTime", 5) || is("EligibleTime", 2) {
            set("begin", parse_time(value)?.to_string().into());
        } else if is("Deadline", 3) {
            set("deadline", parse_time(value)?.to_string().into());
        } else if is("ArrayTaskThrottle", 10) {
            let number = value.parse::<u32>();
            set(
                "throttle",
                number.map_or_else(|_| value.into(), Value::from),
            );
        } else if let Some((_, option)) = JOB_KEYS.iter().find(|(name, _)| is(name, 3)) {
            set(option, value.into());
        } else {
            return Err(unknown_key(key));
        }
    }
    Ok((fields, limit_change))
}

fn unknown_key(key: &str) -> String {
    let known = JOB_KEYS.map(|(name, _)| name).join(", ");
    format!(
        "Update of this parameter is not supported: {key}; use TimeLimit, EndTime, StartTime, Deadline, \
         ArrayTaskThrottle, {known}"
    )
}

/// The new limit in seconds.
async fn changed_limit(
    session: &Session,
    id: &Selector,
    limit_change: TimeLimitChange,
) -> Result<u64, Error> {
    let job = session.client.job(id).await?;
    let limit = match limit_change {
        TimeLimitChange::By(seconds) => job
            .time_limit
            .map(|limit| limit.saturating_add_signed(seconds)),
        TimeLimitChange::Until(end) => job
            .started_at
            .map(|start| end.millis_since(start).div_ceil(1000)),
    };
    let detail = format!(
        "job {id} has no time limit or start time to count from, or no time would be left; give TimeLimit=TIME"
    );
    Ok(limit
        .filter(|&seconds| seconds > 0)
        .ok_or(Code::TimeLimit.because(detail))?)
}

async fn update_nodes(session: &Session, list: &str, pairs: &[(&str, &str)]) -> CommandResult {
    let mut state = "";
    let mut query = NodeQuery::default();
    for &(key, value) in pairs {
        if abbreviates(key, "State", 1) {
            state = value;
        } else if abbreviates(key, "Reason", 1) {
            query.reason = Some(value.trim_matches('"').to_string());
        } else {
            return Err(format!(
                "{key} cannot be set, because labq measures each node; set only State and Reason"
            )
            .into());
        }
    }
    let actions = [
        ("drain", NodeAction::Drain),
        ("down", NodeAction::Down),
        ("resume", NodeAction::Resume),
        ("undrain", NodeAction::Resume),
        ("idle", NodeAction::Resume),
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
