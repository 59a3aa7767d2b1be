//! The end of the output that steps have left in the spool, and that no client has fetched.

use crate::runner::spool::Claim;
use std::{fs, time::Duration};
use tokio::task::spawn_blocking;

/// How long such output outlives the head's record of its job's end.
const LIFETIME: Duration = Duration::from_secs(3600);

pub fn expire(claim: &Claim) {
    let dir = claim.unread_dir();
    if dir.exists() && fs::remove_dir(&dir).is_err() {
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            spawn_blocking(move || fs::remove_dir_all(dir));
        });
    }
}
