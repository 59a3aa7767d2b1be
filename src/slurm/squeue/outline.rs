//! A fast path for squeue's default listing. Similar waiting jobs differ there only in id and name, so it fetches one
//! whole job for each group of them.

use crate::{
    api::ListQuery,
    model::{Selector, State},
    slurm::{arguments::Arguments, failure::Failure, format, job::Job, session::Session},
};
use std::collections::HashMap;

/// `None` if an option calls for more, or if too few jobs are alike to gain by it.
pub async fn jobs(session: &Session, arguments: &Arguments) -> Result<Option<Vec<Job>>, Failure> {
    if arguments
        .names()
        .any(|name| !["me", "noheader", "iterate"].contains(&name))
    {
        return Ok(None);
    }
    let groups = session
        .client
        .outline(
            arguments
                .has("me")
                .then(|| session.cluster.caller.user.clone()),
        )
        .await?;
    if groups.len() * 2 >= groups.iter().map(Vec::len).sum() {
        return Ok(None);
    }
    // The youngest is the least likely to start meanwhile.
    let mut groups: HashMap<_, _> = groups
        .into_iter()
        .filter_map(|group| Some((group.iter().max()?.0, group)))
        .collect();
    let query = ListQuery {
        state: format::state_list(&State::UNFINISHED),
        ..ListQuery::default()
    };
    let examples = session
        .jobs(
            &groups
                .keys()
                .copied()
                .map(Selector::from)
                .collect::<Vec<_>>(),
            query,
        )
        .await?;
    let waits = |id: &u64| {
        examples
            .iter()
            .any(|example| example.id == *id && example.state == State::Pending)
    };
    if groups
        .iter()
        .any(|(id, group)| group.len() > 1 && !waits(id))
    {
        return Ok(None);
    }
    let mut jobs = Vec::with_capacity(groups.values().map(Vec::len).sum());
    for example in examples {
        let group = groups.remove(&example.array_job_id()).unwrap_or_default();
        let others = group
            .into_iter()
            .filter(|(id, _)| *id != example.array_job_id());
        jobs.extend(others.map(|(id, name)| example.similar_job(id, name)));
        jobs.push(example);
    }
    jobs.sort_by_key(|job| (job.array_job_id(), job.first_index()));
    Ok(Some(jobs))
}
