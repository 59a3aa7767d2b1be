//! The API's routes for shared areas and scratch disks, one method each.

use super::{Client, Error};
use crate::api::{PurgeQuery, Purged, StorageView};
use http_body_util::Full;
use hyper::Method;

impl Client {
    pub async fn storage(&self) -> Result<StorageView, Error> {
        self.call(Method::GET, "storage", &()).await
    }

    /// Returns once the shared areas have been measured again.
    pub async fn refresh_storage(&self) -> Result<StorageView, Error> {
        let request = self.request(Method::POST, "storage/refresh", &())?;
        self.call_without_timeout(request.map(Full::new)).await
    }

    pub async fn purge_storage(&self, dry_run: bool) -> Result<Vec<Purged>, Error> {
        let query = PurgeQuery {
            dry_run: Some(dry_run),
        };
        let request = self.request(Method::POST, "storage/purge", &query)?;
        self.call_without_timeout(request.map(Full::new)).await
    }
}
