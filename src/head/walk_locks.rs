//! There is one walk at a time through each shared area, so an area that hangs holds up no other.

use crate::model::Area;
use std::{collections::HashMap, sync::Arc};
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct WalkLocks(Mutex<HashMap<String, Arc<Mutex<()>>>>);

impl WalkLocks {
    pub async fn lock(&self, area: &Area) -> OwnedMutexGuard<()> {
        let path = area.path.clone();
        let of_area = self.0.lock().await.entry(path).or_default().clone();
        of_area.lock_owned().await
    }
}
