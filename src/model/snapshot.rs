//! Snapshots: copies of a folder of code, taken at submission.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A folder as it was at submission. The job runs in a copy of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeSnapshot {
    /// The archive's SHA-256. Empty until the submitting command has made one.
    pub id: String,
    /// For how many seconds after the job's end its copies stay. No later change of configuration shortens that.
    pub keep_results: u64,
}

pub fn is_digest(text: &str) -> bool {
    text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
