//! Decides which task starts next and where, and works out why the others wait.
//!
//! Everything here is a function of a read-only [`ClusterView`], and changes nothing. [`decide`] gives the cluster its
//! next decision. The other functions answer people's questions, on a copy of the cluster and off the head's loop.
//! [`Queue`], [`RunningTasks`], [`Namesakes`] and [`UsageLedger`] are the indexes that the cluster keeps for the scheduler.

mod alternatives;
mod blocked;
mod blocked_times;
mod claims;
mod compound;
mod demand;
mod extension;
mod feasibility;
mod forecast;
mod forwarding;
mod free;
mod idle;
mod lacks;
mod limits;
mod namesakes;
mod needs;
mod order;
mod outline;
mod placement;
mod plan;
mod preemption;
mod projection;
mod queue;
mod reason;
mod reason_finder;
mod remote_tasks;
mod reserved;
mod running;
mod search;
mod shares;
mod step_commands;
mod step_layout;
mod timeline;
mod usage;
mod view;
mod why;
mod withheld;

pub use alternatives::Alternative;
pub use blocked::blocked_times_until;
pub use blocked_times::BlockedTimes;
pub use claims::SHORT_JOB_SECONDS;
pub use demand::demand;
pub use extension::{ExtensionCheck, ExtensionObstacle};
pub use feasibility::{
    Infeasible, Resource, Shortage, UnusableNode, check_feasible, fits_nodes_in_service,
};
pub use forecast::{TestForecast, queue_positions, test_forecast};
pub use forwarding::{NotForwarded, plan_forwardings};
pub use idle::waiting_for_idle_tasks;
pub use lacks::Lack;
pub use limits::{Exceeded, LimitHolder, Measure, QuotaRule, quota_too_small};
pub use namesakes::Namesakes;
pub use outline::outline;
pub use placement::{Placement, PlacementRequest};
pub use plan::{Decision, decide};
pub use queue::Queue;
pub use reason::{Obstacle, PendingReason, TaskReason, Trouble};
pub use reason_finder::{ReasonCache, ReasonFinder};
pub use remote_tasks::RemoteTasks;
pub use running::{RunningTask, RunningTasks};
pub use shares::fair_shares;
pub use step_commands::lay_out_step;
pub use step_layout::StepMisfit;
pub use usage::UsageLedger;
pub use view::{ClusterView, JobMap, NodeMap, RuleMap, TaskMap};
pub use why::{Ahead, ExpectedEnd, Holder, NodeFindings, Precedence, WaitAnalysis, analyse_wait};
pub use withheld::{Withheld, withheld_gpus};
