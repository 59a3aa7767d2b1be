//! Records the use of shared areas and the purges announced there. A user is alerted once to each new trouble.

use crate::{
    cluster::state::Cluster,
    model::{Area, Change, DiskUsage, PurgeNotice, StorageAlert, StorageAlertKind},
};
use std::collections::{BTreeMap, BTreeSet};

pub fn record_usage(
    cluster: &mut Cluster,
    area: &Area,
    users: BTreeMap<String, DiskUsage>,
    unreadable_folders: u64,
    stalled_folders: Vec<String>,
) {
    let mut survey = cluster.survey(area).cloned().unwrap_or_default();
    survey
        .notices
        .retain(|user, _| area.purge_after.is_some() && users.contains_key(user));
    survey.at = cluster.now();
    survey.users = users;
    survey.unreadable_folders = unreadable_folders;
    survey.stalled_folders = stalled_folders;
    let over_quota = survey
        .users
        .keys()
        .filter(|user| area.excess(&survey, user).is_some());
    let over_quota: BTreeSet<String> = over_quota.cloned().collect();
    for user in over_quota.difference(&survey.told_of_quota) {
        let alert = StorageAlert {
            user: user.clone(),
            path: area.path.clone(),
            kind: StorageAlertKind::OverQuota,
        };
        cluster.record(Change::StorageAlert(alert));
    }
    survey.told_of_quota = over_quota;
    cluster.surveys.put(&area.path, survey);
    cluster.passes.request();
}

/// With `None`, the notice is withdrawn.
pub fn set_purge_notice(
    cluster: &mut Cluster,
    path: String,
    user: String,
    notice: Option<PurgeNotice>,
) {
    let mut survey = cluster
        .surveys
        .by_path()
        .get(&path)
        .cloned()
        .unwrap_or_default();
    let is_new = notice.is_some() && !survey.notices.contains_key(&user);
    match notice {
        Some(notice) => survey.notices.insert(user.clone(), notice),
        None => survey.notices.remove(&user),
    };
    cluster.surveys.put(&path, survey);
    if is_new {
        cluster.record(Change::StorageAlert(StorageAlert {
            user,
            path,
            kind: StorageAlertKind::PurgeAnnounced,
        }));
    }
}
