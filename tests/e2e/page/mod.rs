//! Tests of the web page in a real browser, and of the routes that exist for it.

mod access;
mod actions;
pub mod browser;
mod job;
mod layout;
mod queue;
mod routes;
pub mod support;
mod truth;
