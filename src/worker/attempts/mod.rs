//! The attempts on this node: claiming them, starting and adopting their supervisors, and keeping their outcomes until
//! the head has committed them. The spool is the record, and what is in memory can always be rebuilt from it.

mod adoption;
mod job_log;
mod outbox;
mod setup;
mod shared_logins;
mod supervisor_pool;
mod table;
mod unread;
mod watcher;

pub use setup::NodeSetup;
pub use table::Attempts;
pub use watcher::AttemptEvent;
