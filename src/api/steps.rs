//! The public API's documents for steps and interactive jobs.

use super::JobView;
use crate::model::{Exit, NodeAllocation, State, TaskId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

/// One task, with what a command needs in order to act in its name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Allocation {
    pub job: JobView,
    /// Those that describe the job; null where one does not apply. Empty unless it runs.
    pub variables: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepDetail {
    pub task: TaskId,
    pub attempt: u32,
    pub number: u32,
    pub name: String,
    pub state: State,
    pub layout: Vec<NodeAllocation>,
    /// For each node of the layout.
    pub ranks: Vec<Vec<u32>>,
    /// The worst of its ranks'.
    pub exit: Option<Exit>,
    /// Why it ended, where its exit status does not say.
    pub cause: Option<String>,
    pub has_terminal: bool,
    pub ends_job: bool,
    /// It is the shell of a job that was submitted with `keep`, and needs no client.
    #[serde(default)]
    pub is_kept: bool,
    /// A client holds it.
    pub is_attended: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StepQuery {
    /// By default the last.
    pub attempt: Option<u32>,
    /// Wait up to this many seconds (at most 300) for the step to end before answering.
    pub wait: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// The most seconds to wait, up to 300.
    pub wait: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    pub node: String,
    /// By default the last.
    pub attempt: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SignalQuery {
    /// A name or a number.
    pub signal: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttendQuery {
    /// Hold this step, and not the job.
    pub step: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Finish {
    pub exit: Exit,
}
