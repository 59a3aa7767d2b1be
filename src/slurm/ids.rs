//! Parses lists of jobs and steps such as `12,13_4,14.batch,15+1`, and says which rows they name.

use super::job::Job;
use crate::{
    api::{JobView, StepView},
    model::{Selector, hostlist},
};

pub struct Id {
    pub job: Selector,
    /// Of a heterogeneous job.
    pub part: Option<usize>,
    /// `batch`, `extern` or a number.
    pub step: Option<String>,
}

impl Id {
    pub fn parse_list(list: &str) -> Result<Vec<Id>, String> {
        let parse = |text: &str| {
            let (job, step) = text
                .split_once('.')
                .map_or((text, None), |(job, step)| (job, Some(step.to_string())));
            let (job, part) = job
                .split_once('+')
                .map_or((job, None), |(job, part)| (job, Some(part)));
            Ok(Id {
                part: part
                    .map(str::parse)
                    .transpose()
                    .map_err(|_| format!("Invalid job id: {text:?}; write a part as 12+1"))?,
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

/// Gives each part of a heterogeneous job its row, or only those that `ids` name.
pub fn with_parts(jobs: Vec<Job>, ids: &[Id]) -> Vec<Job> {
    let is_named = |job: &Job| {
        let mut naming = ids.iter().filter(|id| id.job.id == job.id).peekable();
        let number = job.part.map(|(number, _)| number);
        number.is_none()
            || naming.peek().is_none()
            || naming.any(|id| id.part.is_none() || id.part == number)
    };
    jobs.into_iter()
        .flat_map(Job::split_by_part)
        .filter(is_named)
        .collect()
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
