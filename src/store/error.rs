//! What can go wrong with the database, and what callers are told of it.

use crate::model::{Code, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it has format {found}, and this labq reads up to {known}; upgrade labq")]
    TooNew { found: usize, known: usize },
    #[error("it could not be copied before its upgrade: {0}")]
    NoCopy(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let is_full = matches!(&error, Error::Sqlite(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull));
        if is_full {
            return Code::Unavailable.because(
                "the head's disk is full, so nothing was changed; running jobs go on, and so does labq once there is room",
            );
        }
        Code::Unavailable.because(format!(
            "the head's database failed, and nothing was changed: {error}"
        ))
    }
}
