//! Reads the configuration file again while the head runs. A bad file changes nothing.

use super::{commands::Reconfigure, config::Config, state::Head, unknown_users};
use crate::{api::Reloaded, model::Refusal};
use std::sync::Arc;
use tokio::signal::unix::Signal;

pub async fn reload(head: &Head) -> Result<Reloaded, Refusal> {
    let loaded = Config::load(head.config_file.as_deref(), &head.state_dir);
    let mut new =
        loaded.map_err(|error| Refusal::invalid(format!("nothing was changed: {error:#}")))?;
    let first = &head.first_config;
    let mut needs_restart = Vec::new();
    for (key, differs) in [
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
    ] {
        if differs {
            needs_restart.push(key.to_string());
        }
    }
    new.settings.cluster_name = first.settings.cluster_name.clone();
    let mut notices = head
        .event_loop
        .send(Reconfigure {
            new,
            current: head.config.clone(),
        })
        .await?;
    notices.extend(unknown_users::notices_of_configuration(head).await);
    tracing::info!("the configuration is reloaded");
    for key in &needs_restart {
        tracing::warn!("the new `{key}` takes a restart");
    }
    for notice in &notices {
        tracing::warn!("{notice}");
    }
    Ok(Reloaded {
        needs_restart,
        notices,
    })
}

pub async fn at_each_signal(head: Arc<Head>, mut signal: Signal) {
    while signal.recv().await.is_some() {
        if let Err(refusal) = reload(&head).await {
            tracing::error!("{refusal}");
        }
    }
}
