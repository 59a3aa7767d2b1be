//! Why a call failed: it was refused, or the head could not be reached. Callers branch on [`Error::code`].

use crate::model::{Code, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Unreachable(String),
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Error::Refused(refusal) => refusal.code,
            Error::Unreachable(_) => Code::HeadUnreachable,
        }
    }
}
