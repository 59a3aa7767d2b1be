//! Finds the names in a rule or in the configuration that are no user on any box, since those are mostly typing errors.

use super::state::Head;
use crate::{sys::places, wire::storage::StorageRequest};
use futures_util::future::join_all;
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// A node that takes longer is taken to know the user.
const TIMEOUT: Duration = Duration::from_secs(2);
/// For the workers to connect to a head that has started.
const PAUSE_AFTER_START: Duration = Duration::from_secs(30);

pub async fn notices<'a>(head: &Head, users: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut notices = Vec::new();
    for user in BTreeSet::from_iter(users) {
        if !is_known(head, user).await {
            notices.push(format!("no box knows a user {user:?}; check the spelling"));
        }
    }
    notices
}

pub async fn notices_of_configuration(head: &Head) -> Vec<String> {
    let users = head.config.borrow().named_users();
    notices(head, &users).await
}

pub async fn log_after_start(head: Arc<Head>) {
    tokio::time::sleep(PAUSE_AFTER_START).await;
    for notice in notices_of_configuration(&head).await {
        tracing::warn!("in the configuration: {notice}");
    }
}

async fn is_known(head: &Head, user: &str) -> bool {
    let name = user.to_string();
    if tokio::task::spawn_blocking(move || places::has_user(&name))
        .await
        .unwrap_or(true)
    {
        return true;
    }
    let Ok(cluster) = head.event_loop.cluster().await else {
        return true;
    };
    let answers = cluster
        .nodes()
        .filter(|state| state.is_connected())
        .map(|state| {
            let question = StorageRequest::Visit {
                user: user.to_string(),
                folder: Some("/".to_string()),
            };
            tokio::time::timeout(
                TIMEOUT,
                head.streams
                    .ask_about_storage::<bool>(&state.node.name, question),
            )
        });
    join_all(answers)
        .await
        .iter()
        .any(|answer| !matches!(answer, Ok(Ok((false, _)))))
}
