//! Looking after shared storage through the workers: measuring areas, announcing purges, and carrying them out.

use super::{Head, routes::until};
use crate::{
    api::Purged,
    cluster::{Cluster, NodeState},
    model::{Accounts, Area, Code, DiskUsage, Mount, PurgeNotice, Refusal, Stale, Time},
    sys,
    wire::{
        link::{StreamRequest, ToWorker},
        storage::{AreaUsage, StorageRequest},
    },
};
use futures_util::TryFutureExt;
use serde::de::DeserializeOwned;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader},
    time::Instant,
};

const ROUND: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(300);
const ANSWER_BYTES: u64 = 16 << 20;

/// Returns the errand's answer, and the stream of what follows it.
pub async fn send<T: DeserializeOwned>(
    head: &Head,
    node: &str,
    errand: StorageRequest,
) -> Result<(T, impl AsyncBufRead + Unpin + Send + use<T>), Refusal> {
    let silent =
        || Code::Unavailable.because(format!("{node} is unreachable; try again once it is back"));
    let stream = head
        .streams
        .open(head, node, |stream| {
            ToWorker::OpenStream(StreamRequest::Storage {
                stream,
                request: errand,
            })
        })
        .await
        .map_err(|_| silent())?;
    let mut reader = BufReader::with_capacity(64 << 10, stream);
    let mut line = String::new();
    _ = (&mut reader).take(ANSWER_BYTES).read_line(&mut line).await;
    let answer: Result<T, String> = serde_json::from_str(&line).map_err(|_| silent())?;
    answer
        .map(|answer| (answer, reader))
        .map_err(|why| Code::Conflict.because(format!("on {node}: {why}")))
}

pub fn areas_for(cluster: &Cluster, node: &str) -> ToWorker {
    ToWorker::Areas(
        cluster
            .settings()
            .areas_on(node)
            .map(|area| area.path.clone())
            .collect(),
    )
}

fn can_reach(state: &NodeState, area: &Area) -> bool {
    state.silent_since.is_none() && matches!(state.mount(area), Some(Mount::Present { .. }))
}

/// A worker that is root can act for everyone.
fn porter_of(cluster: &Cluster, area: &Area) -> Option<String> {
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
    errand: StorageRequest,
) -> Result<T, Refusal> {
    let away = || {
        Code::Unavailable.because(format!(
            "no node can reach {} now; `labq nodes` says why",
            area.path
        ))
    };
    let wanted = area.clone();
    let node = head
        .events
        .call(move |core| Ok(porter_of(&core.cluster, &wanted)))
        .await?
        .ok_or_else(away)?;
    let lost = until(head, || {
        let node = node.clone();
        let area = area.clone();
        head.events
            .call(move |core| Ok((!can_reach(core.cluster.node(&node)?, &area)).then_some(())))
    });
    tokio::select! {
        answer = send(head, &node, errand) => answer.map(|(answer, _)| answer),
        _ = lost => Err(away()),
    }
}

pub async fn measure(head: &Head, area: &Area) -> Result<(), Refusal> {
    let _turn = head.storage_turn.lock().await;
    let AreaUsage {
        users,
        unreadable_folders,
    } = in_area(
        head,
        area,
        StorageRequest::Measure {
            path: area.path.clone(),
        },
    )
    .await?;
    let area = area.clone();
    let record = head.events.call(move |core| {
        let now = core.cluster.now();
        let mut newly_over = Vec::new();
        core.cluster.edit_survey(&area, |survey| {
            survey
                .notices
                .retain(|user, _| area.purge_after.is_some() && users.contains_key(user));
            survey.at = now;
            survey.users = users;
            survey.unreadable_folders = unreadable_folders;
            let over = survey
                .users
                .keys()
                .filter(|user| area.excess(survey, user).is_some())
                .cloned()
                .collect();
            let told = std::mem::replace(&mut survey.told_of_quota, over);
            newly_over.extend(survey.told_of_quota.difference(&told).cloned());
        });
        for user in newly_over.iter() {
            core.tell_of_storage(user, &format!("{user} is over quota in {}", area.path));
        }
        Ok(())
    });
    record.await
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
    let _turn = head.storage_turn.lock().await;
    let wanted = area.clone();
    let survey = head
        .events
        .call(move |core| Ok(core.cluster.survey(&wanted).cloned().unwrap_or_default()))
        .await?;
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
    let has_work = || {
        let user = user.to_string();
        head.events
            .call(move |core| Ok(core.cluster.has_work_of(&user).then_some(())))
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
            _ = until(head, has_work) => Err(Code::Conflict.because(format!("the rest is {spared}"))),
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
    let area = area.clone();
    let user = user.to_string();
    let set = head.events.call(move |core| {
        let mut is_new = false;
        core.cluster.edit_survey(&area, |survey| match notice {
            Some(notice) => is_new = survey.notices.insert(user.clone(), notice).is_none(),
            None => _ = survey.notices.remove(&user),
        });
        if is_new {
            core.tell_of_storage(
                &user,
                &format!("Files of {user} in {} will be purged", area.path),
            );
        }
        Ok(())
    });
    set.await
}

pub async fn tend_regularly(head: Arc<Head>) {
    // Not by the survey's time, or people who refresh it would put the purge off for ever.
    let mut due_at: HashMap<String, Instant> = HashMap::new();
    loop {
        tokio::time::sleep(ROUND).await;
        let areas = head.current.borrow().settings.areas.clone();
        for area in areas {
            let wanted = area.clone();
            let is_reachable = || {
                head.events
                    .call(move |core| Ok(porter_of(&core.cluster, &wanted).is_some()))
            };
            if due_at
                .get(&area.path)
                .is_some_and(|&due| due > Instant::now())
                || is_reachable().await != Ok(true)
            {
                continue;
            }
            let tended = measure(&head, &area)
                .and_then(|()| purge(&head, &area, None, false))
                .await;
            let mut pause = Duration::from_secs(area.measure_every);
            if let Err(refusal) = tended {
                tracing::warn!("cannot look after the area {}: {refusal}", area.name);
                pause = pause.min(PAUSE_AFTER_FAILURE);
            }
            due_at.insert(area.path, Instant::now() + pause);
        }
    }
}
