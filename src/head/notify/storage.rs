//! Telling people about their files in shared areas.

use super::{Desk, Notifier, wording};
use crate::{
    cluster::Cluster,
    model::NoticeKind,
    store::{Result, Store},
};

impl Notifier {
    /// By mail, and to the webhooks that ask for it.
    pub fn tell_of_storage(
        &self,
        cluster: &Cluster,
        store: &Store,
        user: &str,
        summary: &str,
    ) -> Result<()> {
        let settings = self.config.borrow().notify.clone();
        let notice = wording::notice(
            cluster,
            NoticeKind::Storage,
            summary,
            &cluster.storage_notices(user),
        );
        let addresses = settings
            .mail
            .as_ref()
            .and_then(|mail| mail.addresses_of(user).ok())
            .unwrap_or_default();
        Desk {
            settings: &settings,
            cluster,
            store,
            posted: &self.posted,
        }
        .post(&notice, &addresses, true)
    }
}
