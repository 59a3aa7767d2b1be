//! The parts of the cluster's state. Each keeps its fields private, and says in its opening comment what always holds.
//!
//! The large ones are persistent maps, so a copy of the whole cluster takes constant time.

mod clients;
mod dependents;
mod idle;
mod nodes;
mod outside_use;
mod passes;
mod reservations;
mod steps;
mod surveys;
mod tasks;
mod temporary_rules;
mod timers;

pub use clients::{Absence, Clients};
pub use dependents::{Awaited, DependencyEvent, Dependents, follows_a_job, progress};
pub use idle::{IdleNotice, IdleNotices};
pub use nodes::Nodes;
pub use outside_use::OutsideUse;
pub use passes::Passes;
pub use reservations::Reservations;
pub use steps::Steps;
pub use surveys::Surveys;
pub use tasks::Tasks;
pub use temporary_rules::TemporaryRules;
pub use timers::Timers;
