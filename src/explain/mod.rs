//! Turns causes, reasons and rejections into the sentences that people read.
//!
//! The scheduler and the cluster give only data, and no code branches on a sentence, so wording can change here freely.
//! A sentence names the cause, and says what to do about it where something can be done.

mod advice;
mod causes;
mod diagnosis;
mod events;
mod infeasible;
mod limits;
mod log_lines;
mod nodes;
mod reasons;
mod rejections;
mod remote;
mod reservations;
mod storage;
mod why;

pub use advice::{Ceilings, advice, advice_for_shortage};
pub use causes::{end_reason, step_cause};
pub use diagnosis::{Symptoms, diagnose, error_line};
pub use events::{event_detail, job_event};
pub use infeasible::no_runtime;
pub use log_lines::{StoppedScript, attempt_divider, is_labqs_line};
pub use nodes::{node_notes, partition_notices, withdrawal_view};
pub use reasons::{reason, reasons};
pub use rejections::{script_expired, split_notice, unknown_snapshot, update_notices};
pub use remote::overflow_notice;
pub use reservations::{reserved_for, reserved_hardware, why_withheld};
pub use storage::{storage_alert, storage_notices};
pub use why::why;
