//! The head: one loop that owns the cluster's state, and the HTTP API in front of it.

mod attendance;
mod auth;
pub mod backup;
mod certificate;
mod config;
mod event_loop;
mod failed_logins;
mod launch;
mod listen;
mod metrics;
mod node_views;
mod notify;
mod readers;
mod routes;
mod storage;
mod turns;
mod variables;
mod views;
mod visits;

use crate::{
    api::{NewToken, Reloaded},
    model::{Actor, Refusal, Time, TokenKind},
    store::Store,
    sys::{self, connections::ConnectionLimits, places, state_dir},
    wire::tokens,
};
use anyhow::{Context, Result};
pub use config::Config;
use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

const BLOBS_AT_ONCE: usize = 2000;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Options {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub config: Option<PathBuf>,
    pub listen: Vec<String>,
}

/// What every route shares.
pub struct Head {
    /// As it was at the start, for what takes a restart to change.
    config: Config,
    /// As it was last read.
    current: watch::Sender<Config>,
    config_file: Option<PathBuf>,
    state_dir: PathBuf,
    events: event_loop::Handle,
    readers: readers::Readers,
    streams: routes::Streams,
    attendance: attendance::Attendance,
    visits: visits::Visits,
    /// One walk through shared storage at a time.
    storage_turn: tokio::sync::Mutex<()>,
    couriers: notify::Couriers,
    seats: Arc<ConnectionLimits>,
    failed_logins: failed_logins::FailedLogins,
    /// The fingerprint of the head's own certificate.
    pin: String,
    /// That of its key alone, as curl wants it.
    key_pin: String,
    listening: Vec<listen::Address>,
    socket: PathBuf,
    started_at: Time,
    _lock: File,
}

/// Tries what a start would try with this file, short of taking its ports.
pub async fn check_config(file: &std::path::Path) -> Result<Config> {
    let config = Config::load(Some(file), file)?;
    for url in &config.listen {
        listen::resolve(url, config.allow_plain_http).await?;
    }
    config
        .tls
        .as_ref()
        .map(|files| certificate::read(&files.certificate, &files.key))
        .transpose()?;
    Ok(config)
}

impl Head {
    /// Returns once the head is serving.
    pub async fn start(options: Options) -> Result<Arc<Head>> {
        let dir = &options.state_dir;
        let config = Config::load(options.config.as_deref(), dir)?;
        let lock = state_dir::claim(dir, "head")?;
        let database = dir.join(backup::DATABASE);
        let unusable = || format!("cannot open the database {}", database.display());
        if !Store::has_data(&database).with_context(unusable)? {
            backup::check_is_new(dir)?;
        }
        // SQLite gives its other files the mode of this one.
        state_dir::private_file(&database).with_context(unusable)?;
        let store = Store::open(&database).with_context(unusable)?;
        let (pin, key_pin, tls) = certificate::load(dir, config.tls.as_ref())?;
        let urls = if options.listen.is_empty() {
            &config.listen
        } else {
            &options.listen
        };
        let listeners = listen::bind(urls, config.allow_plain_http).await?;
        let socket = state_dir::listen(&options.socket)?;
        let current = watch::Sender::new(config.clone());
        let couriers = notify::Couriers::default();
        let notifier = notify::Notifier::new(current.subscribe(), &couriers);
        let head = Arc::new(Head {
            events: event_loop::start(store, config.settings.clone(), notifier)
                .with_context(unusable)?,
            readers: readers::Readers::new(database),
            streams: routes::Streams::default(),
            attendance: attendance::Attendance::default(),
            visits: visits::Visits::default(),
            seats: ConnectionLimits::new(),
            failed_logins: Default::default(),
            storage_turn: Default::default(),
            listening: listeners
                .iter()
                .map(|(address, _)| address.clone())
                .collect(),
            socket: options.socket,
            started_at: sys::now(),
            _lock: lock,
            current,
            couriers,
            config_file: options.config,
            state_dir: options.state_dir.clone(),
            config,
            pin,
            key_pin,
        });
        listen::serve_all(
            routes::router(head.clone()),
            head.seats.clone(),
            socket,
            listeners,
            tls,
        );
        tokio::spawn(head.clone().expire_regularly());
        tokio::spawn(attendance::end_the_abandoned(head.clone()));
        tokio::spawn(storage::tend_regularly(head.clone()));
        tokio::spawn(notify::run_couriers(head.clone()));
        let mut hangups = signal(SignalKind::hangup())?;
        let reloading = head.clone();
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                _ = reloading
                    .reload()
                    .await
                    .inspect_err(|refusal| tracing::error!("{refusal}"));
            }
        });
        Ok(head)
    }

    async fn reload(&self) -> Result<Reloaded, Refusal> {
        let loaded = Config::load(self.config_file.as_deref(), &self.state_dir);
        let mut new =
            loaded.map_err(|error| Refusal::invalid(format!("nothing was changed: {error:#}")))?;
        let first = &self.config;
        let fixed = [
            (
                "cluster_name",
                new.settings.cluster_name != first.settings.cluster_name,
            ),
            ("listen", new.listen != first.listen),
            (
                "allow_plain_http",
                new.allow_plain_http != first.allow_plain_http,
            ),
            ("tls", new.tls != first.tls),
        ];
        new.settings.cluster_name = first.settings.cluster_name.clone();
        let current = self.current.clone();
        let notices = self
            .events
            .call(move |core| {
                core.cluster.reconfigure(new.settings.clone());
                for (node, link) in core.links.iter() {
                    _ = link.send(storage::areas_for(&core.cluster, node));
                }
                current.send_replace(new);
                core.announce_change();
                Ok(core.cluster.doubts_about_partitions())
            })
            .await?;
        let needs_restart: Vec<String> = fixed
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(key, _)| key.to_string())
            .collect();
        tracing::info!("the configuration is reloaded");
        for key in needs_restart.iter() {
            tracing::warn!("the new `{key}` takes a restart");
        }
        for notice in notices.iter() {
            tracing::warn!("{notice}");
        }
        Ok(Reloaded {
            needs_restart,
            notices,
        })
    }

    async fn expire_regularly(self: Arc<Head>) {
        loop {
            let mut config = self.current.subscribe();
            let Config {
                keep_scripts,
                keep_series,
                keep_jobs,
                ..
            } = *config.borrow();
            _ = self.expire_scripts(keep_scripts).await;
            let forget = move |store: &Store, now: crate::model::Time| {
                let jobs_are_left = keep_jobs.map_or(Ok(false), |keep| {
                    store.forget_jobs(now.minus_seconds(keep), now)
                })?;
                let logs_are_left = store.forget_log_ends(now.minus_seconds(keep_scripts))?;
                Ok(store.forget_series(now.minus_seconds(keep_series))?
                    || jobs_are_left
                    || logs_are_left)
            };
            while self
                .events
                .call(move |core| core.write(forget))
                .await
                .unwrap_or(false)
            {}
            self.expire_snapshots().await;
            _ = tokio::time::timeout(EXPIRY_INTERVAL, config.changed()).await;
        }
    }

    /// The search reads every recent job, so it is done beside the loop.
    async fn expire_scripts(&self, keep_seconds: u64) -> Result<(), Refusal> {
        let began = sys::now();
        let unused = self
            .readers
            .read(move |store| Ok(store.unused_blobs(began.minus_seconds(keep_seconds))?))
            .await?;
        self.events
            .call(|core| core.write(Store::expire_keys))
            .await?;
        for digests in unused.chunks(BLOBS_AT_ONCE).map(<[String]>::to_vec) {
            self.events
                .call(move |core| core.write(|store, _| store.forget_blobs(&digests, began)))
                .await?;
        }
        Ok(())
    }

    pub fn cluster_name(&self) -> &str {
        &self.config.settings.cluster_name
    }

    pub fn pin(&self) -> &str {
        &self.pin
    }

    pub fn urls(&self) -> Vec<String> {
        self.listening.iter().map(ToString::to_string).collect()
    }

    /// A link that logs the head's own user in to the page.
    pub async fn login_link(&self) -> Result<String, Refusal> {
        let caller = auth::Caller::admin_by_right(Actor {
            user: places::own_user(),
            admin: true,
        });
        let wanted = NewToken::of_kind(TokenKind::Login);
        routes::create_token(self, &caller, wanted)
            .await
            .map(|created| created.token)
    }

    /// Gives the worker in this process a fresh credential.
    pub async fn enrol(&self, node: &str) -> Result<String, Refusal> {
        let node = node.to_string();
        let secret = tokens::new_secret();
        self.events
            .call(move |core| routes::put_node_credential(core, &node, &secret).map(|()| secret))
            .await
    }

    /// Returning at all proves that the loop is not stuck.
    pub async fn wait_for_a_turn(&self) {
        _ = self.events.call(|_| Ok(())).await;
    }
}
