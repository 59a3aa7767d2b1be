//! The states of jobs, tasks, attempts and steps. docs/architecture.md has the transitions.

use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, str::FromStr};
use utoipa::ToSchema;

/// The state of a job, task, attempt or step, in Slurm's words.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Pending,
    Running,
    /// Ending, and still holding its allocation.
    Completing,
    Completed,
    Failed,
    OutOfMemory,
    Timeout,
    NodeFail,
    Deadline,
    Cancelled,
    /// Only an attempt ends so; its task is pending again.
    Requeued,
}

impl State {
    pub const ALL: [State; 11] = [
        State::Pending,
        State::Running,
        State::Completing,
        State::Completed,
        State::Failed,
        State::OutOfMemory,
        State::Timeout,
        State::NodeFail,
        State::Deadline,
        State::Cancelled,
        State::Requeued,
    ];
    pub const UNFINISHED: [State; 3] = [State::Pending, State::Running, State::Completing];

    pub fn all_where(wanted: impl Fn(State) -> bool) -> Vec<State> {
        State::ALL
            .into_iter()
            .filter(|&state| wanted(state))
            .collect()
    }

    pub fn word(self) -> &'static str {
        self.names().0
    }

    pub fn abbreviation(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            State::Pending => ("PENDING", "PD"),
            State::Running => ("RUNNING", "R"),
            State::Completing => ("COMPLETING", "CG"),
            State::Completed => ("COMPLETED", "CD"),
            State::Failed => ("FAILED", "F"),
            State::OutOfMemory => ("OUT_OF_MEMORY", "OOM"),
            State::Timeout => ("TIMEOUT", "TO"),
            State::NodeFail => ("NODE_FAIL", "NF"),
            State::Deadline => ("DEADLINE", "DL"),
            State::Cancelled => ("CANCELLED", "CA"),
            State::Requeued => ("REQUEUED", "RQ"),
        }
    }

    pub fn is_final(self) -> bool {
        !State::UNFINISHED.contains(&self)
    }

    pub fn holds_allocation(self) -> bool {
        matches!(self, State::Running | State::Completing)
    }

    /// Ended badly, and not because someone asked.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            State::Failed | State::OutOfMemory | State::Timeout | State::NodeFail | State::Deadline
        )
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<State, String> {
        let is_named = |state: &State| {
            [state.word(), state.abbreviation()]
                .iter()
                .any(|n| n.eq_ignore_ascii_case(text))
        };
        let known = State::ALL.into_iter().find(is_named);
        known.ok_or_else(|| {
            format!(
                "{text:?} is not a state; use one of {}",
                State::ALL.map(State::word).join(", ")
            )
        })
    }
}

/// How many of a job's tasks are in each state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(from = "BTreeMap<State, u64>", into = "BTreeMap<State, u64>")]
#[schema(value_type = BTreeMap<State, u64>)]
// In order of state. A tree would take five times the memory, in each waiting job.
#[schema(as = Tally)]
pub struct StateCounts(Vec<(State, u64)>);

impl From<BTreeMap<State, u64>> for StateCounts {
    fn from(counts: BTreeMap<State, u64>) -> StateCounts {
        let mut list = Vec::with_capacity(counts.len());
        list.extend(counts);
        StateCounts(list)
    }
}

impl From<StateCounts> for BTreeMap<State, u64> {
    fn from(counts: StateCounts) -> BTreeMap<State, u64> {
        counts.0.into_iter().collect()
    }
}

impl StateCounts {
    pub fn of_one_state(state: State, count: u64) -> StateCounts {
        StateCounts(vec![(state, count)])
    }

    pub fn iter(&self) -> impl Iterator<Item = (State, u64)> {
        self.0.iter().copied()
    }

    pub fn add(&mut self, state: State, count: u64) {
        match self.0.binary_search_by_key(&state, |&(state, _)| state) {
            Ok(at) => self.0[at].1 += count,
            Err(at) => self.0.insert(at, (state, count)),
        }
    }

    pub fn remove(&mut self, state: State, count: u64) {
        self.0.retain_mut(|(other, left)| {
            *left = left.saturating_sub(if *other == state { count } else { 0 });
            *left > 0
        });
    }

    pub fn of(&self, state: State) -> u64 {
        self.count(|other| other == state)
    }

    pub fn count(&self, wanted: impl Fn(State) -> bool) -> u64 {
        self.iter()
            .filter(|&(state, _)| wanted(state))
            .map(|(_, count)| count)
            .sum()
    }

    /// One word for the whole job. It is COMPLETED only if every task is.
    pub fn summary(&self) -> State {
        let unfinished = [State::Running, State::Completing, State::Pending].into_iter();
        let mut by_weight = unfinished.chain(
            State::ALL
                .into_iter()
                .filter(|&state| state != State::Completed),
        );
        by_weight
            .find(|&state| self.of(state) > 0)
            .unwrap_or(State::Completed)
    }
}
