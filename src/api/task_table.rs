//! An array's tasks one by one, with their parameters and how far each has come.

use crate::model::{Selector, State};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TaskTableQuery {
    /// Only the tasks in these states, as in listings.
    pub state: Option<String>,
    /// Rows in a page: 100 by default, at most 10,000.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TaskTable {
    /// The names of a sweep's parameters, in the order in which they were given.
    pub parameters: Vec<String>,
    /// By index.
    pub tasks: Vec<TaskTableRow>,
    /// Pass it as `after` to get the next page. Null on the last.
    pub next: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskTableRow {
    pub label: Selector,
    pub index: u32,
    pub parameters: BTreeMap<String, String>,
    pub state: State,
    /// In seconds.
    pub elapsed: Option<u64>,
    pub exit_code: Option<i32>,
    /// Null if it has printed nothing, shares its file with other tasks, or its output is out of reach.
    pub last_line: Option<String>,
}
