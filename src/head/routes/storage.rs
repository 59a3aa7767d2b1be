//! Shared areas, their use and their purge.

use super::extract::{Answer, Query, Shared};
use crate::{
    api::{AreaUser, AreaView, PurgeQuery, Purged, ScratchView, StorageView},
    cluster::Cluster,
    explain,
    head::{auth::Caller, storage},
    model::{Area, Code, DiskUsage, NodeState},
};
use axum::Json;
use futures_util::future::join_all;
use std::cmp::Reverse;

fn area_view(cluster: &Cluster, area: &Area) -> AreaView {
    let survey = cluster.survey(area).cloned().unwrap_or_default();
    let user = |(user, &used): (&String, &DiskUsage)| AreaUser {
        user: user.clone(),
        used,
        quota_mib: area.quota_of(user),
        over_quota: area.excess(&survey, user).is_some(),
        purge: survey
            .notices
            .get(user)
            .copied()
            .filter(|_| area.purge_after.is_some()),
    };
    let mut users: Vec<AreaUser> = survey.users.iter().map(user).collect();
    users.sort_by_key(|user| Reverse(user.used.bytes));
    let nodes = cluster
        .nodes()
        .filter(|state| state.silent_since.is_none() && area.is_on(&state.node.name));
    AreaView {
        area: area.clone(),
        mounts: nodes
            .filter_map(|state| Some((state.node.name.clone(), state.mount(area)?.clone())))
            .collect(),
        measured_at: Some(survey.at).filter(|&at| at != Default::default()),
        unreadable_folders: survey.unreadable_folders,
        stalled_folders: survey.stalled_folders.clone(),
        users,
    }
}

fn scratch_view(state: &NodeState) -> ScratchView {
    let booked_mib = state.shares.values().map(|share| share.tmp_mib).sum();
    let room = state
        .silent_since
        .is_none()
        .then_some(state.observation.readings.scratch_room_mib);
    ScratchView {
        node: state.node.name.clone(),
        size_mib: state.node.inventory.scratch_mib,
        booked_mib,
        available_mib: room.map(|room| room.saturating_sub(booked_mib)),
    }
}

/// The shared areas with each user's use as last measured, and each node's scratch disk.
#[utoipa::path(get, path = "/api/v1/storage", responses((status = 200, description = "The lab's storage", body = StorageView)))]
pub async fn storage_use(head: Shared, caller: Caller) -> Answer<StorageView> {
    let cluster = head.event_loop.cluster().await?;
    Ok(Json(StorageView {
        areas: cluster
            .settings()
            .areas
            .iter()
            .map(|area| area_view(&cluster, area))
            .collect(),
        local_scratch: cluster
            .nodes()
            .filter(|state| state.node.inventory.cpus > 0)
            .map(scratch_view)
            .collect(),
        notices: explain::storage_notices(cluster.view(), &caller.actor.user),
    }))
}

/// Measures the shared areas now, which can take long, and then answers as `GET /storage` does.
#[utoipa::path(post, path = "/api/v1/storage/refresh",
    responses((status = 200, description = "The lab's storage", body = StorageView)))]
pub async fn refresh_storage(head: Shared, caller: Caller) -> Answer<StorageView> {
    let areas = head.config.borrow().settings.areas.clone();
    let measurements = areas.iter().map(|area| async {
        let refusal = storage::measure(&head, area).await.err()?;
        Some(format!("{} was not measured: {refusal}", area.name))
    });
    let failures = join_all(measurements).await;
    let mut view = storage_use(head, caller).await?;
    view.notices.extend(failures.into_iter().flatten());
    Ok(view)
}

/// Announces stale files in shared scratch, and removes those whose notice has run out. For admins, but for a dry run.
#[utoipa::path(post, path = "/api/v1/storage/purge", params(PurgeQuery),
    responses((status = 200, description = "Each folder that has stale files", body = Vec<Purged>)))]
pub async fn purge(
    head: Shared,
    caller: Caller,
    Query(query): Query<PurgeQuery>,
) -> Answer<Vec<Purged>> {
    let dry_run = query.dry_run == Some(true);
    if !dry_run {
        caller.require_admin("purge, other than as a dry run")?;
    }
    let mut areas = head.config.borrow().settings.areas.clone();
    areas.retain(|area| area.purge_after.is_some());
    if areas.is_empty() {
        return Err(Code::Conflict.because(
            "nothing is purged in this lab; an admin sets purge_after on the scratch area",
        ));
    }
    let only = (!caller.actor.admin).then_some(caller.actor.user.as_str());
    let mut done = Vec::new();
    for area in areas {
        if only.is_none() {
            storage::measure(&head, &area).await?;
        }
        done.extend(storage::purge(&head, &area, only, dry_run).await?);
    }
    Ok(Json(done))
}
