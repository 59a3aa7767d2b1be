//! The form in which the API gives a reason. `explain` makes these.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a task waits, or why it ended as it did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// Slurm's word for it, such as `Resources`.
    pub code: String,
    pub text: String,
}

impl Reason {
    pub fn new(code: &str, text: impl Into<String>) -> Reason {
        Reason {
            code: code.to_string(),
            text: text.into(),
        }
    }
}
