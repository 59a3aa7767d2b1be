//! scontrol's hold, release and requeue. A refusal for one job does not keep them from the others.

use crate::{
    api::{ActionQuery, ListQuery},
    client::{Error, JobAction},
    model::{Code, Selector, State},
    slurm::{
        arguments::abbreviates,
        failure::{self, CommandResult, Failure},
        format,
        session::Session,
    },
};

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
                    state: format::state_list(&State::UNFINISHED),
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
pub async fn for_each_job(
    ids: &[Selector],
    conflict: &str,
    call: impl AsyncFn(&Selector) -> Result<(), Error>,
) -> CommandResult {
    let mut status = 0;
    for id in ids {
        let Err(error) = call(id).await else { continue };
        let failure = match error.code() {
            Code::HeadUnreachable => return Err(error.into()),
            Code::NotFound => {
                Failure::from_phrase(format!("{} for job {id}", failure::NO_SUCH_JOB))
            }
            Code::AlreadyEnded => {
                Failure::from_phrase(format!("Job has already finished for job {id}"))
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
    action: JobAction,
    mut query: ActionQuery,
) -> CommandResult {
    let mut words = words;
    if let [first, rest @ ..] = words
        && action == JobAction::Requeue
        && abbreviates(first, "Incomplete", 4)
    {
        words = rest;
        query.state = format::state_list(&State::all_where(|state| state != State::Completed));
    }
    let call = async |id: &Selector| session.client.act(id, action, &query).await.map(drop);
    let mut ids = targets(session, words).await?;
    if action == JobAction::Requeue {
        Selector::sort_for_requeue(&mut ids);
    }
    for_each_job(&ids, "Requested operation is presently disabled", call).await
}
