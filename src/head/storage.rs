//! Looks after shared storage through the workers: measures areas, announces purges, and carries them out.
//!
//! A file is removed only after its owner has had notice, and never while they have a job.

use super::Head;
use crate::{
    api::Purged,
    cluster::{Cluster, Command},
    head::waiting::until,
    model::{Accounts, Area, Code, DiskUsage, Mount, NodeState, PurgeNotice, Refusal, Stale, Time},
    sys,
    wire::storage::{AreaUsage, StorageRequest},
};
use futures_util::TryFutureExt;
use serde::de::DeserializeOwned;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::task::JoinHandle;

const ROUND: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(300);

fn can_reach(state: &NodeState, area: &Area) -> bool {
    state.silent_since.is_none() && matches!(state.mount(area), Some(Mount::Present { .. }))
}

/// A worker that is root can act for everyone.
fn node_for(cluster: &Cluster, area: &Area) -> Option<String> {
    let able = cluster
        .nodes()
        .filter(|state| area.is_on(&state.node.name) && can_reach(state, area));
    able.min_by_key(|state| matches!(state.node.inventory.accounts, Accounts::Only(_)))
        .map(|state| state.node.name.clone())
}

/// Gives up if the node loses the area meanwhile.
async fn in_area<T: DeserializeOwned>(
    head: &Head,
    area: &Area,
    request: StorageRequest,
) -> Result<T, Refusal> {
    let away = || {
        Code::Unavailable.because(format!(
            "no node can reach {} now; `labq nodes` says why",
            area.path
        ))
    };
    let node = node_for(&head.event_loop.cluster().await?, area).ok_or_else(away)?;
    let lost = until(&head.event_loop, || async {
        let cluster = head.event_loop.cluster().await?;
        Ok((!can_reach(cluster.node(&node)?, area)).then_some(()))
    });
    tokio::select! {
        answer = head.streams.ask_about_storage(&node, request) => answer.map(|(answer, _)| answer),
        _ = lost => Err(away()),
    }
}

pub async fn measure(head: &Head, area: &Area) -> Result<(), Refusal> {
    let _walking = head.storage_walks.lock(area).await;
    let AreaUsage {
        users,
        unreadable_folders,
        stalled_folders,
    } = in_area(
        head,
        area,
        StorageRequest::Measure {
            path: area.path.clone(),
        },
    )
    .await?;
    for folder in &stalled_folders {
        tracing::warn!("{folder} does not answer, so it was neither measured nor purged");
    }
    head.event_loop
        .send(Command::RecordAreaUsage {
            area: area.clone(),
            users,
            unreadable_folders,
            stalled_folders,
        })
        .await?;
    Ok(())
}

async fn find_stale(
    head: &Head,
    area: &Area,
    user: &str,
    since: Time,
    remove: bool,
) -> Result<Stale, Refusal> {
    let unused_for_ms = sys::now().millis_since(since);
    in_area(
        head,
        area,
        StorageRequest::Purge {
            path: area.path.clone(),
            user: user.to_string(),
            unused_for_ms,
            remove,
        },
    )
    .await
}

/// Takes each user's folder, or only that of `only`, one step further: from stale to announced, and from due to gone.
pub async fn purge(
    head: &Head,
    area: &Area,
    only: Option<&str>,
    dry_run: bool,
) -> Result<Vec<Purged>, Refusal> {
    let Some(age) = area.purge_after else {
        return Ok(Vec::new());
    };
    let _walking = head.storage_walks.lock(area).await;
    let survey = head
        .event_loop
        .cluster()
        .await?
        .survey(area)
        .cloned()
        .unwrap_or_default();
    let mut done = Vec::new();
    for user in only.map_or_else(
        || survey.users.keys().map(String::as_str).collect(),
        |user| vec![user],
    ) {
        let folder = format!("{}/{user}", area.path);
        let (stale, fate) = match purge_folder(
            head,
            area,
            user,
            age,
            survey.notices.get(user).copied(),
            dry_run,
        )
        .await
        {
            Ok((stale, _)) if stale.total.files == 0 => continue,
            Err(refusal) if refusal.code == Code::Conflict => {
                (Stale::default(), format!("left alone: {refusal}"))
            }
            other => other?,
        };
        if !dry_run {
            tracing::info!("purge of {folder}: {}: {fate}", stale.total);
        }
        done.push(Purged {
            user: user.to_string(),
            folder,
            stale,
            fate,
        });
    }
    Ok(done)
}

async fn purge_folder(
    head: &Head,
    area: &Area,
    user: &str,
    age: u64,
    notice: Option<PurgeNotice>,
    dry_run: bool,
) -> Result<(Stale, String), Refusal> {
    let now = sys::now();
    // An age that has been raised since the notice counts at once.
    let since = notice
        .map_or(now, |notice| notice.unused_since)
        .min(now.minus_seconds(age));
    let has_work = || async {
        let cluster = head.event_loop.cluster().await?;
        Ok::<_, Refusal>((cluster.unfinished_jobs_of(user) > 0).then_some(()))
    };
    let is_busy = has_work().await?.is_some();
    let is_due = notice.is_some_and(|notice| notice.due_at <= now);
    let spared = format!("spared while {user} has jobs");
    if is_due && !is_busy && !dry_run {
        return tokio::select! {
            removed = find_stale(head, area, user, since, true) => {
                let removed = removed?;
                set_notice(head, area, user, None).await.map(|()| (removed, "removed".to_string()))
            }
            _ = until(&head.event_loop, has_work) => Err(Code::Conflict.because(format!("the rest is {spared}"))),
        };
    }
    let stale = find_stale(head, area, user, since, false).await?;
    let due_at = notice.map_or(now.plus_seconds(area.purge_notice), |notice| notice.due_at);
    if !dry_run {
        let notice = PurgeNotice {
            unused_since: since,
            due_at,
            stale: stale.total,
        };
        set_notice(
            head,
            area,
            user,
            Some(notice).filter(|_| stale.total != DiskUsage::default()),
        )
        .await?;
    }
    let wait = crate::model::units::duration(due_at.millis_since(now).div_ceil(1000));
    let fate = match notice {
        None if dry_run => format!("would be announced, and removed {wait} later"),
        _ if !is_due => format!("announced, and to be removed in {wait}"),
        _ if is_busy => spared,
        _ => "would be removed".to_string(),
    };
    Ok((stale, fate))
}

async fn set_notice(
    head: &Head,
    area: &Area,
    user: &str,
    notice: Option<PurgeNotice>,
) -> Result<(), Refusal> {
    head.event_loop
        .send(Command::SetPurgeNotice {
            path: area.path.clone(),
            user: user.to_string(),
            notice,
        })
        .await?;
    Ok(())
}

pub async fn maintain_regularly(head: Arc<Head>) {
    // By path. They do not go by the survey's time, or people who refresh it would put the purge off for ever.
    let mut rounds: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        tokio::time::sleep(ROUND).await;
        rounds.retain(|_, round| !round.is_finished());
        for area in &head.config.borrow().settings.areas {
            rounds
                .entry(area.path.clone())
                .or_insert_with(|| tokio::spawn(maintain_and_rest(head.clone(), area.clone())));
        }
    }
}

async fn maintain_and_rest(head: Arc<Head>, area: Area) {
    let cluster = head.event_loop.cluster().await;
    if !cluster.is_ok_and(|cluster| node_for(&cluster, &area).is_some()) {
        return;
    }
    let maintained = measure(&head, &area)
        .and_then(|()| purge(&head, &area, None, false))
        .await;
    let mut pause = Duration::from_secs(area.measure_every);
    if let Err(refusal) = maintained {
        tracing::warn!("cannot look after the area {}: {refusal}", area.name);
        pause = pause.min(PAUSE_AFTER_FAILURE);
    }
    tokio::time::sleep(pause).await;
}
