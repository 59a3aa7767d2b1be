//! What storage means for the queue: nodes without their mounts, and users over quota.

use super::{Cluster, NodeState};
use crate::model::{Area, Change, Mount, Reason, Settings, Survey};

impl NodeState {
    pub fn mount(&self, area: &Area) -> Option<&Mount> {
        self.observation.mounts.get(&area.path)
    }

    /// Says whether the verdict has changed.
    pub(super) fn check_mounts(&mut self, settings: &Settings) -> bool {
        let fault = settings.areas_on(&self.node.name).find_map(|area| {
            let why = self
                .mount(area)
                .map_or(Some("has not been checked yet"), Mount::fault)?;
            Some(format!(
                "lacks the area {} ({} {why})",
                area.name, area.path
            ))
        });
        std::mem::replace(&mut self.mount_fault, fault) != self.mount_fault
    }
}

impl Cluster {
    /// Kept by path, so that what was measured or announced in one folder never counts for another.
    pub fn survey(&self, area: &Area) -> Option<&Survey> {
        self.surveys.get(&area.path)
    }

    pub fn edit_survey(&mut self, area: &Area, change: impl FnOnce(&mut Survey)) {
        let survey = self.surveys.entry(area.path.clone()).or_default();
        change(survey);
        self.changes
            .push(Change::Survey(area.path.clone(), survey.clone()));
        self.may_schedule = true;
    }

    pub fn has_work_of(&self, user: &str) -> bool {
        self.unfinished_jobs_of(user) > 0
    }

    pub(super) fn over_storage_quota(&self, user: &str) -> Option<Reason> {
        let mut strict = self
            .settings
            .areas
            .iter()
            .filter(|area| area.hold_over_quota);
        let excess = strict.find_map(|area| area.excess(self.survey(area)?, user))?;
        Some(Reason::new(
            "StorageQuota",
            format!("{excess}; remove files, then run `labq storage --refresh`"),
        ))
    }

    /// What the user should hear about their files.
    pub fn storage_notices(&self, user: &str) -> Vec<String> {
        let mut notices = Vec::new();
        for (area, survey) in self
            .settings
            .areas
            .iter()
            .filter_map(|area| Some((area, self.survey(area)?)))
        {
            let held = if area.hold_over_quota {
                ", so no job of yours starts"
            } else {
                ""
            };
            let mend = "remove files, then run `labq storage --refresh`";
            notices.extend(
                area.excess(survey, user)
                    .map(|excess| format!("{excess}{held}; {mend}")),
            );
            let purge = survey
                .notices
                .get(user)
                .filter(|_| area.purge_after.is_some());
            notices.extend(purge.map(|notice| notice.describe(area, user, self.now)));
        }
        notices
    }
}
