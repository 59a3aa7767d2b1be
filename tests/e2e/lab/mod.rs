//! The helper that every end-to-end test uses. A [`Lab`] is a real head and real workers in a
//! temporary folder, which a test drives as a user would: with `labq`, a shell or curl.
//!
//! # Writing a test
//!
//! ```ignore
//! #[test]
//! fn a_cancelled_job_ends() {
//!     let lab = Lab::new();
//!     let id = lab.submit("--time 1h", "sleep 600");
//!     lab.await_state(&id, "RUNNING");
//!     lab.labq(&format!("cancel {id}")).ok();
//!     lab.await_state(&id, "CANCELLED");
//!     lab.call("GET", "jobs/99", "").refused(404, "no job 99");
//! }
//! ```
//!
//! - Start with [`Lab::new`]. For other settings or nodes, use [`Lab::with_head`] and
//!   [`Lab::add_worker`].
//! - Check each result: [`Ran::ok`] or [`Ran::fails`] for a command, and [`Reply::json`] or
//!   [`Reply::refused`] for a request.
//! - Do not sleep for a fixed time. Wait with the `await_` methods, [`until`] or [`eventually`].
//! - Jobs run in the folder that [`Lab::write`] and [`Lab::read`] use. To hold a job at some point,
//!   have its script wait for a file that the test writes later.
//! - Labs share no port or file, so tests run in parallel. Dropping a lab cancels its jobs and
//!   kills its daemons, and prints their logs if the test has failed.
//! - Mark a test that needs root, a browser or other programs with `#[ignore = "needs ..."]`.
//!
//! `cargo test --test e2e NAME` runs the tests that have `NAME` in their path.

mod background;
mod commands;
mod daemons;
mod folder;
mod jobs;
mod output;
mod process;
mod screen;
mod wait;

pub use background::Background;
pub use commands::own_user;
pub use folder::{LABQ, Lab};
pub use output::{Ran, Reply, assert_has};
pub use process::is_alive;
pub use screen::Screen;
pub use wait::{eventually, poll, until};
