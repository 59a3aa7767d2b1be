//! Tests of mail and webhooks, as they arrive at servers on loopback.

mod delivery;
mod jobs;
mod nodes;
pub mod servers;
mod settings;
pub mod support;
