//! What users should hear about their files in shared areas.

use crate::{
    model::{Area, PurgeNotice, StorageAlert, StorageAlertKind, StorageExcess, Time, units},
    scheduler::ClusterView,
};

pub const QUOTA_MEND: &str = "remove files, then run `labq storage --refresh`";

pub fn excess(excess: &StorageExcess) -> String {
    let used = units::size(excess.used_mib);
    let quota = units::size(excess.quota_mib);
    format!(
        "{} has {used} in {}, over a quota of {quota}",
        excess.user, excess.path
    )
}

/// The subject of a notification.
pub fn storage_alert(alert: &StorageAlert) -> String {
    let StorageAlert { user, path, kind } = alert;
    match kind {
        StorageAlertKind::OverQuota => format!("{user} is over quota in {path}"),
        StorageAlertKind::PurgeAnnounced => format!("Files of {user} in {path} will be purged"),
    }
}

pub fn storage_notices(view: ClusterView, user: &str) -> Vec<String> {
    let mut notices = Vec::new();
    for area in &view.settings.areas {
        let Some(survey) = view.surveys.get(&area.path) else {
            continue;
        };
        if let Some(over) = area.excess(survey, user) {
            let held = if area.hold_over_quota {
                ", so no job of yours starts"
            } else {
                ""
            };
            notices.push(format!("{}{held}; {QUOTA_MEND}", excess(&over)));
        }
        if area.purge_after.is_some()
            && let Some(notice) = survey.notices.get(user)
        {
            notices.push(purge_notice(notice, area, user, view.now));
        }
    }
    notices
}

fn purge_notice(notice: &PurgeNotice, area: &Area, user: &str, now: Time) -> String {
    let when = match notice.due_at.seconds_since(now) {
        0 => "once you have no job".to_string(),
        left @ ..=3600 => format!("in {}", units::duration(left)),
        left => format!("in {}", units::duration(left - left % 3600)),
    };
    format!(
        "{} in {}/{user} have long been unused, and will be removed {when}; `labq storage purge --dry-run` lists them",
        notice.stale, area.path
    )
}
