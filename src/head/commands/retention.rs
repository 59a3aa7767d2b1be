//! Commands that forget what has been kept for long enough. Each does a bounded amount of work.

use crate::{
    head::event_loop::{Command, Core},
    model::{Refusal, Time},
    store::Store,
};
use std::collections::HashSet;

/// The reply says whether more is left to forget.
pub enum Expire {
    /// Tokens, and the keys of submissions.
    Keys,
    /// Scripts and environments that no job used at `found_at`.
    Blobs {
        digests: Vec<String>,
        found_at: Time,
    },
    /// The times are in seconds.
    History {
        keep_scripts: u64,
        keep_series: u64,
        keep_jobs: Option<u64>,
    },
}

impl Command for Expire {
    type Reply = bool;

    fn apply(self, core: &mut Core) -> Result<bool, Refusal> {
        core.write(|store, now| {
            let mut is_more_left = false;
            match self {
                Expire::Keys => store.expire_keys(now)?,
                Expire::Blobs { digests, found_at } => store.forget_blobs(&digests, found_at)?,
                Expire::History {
                    keep_scripts,
                    keep_series,
                    keep_jobs,
                } => {
                    if let Some(keep_jobs) = keep_jobs {
                        is_more_left |= store.forget_jobs(now.minus_seconds(keep_jobs), now)?;
                    }
                    is_more_left |= store.forget_log_ends(now.minus_seconds(keep_scripts))?;
                    is_more_left |= store.forget_series(now.minus_seconds(keep_series))?;
                }
            }
            Ok(is_more_left)
        })
    }
}

/// The reply has the digests of the snapshots that are still kept.
pub struct ExpireUploads;

impl Command for ExpireUploads {
    type Reply = HashSet<String>;

    fn apply(self, core: &mut Core) -> Result<HashSet<String>, Refusal> {
        core.write(Store::expire_uploads)
    }
}
