//! Parses lists of jobs and steps such as `12,13_4,14.batch`, and says which rows they name.

use crate::{
    api::{JobView, StepView},
    model::{Selector, hostlist},
};

pub struct Id {
    pub job: Selector,
    /// `batch`, `extern` or a number.
    pub step: Option<String>,
}

impl Id {
    pub fn parse_list(list: &str) -> Result<Vec<Id>, String> {
        let parse = |text: &str| {
            let (job, step) = text
                .split_once('.')
                .map_or((text, None), |(job, step)| (job, Some(step.to_string())));
            Ok(Id {
                job: job
                    .parse()
                    .map_err(|why| format!("Invalid job id: {why}"))?,
                step,
            })
        };
        hostlist::split_outside_brackets(list).map(parse).collect()
    }

    fn names(&self, job: &JobView) -> bool {
        match (&self.job.indices, &job.array) {
            (None, _) => [job.id, job.label.id].contains(&self.job.id),
            (Some(wanted), Some(own)) => {
                own.job_id == self.job.id && !wanted.intersection(&own.indices).is_empty()
            }
            (Some(_), None) => false,
        }
    }
}

pub fn selectors(ids: &[Id]) -> Vec<Selector> {
    ids.iter().map(|id| id.job.clone()).collect()
}

/// What follows the dot in a step's id.
pub fn step_suffix(step: &StepView) -> String {
    step.number
        .map_or_else(|| "batch".to_string(), |number| number.to_string())
}

/// Which rows to show of the jobs that were fetched by a list of ids.
pub struct StepFilter<'a> {
    /// Empty if no id names a step, which spares a search for each row.
    ids: &'a [Id],
}

impl StepFilter<'_> {
    pub fn new(ids: &[Id]) -> StepFilter<'_> {
        StepFilter {
            ids: if ids.iter().any(|id| id.step.is_some()) {
                ids
            } else {
                &[]
            },
        }
    }

    /// Without a step, whether the job's own row is wanted.
    pub fn admits(&self, job: &JobView, step: Option<&StepView>) -> bool {
        let wanted =
            |id: &Id| id.names(job) && (id.step.is_none() || id.step == step.map(step_suffix));
        self.ids.is_empty() || self.ids.iter().any(wanted)
    }
}
