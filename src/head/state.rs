//! What all routes and background tasks of a running head share.

use super::{
    address::Address, clients::AttachedClients, config::Config, event_loop::EventLoop,
    failed_logins::FailedLogins, metrics::Activity, notify::Senders, preflight::PreflightChecks,
    readers::Readers, streams::Streams, walk_locks::WalkLocks,
};
use crate::{
    model::{Code, Refusal, Time},
    sys::connections::ConnectionLimits,
};
use std::{collections::BTreeMap, fs::File, path::PathBuf, sync::Arc};
use tokio::sync::{Mutex, watch};
use tokio_rustls::TlsAcceptor;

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
    pub(super) storage_walks: WalkLocks,
    pub(super) senders: Senders,
    pub(super) activity: Activity,
    pub(super) connections: Arc<ConnectionLimits>,
    pub(super) failed_logins: FailedLogins,
    /// The fingerprint of the head's own certificate.
    pub(super) pin: String,
    /// That of its key alone, as curl wants it.
    pub(super) key_pin: String,
    pub(super) listening: Vec<Address>,
    pub(super) tls: TlsAcceptor,
    /// The ports that serve links, by user and by the place in `listening` that each stands beside.
    pub(super) forward_ports: Mutex<BTreeMap<(String, usize), u16>>,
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

    /// The place in `listening` of the address that most people can reach.
    pub(super) fn best_listener(&self) -> Result<usize, Refusal> {
        let places = 0..self.listening.len();
        let none = || {
            Code::Conflict
                .because("the head listens on no port, so it has no page; start it with --listen")
        };
        places
            .min_by_key(|&place| self.listening[place].is_loopback())
            .ok_or_else(none)
    }

    pub(super) fn snapshots_dir(&self) -> PathBuf {
        self.state_dir.join(super::backup::SNAPSHOTS)
    }
}
