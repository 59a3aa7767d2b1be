//! Tests of the web page in a real browser, and of the routes that exist for it.

mod access;
mod browser;
mod job;
mod layout;
mod queue;
mod routes;
mod support;
