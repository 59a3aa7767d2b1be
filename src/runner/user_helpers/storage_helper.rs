//! Starts the helper that `storage.rs` runs.

use crate::{
    model::Accounts, runner::scratch_disk::ScratchDisk, sys::helper::Helper,
    wire::storage::StorageRequest,
};
use serde::{Deserialize, Serialize};
use std::io;

pub const COMMAND: &str = "__errand";

/// What the helper must know of its node.
#[derive(Clone, Serialize, Deserialize)]
pub struct StorageHelper {
    pub accounts: Accounts,
    pub disk: ScratchDisk,
}

impl StorageHelper {
    pub fn for_request(&self, request: &StorageRequest) -> io::Result<Helper> {
        Helper::for_user(COMMAND, self, request)
    }
}
