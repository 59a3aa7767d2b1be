//! Starts a head, and has what the process around it needs of it.

use super::{
    address, auth::Caller, backup, certificate, clients, commands::EnrolNode, config::Config,
    event_loop, forward, listen, metrics::Activity, notify, readers::Readers, reload, retention,
    routes, state::Head, storage, streams::Streams, unknown_users,
};
use crate::{
    api::NewToken,
    model::{Actor, Refusal, TokenKind},
    store::Store,
    sys::{self, connections::ConnectionLimits, folders, places, state_dir},
    wire::tokens,
};
use anyhow::{Context, Result, ensure};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

pub struct Options {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub config: Option<PathBuf>,
    pub listen: Vec<String>,
}

/// Tries what a start would try with this file, short of taking its ports.
pub async fn check_config(file: &Path) -> Result<Config> {
    let config = Config::load(Some(file), file)?;
    for url in &config.listen {
        address::resolve(url, config.allow_plain_http).await?;
    }
    if let Some(files) = &config.tls {
        certificate::read(&files.certificate, &files.key)?;
    }
    Ok(config)
}

/// SQLite's write-ahead log relies on locks and shared memory, which network file systems do not keep right. A lab that
/// is there already must still start.
fn check_is_on_a_local_disk(dir: &Path, has_data: bool) -> Result<()> {
    let Some(kind) = folders::network_file_system(dir) else {
        return Ok(());
    };
    let danger = format!(
        "{} is on {kind}, where the database can be corrupted",
        dir.display()
    );
    ensure!(
        has_data,
        "{danger}; name a folder on a local disk, as in --state-dir /var/tmp/labq-{}",
        places::own_user()
    );
    tracing::warn!(
        "{danger}; move it to a local disk with `labq backup` and `labq restore --state-dir`"
    );
    Ok(())
}

impl Head {
    /// Returns once the head is serving.
    pub async fn start(options: Options) -> Result<Arc<Head>> {
        let dir = &options.state_dir;
        let first_config = Config::load(options.config.as_deref(), dir)?;
        let lock = state_dir::claim(dir, "head")?;
        let database = dir.join(backup::DATABASE);
        let unusable = || format!("cannot open the database {}", database.display());
        let has_data = Store::has_data(&database).with_context(unusable)?;
        if !has_data {
            backup::check_is_new(dir)?;
        }
        check_is_on_a_local_disk(dir, has_data)?;
        // SQLite gives its other files the mode of this one.
        state_dir::private_file(&database).with_context(unusable)?;
        let store = Store::open(&database).with_context(unusable)?;
        let (pin, key_pin, tls) = certificate::load(dir, first_config.tls.as_ref())?;
        let urls = if options.listen.is_empty() {
            &first_config.listen
        } else {
            &options.listen
        };
        let listeners = address::bind(urls, first_config.allow_plain_http).await?;
        let socket = state_dir::listen(&options.socket)?;

        let config = watch::Sender::new(first_config.clone());
        let senders = notify::Senders::default();
        let activity = Activity::default();
        let notifier = notify::Notifier::new(config.subscribe(), &senders);
        let event_loop = event_loop::start(
            store,
            first_config.settings.clone(),
            notifier,
            activity.clone(),
        );
        let event_loop = event_loop.with_context(unusable)?;
        let head = Arc::new(Head {
            first_config,
            config,
            config_file: options.config,
            state_dir: options.state_dir,
            streams: Streams::new(event_loop.clone()),
            event_loop,
            readers: Readers::new(database.clone()),
            clients: Default::default(),
            preflight: Default::default(),
            storage_walks: Default::default(),
            senders,
            activity,
            connections: ConnectionLimits::new(),
            failed_logins: Default::default(),
            pin,
            key_pin,
            listening: listeners
                .iter()
                .map(|(address, _)| address.clone())
                .collect(),
            tls: tls.clone(),
            forward_ports: Default::default(),
            socket: options.socket,
            started_at: sys::now(),
            _lock: lock,
        });

        forward::reopen_ports(&head).await.with_context(unusable)?;
        listen::serve_all(
            routes::router(head.clone()),
            head.connections.clone(),
            socket,
            listeners,
            tls,
        );
        tokio::spawn(retention::expire_regularly(head.clone()));
        tokio::spawn(clients::report_regularly(
            head.clients.clone(),
            head.event_loop.clone(),
            head.config.subscribe(),
        ));
        tokio::spawn(storage::maintain_regularly(head.clone()));
        tokio::spawn(notify::deliver_all(head.clone()));
        tokio::spawn(unknown_users::log_after_start(head.clone()));
        tokio::spawn(reload::at_each_signal(
            head.clone(),
            signal(SignalKind::hangup())?,
        ));
        Ok(head)
    }

    /// A link that logs the head's own user in to the page.
    pub async fn login_link(&self) -> Result<String, Refusal> {
        let caller = Caller::admin_by_right(Actor {
            user: places::own_user(),
            admin: true,
        });
        let created =
            routes::create_token(self, &caller, NewToken::of_kind(TokenKind::Login)).await?;
        Ok(created.token)
    }

    /// Gives the worker in this process a fresh credential.
    pub async fn enrol(&self, node: &str) -> Result<String, Refusal> {
        let secret = tokens::new_secret();
        self.event_loop
            .send(EnrolNode {
                name: node.to_string(),
                secret: secret.clone(),
            })
            .await?;
        Ok(secret)
    }

    /// Returning at all proves that the loop is not stuck.
    pub async fn wait_for_a_turn(&self) {
        _ = self.event_loop.cluster().await;
    }
}
