//! One copy of a resource request for all the jobs that have it, which keeps a long queue small in memory.

use super::ResourceRequest;
use imbl::HashMap;
use serde::{Deserialize, Serialize};
use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

const MAX_REMEMBERED: usize = 4096;

/// Changing it leaves the other holders' alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SharedResources(Arc<ResourceRequest>);

impl From<ResourceRequest> for SharedResources {
    fn from(resources: ResourceRequest) -> SharedResources {
        SharedResources(Arc::new(resources))
    }
}

impl Deref for SharedResources {
    type Target = ResourceRequest;

    fn deref(&self) -> &ResourceRequest {
        &self.0
    }
}

impl DerefMut for SharedResources {
    fn deref_mut(&mut self) -> &mut ResourceRequest {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Clone, Default)]
pub struct RecentResources(HashMap<SharedResources, SharedResources>);

impl RecentResources {
    pub fn share(&mut self, resources: &mut SharedResources) {
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        match self.0.get(resources) {
            Some(known) => *resources = known.clone(),
            None => _ = self.0.insert(resources.clone(), resources.clone()),
        }
    }
}
