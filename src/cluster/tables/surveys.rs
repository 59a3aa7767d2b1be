//! What is known of each shared area's use. Every change is handed to the store by [`Surveys::take_changes`].
//!
//! They are kept by path, so that what was measured or announced in one folder never counts for another.

use crate::model::{Change, Survey};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone)]
pub struct Surveys {
    by_path: Arc<BTreeMap<String, Survey>>,
    changes: Vec<Change>,
}

impl Surveys {
    pub fn restore(by_path: BTreeMap<String, Survey>) -> Surveys {
        Surveys {
            by_path: by_path.into(),
            changes: Vec::new(),
        }
    }

    pub fn by_path(&self) -> &BTreeMap<String, Survey> {
        &self.by_path
    }

    pub fn put(&mut self, path: &str, survey: Survey) {
        self.changes
            .push(Change::Survey(path.to_string(), survey.clone()));
        Arc::make_mut(&mut self.by_path).insert(path.to_string(), survey);
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}
