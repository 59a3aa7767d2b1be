//! What the tests of notifications share: configuring the head, and waiting for delivery.

use crate::lab::{Lab, until};
use std::{fs, os::unix::fs::PermissionsExt};

/// Replaces the head's configuration.
pub fn configure(lab: &Lab, config: &str) {
    let file = lab.write(
        "../labq.toml",
        format!("{config}\n[defaults]\nkill_grace = '1s'"),
    );
    fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
    lab.labq("reload").ok();
}

/// A message is committed together with the event that causes it. So once the outbox is empty,
/// every message about earlier events has been sent.
pub fn await_empty_outbox(lab: &Lab) {
    until("the outbox is empty", || {
        lab.get("notifications")["channels"]
            .as_array()
            .unwrap()
            .iter()
            .all(|channel| channel["waiting"] == 0)
    });
}
