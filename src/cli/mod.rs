//! labq's command line, and its commands for users. They only format what the public API gives them, so whatever they
//! can do, `curl` can too.
//!
//! `commands.rs` lists them all, and `help.rs` sorts them under headings. Each command, or group of commands, has a file
//! here or in `admin/`.

mod array_logs;
mod commands;
mod control;
mod errors;
mod forward;
mod gpus;
mod help;
mod interactive;
mod local;
mod log_reader;
mod login;
mod logs;
mod nodes;
mod notify;
mod pull;
mod queue;
mod reload;
mod report;
mod reservations;
mod resubmit;
mod rules;
mod share;
mod show;
mod ssh;
mod storage;
mod submit;
mod tokens;
mod wait;
mod why;

pub use commands::run;
