//! What all routes and background tasks of a running head share.

use super::{
    address::Address, clients::AttachedClients, config::Config, event_loop::EventLoop,
    failed_logins::FailedLogins, metrics::Activity, notify::Senders, preflight::PreflightChecks,
    readers::Readers, streams::Streams,
};
use crate::{model::Time, sys::connections::ConnectionLimits};
use std::{fs::File, path::PathBuf, sync::Arc};
use tokio::sync::{Mutex, watch};

pub struct Head {
    /// As it was at the start, for what takes a restart to change.
    pub(super) first_config: Config,
    /// As it was last read.
    pub(super) config: watch::Sender<Config>,
    pub(super) config_file: Option<PathBuf>,
    pub(super) state_dir: PathBuf,
    pub(super) event_loop: EventLoop,
    pub(super) readers: Readers,
    pub(super) streams: Streams,
    pub(super) clients: AttachedClients,
    pub(super) preflight: PreflightChecks,
    /// Held for each walk through shared storage, so that there is one at a time.
    pub(super) storage_walk: Mutex<()>,
    pub(super) senders: Senders,
    pub(super) activity: Activity,
    pub(super) connections: Arc<ConnectionLimits>,
    pub(super) failed_logins: FailedLogins,
    /// The fingerprint of the head's own certificate.
    pub(super) pin: String,
    /// That of its key alone, as curl wants it.
    pub(super) key_pin: String,
    pub(super) listening: Vec<Address>,
    pub(super) socket: PathBuf,
    pub(super) started_at: Time,
    /// Keeps a second head out of the state folder.
    pub(super) _lock: File,
}

impl Head {
    pub fn cluster_name(&self) -> &str {
        &self.first_config.settings.cluster_name
    }

    pub fn pin(&self) -> &str {
        &self.pin
    }

    pub fn urls(&self) -> Vec<String> {
        self.listening.iter().map(ToString::to_string).collect()
    }

    pub(super) fn snapshots_dir(&self) -> PathBuf {
        self.state_dir.join(super::backup::SNAPSHOTS)
    }
}
