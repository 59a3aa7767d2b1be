//! The HTTP API. `router.rs` lists every route.
//!
//! A route parses its call, checks who makes it, and then either reads or sends one command to the loop. Each needs a row
//! in `tests/e2e/guards/routes.rs`, which says who may call it.

mod carry;
mod cluster;
mod control;
mod download;
mod extract;
mod failures;
mod forward;
mod interactive_request;
mod jobs;
mod last_lines;
mod link;
mod logs;
mod lookup;
mod metrics;
mod nodes;
mod notifications;
mod page;
mod plain_text;
mod queue;
mod resubmission;
mod router;
mod scheduling;
mod session;
mod shell_function;
mod snapshots;
mod step_request;
mod steps;
mod storage;
mod submission;
mod submission_call;
mod submit;
mod task_table;
mod tokens;
mod usage;

pub use router::router;
pub use tokens::create_token;
