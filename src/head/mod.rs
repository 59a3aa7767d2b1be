//! The head: one loop that owns the cluster, and the HTTP API in front of it.
//!
//! A route (`routes/`) parses a call, finds out who makes it, and sends one command (`commands/`) to the loop
//! (`event_loop/`). To look, it reads the database (`readers.rs`) or takes a copy of the cluster, and holds up nothing.

mod address;
mod auth;
pub mod backup;
mod certificate;
mod clients;
mod commands;
mod config;
mod event_loop;
mod failed_logins;
mod fair_queue;
mod forward;
mod forwarding;
mod launch;
mod listen;
mod metrics;
mod notify;
mod preflight;
mod readers;
mod reload;
pub mod report;
mod retention;
mod routes;
mod start;
mod state;
mod storage;
mod streams;
mod unknown_users;
mod variables;
mod views;
mod waiting;
mod walk_locks;

pub use config::Config;
pub use start::{Options, check_config};
pub use state::Head;
