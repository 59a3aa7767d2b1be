//! What a person asked for. A request records only what was said: defaults are applied where they are used.

use super::{IndexSet, ResourceRequest, SharedResources, Time, Window, is_default};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

sparse_record! {
    pub struct Request {
        pub name: String,
        #[schema(value_type = ResourceRequest)]
        pub resources: SharedResources,
        /// `gpus_per_node` was written as `--gres`, for which Slurm sets no variable.
        pub gpus_as_gres: bool,
        /// These three are for its steps.
        #[schema(value_type = Option<String>)]
        pub gpu_binding: Option<Box<super::GpuBinding>>,
        pub distribution: Option<super::Distribution>,
        /// The node of each rank, in an arbitrary distribution.
        pub rank_nodes: Vec<String>,
        /// Without one, the job runs in its user's home.
        pub chdir: Option<String>,
        /// With one, `chdir` only says where that was taken.
        pub snapshot: Option<super::CodeSnapshot>,
        #[schema(value_type = Option<super::Container>)]
        pub container: Option<Box<super::Container>>,
        #[schema(value_type = Option<super::RemoteRequest>)]
        pub remote: Option<Box<super::RemoteRequest>>,
        /// Those that were given for this job, and not just inherited. No others go to another cluster.
        pub named_variables: Vec<String>,
        pub commit: Option<String>,
        /// `--export` names `TMPDIR`, so labq leaves it alone.
        pub own_tmpdir: bool,
        pub args: Vec<String>,
        pub input: Option<String>,
        pub output: Option<String>,
        pub error: Option<String>,
        /// Unset, the first attempt truncates its output and later ones append.
        pub append: Option<bool>,
        pub umask: Option<u32>,
        /// Start from the user's login environment although variables were sent.
        pub login_environment: bool,
        pub array: Option<IndexSet>,
        /// If `array` repeats some tasks of an earlier one: all the indices of that.
        #[schema(value_type = Option<String>)]
        pub part_of: Option<Box<IndexSet>>,
        #[schema(value_type = Option<super::SweepShape>)]
        pub sweep: Option<Box<super::SweepShape>>,
        /// The most tasks of the array that run at once.
        pub throttle: Option<u32>,
        pub dependency: Option<String>,
        pub cancel_if_dependency_fails: bool,
        pub hold: bool,
        pub begin: Option<Time>,
        pub deadline: Option<Time>,
        pub nice: i32,
        pub no_requeue: bool,
        /// How often a task runs again after it has failed, and after it has reached its time limit.
        pub retries: u32,
        pub timeout_requeues: u32,
        /// It has no script: a client starts its steps, and it is cancelled once that client is gone.
        pub interactive: bool,
        /// It is interactive, and stays without a client.
        pub unattended: bool,
        /// The node whose worker relayed the submission of an interactive job.
        pub relay: Option<String>,
        /// It is interactive and unattended, and the head starts `command` as its step 0, on a terminal of this size.
        pub keep: Option<Window>,
        /// Its script starts JupyterLab.
        pub notebook: bool,
        /// It gets no variable that counts or numbers ranks, since libraries take those for the sign of a launcher.
        pub single_process: bool,
        /// It may use idle hardware beyond its owner's limits, and yields to ordinary jobs.
        pub preemptible: bool,
        pub warning: Option<Warning>,
        pub account: Option<String>,
        pub qos: Option<String>,
        pub wckey: Option<String>,
        pub comment: Option<String>,
        pub mail_user: Option<String>,
        pub mail_types: Vec<String>,
        /// The script's path, and where it was submitted from.
        pub command: Option<String>,
        pub submit_dir: Option<String>,
        pub submit_host: Option<String>,
    }
}

impl Request {
    /// The array that its tasks take themselves to be in. Scripts divide their work by its size.
    pub fn whole_array(&self) -> Option<&IndexSet> {
        self.part_of.as_deref().or(self.array.as_ref())
    }

    /// The cluster that it goes to without waiting in the lab.
    pub fn only_cluster(&self) -> Option<&str> {
        let remote = self.remote.as_ref().filter(|remote| !remote.waits_in_lab());
        remote.map(|remote| remote.cluster.as_str())
    }

    /// Such a job runs until a person ends it, and people forget to.
    pub fn is_kept_or_notebook(&self) -> bool {
        self.keep.is_some() || self.notebook
    }
}

/// A signal sent shortly before the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub signal: i32,
    pub seconds_before: u64,
    pub target: SignalTarget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignalTarget {
    /// Every process of the job.
    #[default]
    All,
    /// Only the shell that runs the script.
    Batch,
    /// The ranks of its steps, and not the script.
    Steps,
}
