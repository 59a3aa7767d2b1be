//! The ids of jobs, tasks and attempts, and how people name them.

use super::IndexSet;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Jobs and tasks draw their ids from one sequence, and one task of each job has the job's own.
pub type JobId = u64;
pub type TaskId = u64;

/// One start of a task. The first has number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub task: TaskId,
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task, self.number)
    }
}

impl FromStr for AttemptId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (task, number) = text.split_once('.').ok_or(())?;
        Ok(AttemptId {
            task: task.parse().map_err(drop)?,
            number: number.parse().map_err(drop)?,
        })
    }
}

/// How people name work: `12` (a job, or a task by its own id), `12_3` or `12_[1-5,9]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub id: u64,
    pub indices: Option<IndexSet>,
}

impl From<JobId> for Selector {
    fn from(id: JobId) -> Selector {
        Selector { id, indices: None }
    }
}

impl Selector {
    /// Oldest first: a job that is requeued before the one that it depends on would start at once.
    pub fn sort_for_requeue(ids: &mut [Selector]) {
        ids.sort_by_key(|selector| selector.id);
    }

    /// For a sentence, in which a long list of indices has no place. The whole array then stands for it.
    pub fn brief(&self) -> String {
        Some(self.to_string())
            .filter(|text| text.len() <= 40)
            .unwrap_or_else(|| self.id.to_string())
    }

    pub fn format_list(ids: &[Selector]) -> String {
        Vec::from_iter(ids.iter().map(Selector::to_string)).join(",")
    }

    /// Reads a comma-separated list, in which a comma inside brackets belongs to its range.
    pub fn parse_list(text: &str) -> Result<Vec<Selector>, String> {
        // Indices are looked at one by one, so a short text could otherwise ask for billions of steps.
        let mut named = 0;
        let most = super::limits::NAMED_TASKS;
        let parse = |item: &str| {
            let selector: Selector = item.parse()?;
            named += selector.indices.as_ref().map_or(0, IndexSet::len);
            let too_many =
                || format!("the list names over {most} tasks; name whole arrays by their ids");
            (named <= most).then_some(selector).ok_or_else(too_many)
        };
        super::hostlist::split_outside_brackets(text)
            .map(parse)
            .collect()
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Selector, String> {
        let wrong = || format!("{text:?} is not a job id; write 12, 12_3 or 12_[1-5]");
        let (id, indices) = text.split_once('_').unwrap_or((text, "*"));
        let id: u64 = id
            .parse()
            .ok()
            .filter(|&id| i64::try_from(id).is_ok())
            .ok_or_else(wrong)?;
        if indices == "*" {
            return Ok(id.into());
        }
        // Listings show the throttle inside the brackets, and people paste them.
        let indices = indices
            .trim_matches(['[', ']'])
            .split('%')
            .next()
            .unwrap_or_default();
        let indices = indices.parse::<IndexSet>().map_err(|_| wrong())?;
        Ok(Selector {
            id,
            indices: Some(indices),
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.indices {
            None => write!(f, "{}", self.id),
            Some(indices) if indices.len() == 1 => write!(f, "{}_{indices}", self.id),
            Some(indices) => write!(f, "{}_[{indices}]", self.id),
        }
    }
}

serialize_as_text!(Selector);
