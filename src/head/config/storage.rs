//! The tables `[areas.NAME]` and `[snapshots]`.

use super::values::{duration, nodes, size};
use crate::model::{Area, Settings, check_name};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

const DEFAULT_MEASURE_EVERY: u64 = 6 * 3600;
const DEFAULT_PURGE_NOTICE: u64 = 7 * 86_400;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SnapshotsTable {
    #[serde(deserialize_with = "size")]
    max_size: Option<u64>,
    #[serde(deserialize_with = "size")]
    max_per_user: Option<u64>,
    #[serde(deserialize_with = "duration")]
    keep_results: Option<u64>,
}

#[derive(Deserialize)]
struct Size(#[serde(deserialize_with = "size")] Option<u64>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AreaTable {
    path: PathBuf,
    scratch: Option<bool>,
    #[serde(deserialize_with = "nodes")]
    nodes: Option<Vec<String>>,
    #[serde(deserialize_with = "size")]
    quota: Option<u64>,
    quotas: BTreeMap<String, Size>,
    hold_over_quota: bool,
    #[serde(deserialize_with = "duration")]
    measure_every: Option<u64>,
    #[serde(deserialize_with = "duration")]
    purge_after: Option<u64>,
    #[serde(deserialize_with = "duration")]
    purge_notice: Option<u64>,
}

impl SnapshotsTable {
    pub fn apply(self, settings: &mut Settings) {
        settings.snapshot_limit_mib = self.max_size.unwrap_or(settings.snapshot_limit_mib);
        settings.snapshots_per_user_mib = self.max_per_user.unwrap_or(
            settings
                .snapshots_per_user_mib
                .max(10 * settings.snapshot_limit_mib),
        );
        settings.keep_results = self.keep_results.unwrap_or(settings.keep_results);
    }
}

impl AreaTable {
    pub fn add_to(self, areas: &mut Vec<Area>, name: &str) -> Result<(), String> {
        check_name("storage area", name)?;
        let path: PathBuf = self.path.components().collect();
        if !path.is_absolute()
            || path.parent().is_none()
            || path.components().any(|part| part == Component::ParentDir)
        {
            return Err(format!(
                "the area {name} needs a folder's whole path, such as path = \"/{name}\""
            ));
        }
        let scratch = self.scratch.unwrap_or(name == "scratch");
        if self.purge_after.is_some() && !scratch {
            return Err(format!(
                "only shared scratch is purged, and {name} is not the scratch area; remove purge_after"
            ));
        }
        if [self.purge_after, self.purge_notice, self.measure_every].contains(&Some(0)) {
            return Err("purge_after, purge_notice and measure_every cannot be 0; give a time such as \"7d\"".into());
        }
        for other in areas.iter() {
            let lies_in_scratch = (scratch && Path::new(&other.path).starts_with(&path))
                || (other.scratch && path.starts_with(&other.path));
            if scratch && other.scratch {
                return Err(format!(
                    "{} is the scratch area already; keep one",
                    other.name
                ));
            } else if lies_in_scratch || Path::new(&other.path) == path {
                return Err(format!(
                    "{name} and {} overlap; give each a folder of its own",
                    other.name
                ));
            }
        }
        let mut quotas: BTreeMap<String, u64> = self
            .quota
            .map(|mib| ("*".to_string(), mib))
            .into_iter()
            .collect();
        for (user, Size(mib)) in self.quotas {
            check_name("user", &user)?;
            quotas.insert(
                user,
                mib.ok_or("a quota cannot be 0; give a size such as \"500G\"")?,
            );
        }
        if self.hold_over_quota && quotas.is_empty() {
            return Err("hold_over_quota needs a quota, such as quota = \"500G\"".into());
        }
        areas.push(Area {
            name: name.to_string(),
            path: path.display().to_string(),
            scratch,
            nodes: self.nodes,
            quotas,
            hold_over_quota: self.hold_over_quota,
            measure_every: self.measure_every.unwrap_or(DEFAULT_MEASURE_EVERY),
            purge_after: self.purge_after,
            purge_notice: self.purge_notice.unwrap_or(DEFAULT_PURGE_NOTICE),
        });
        Ok(())
    }
}
