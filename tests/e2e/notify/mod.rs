//! Mail and webhooks, as they arrive at servers on loopback.

mod delivery;
mod jobs;
mod nodes;
pub mod servers;
mod settings;

use crate::lab::{Lab, until};
use std::{fs, os::unix::fs::PermissionsExt};

/// Replaces the head's configuration.
fn configure(lab: &Lab, config: &str) {
    let file = lab.write(
        "../labq.toml",
        format!("{config}\n[defaults]\nkill_grace = '1s'"),
    );
    fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
    lab.labq("reload").ok();
}

/// A notice is committed with its cause, so after this nothing more will come of what has happened so far.
fn await_empty_outbox(lab: &Lab) {
    until("the outbox is empty", || {
        lab.get("notifications")["channels"]
            .as_array()
            .unwrap()
            .iter()
            .all(|channel| channel["waiting"] == 0)
    });
}
