//! A failed command's error. It is printed in labq's words, followed by Slurm's exact phrase where programs look for
//! one.

use crate::{
    client::Error,
    model::{Code, Refusal},
    terminal,
};

/// Tools take a job for dead unless an outage reads like this.
const OUTAGE: &str = "Unable to contact slurm controller (connect failure)";
pub const NO_SUCH_JOB: &str = "Invalid job id specified";
pub const DENIED: &str = "Access/permission denied";

/// Slurm's words for a kind of refusal, where programs may look for them.
pub fn phrase(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::UnknownPartition => "Invalid partition name specified",
        Code::UnknownNode => "Invalid node name specified",
        Code::UnknownFeature => "Invalid feature specification",
        Code::BadDependency => "Job dependency problem",
        Code::TimeLimit => "Requested time limit is invalid (missing or exceeds some limit)",
        Code::Unsatisfiable => "Requested node configuration is not available",
        Code::Unauthenticated | Code::Forbidden => DENIED,
        Code::Unavailable | Code::TooMany => "Resource temporarily unavailable",
        Code::HeadUnreachable => OUTAGE,
        _ => return None,
    })
}

pub struct Failure {
    /// In labq's words: the cause, and what to change.
    explanation: Option<String>,
    /// A last line that programs match, printed as it stands.
    phrase: Option<String>,
    status: u8,
    is_outage: bool,
}

impl Failure {
    /// For an answer that is clear as Slurm words it.
    pub fn from_phrase(phrase: impl Into<String>) -> Failure {
        Failure {
            explanation: None,
            phrase: Some(phrase.into()),
            status: 1,
            is_outage: false,
        }
    }

    pub fn no_such_job() -> Failure {
        Failure::from_phrase(format!("slurm_load_jobs error: {NO_SUCH_JOB}"))
    }

    /// Reports an outage under the name of the call of Slurm's library that would have met it.
    pub fn during(self, call: &str) -> Failure {
        if self.is_outage {
            self.with_phrase(format!("{call} error: {OUTAGE}"))
        } else {
            self
        }
    }

    pub fn with_phrase(self, phrase: impl Into<String>) -> Failure {
        Failure {
            phrase: Some(phrase.into()),
            ..self
        }
    }

    pub fn with_status(self, status: u8) -> Failure {
        Failure { status, ..self }
    }

    /// Returns the exit status.
    pub fn report(&self, command: &str) -> u8 {
        if let Some(text) = &self.explanation {
            terminal::eprintln(&format!("{command}: error: {text}"));
        }
        if let Some(phrase) = &self.phrase {
            terminal::eprintln(phrase);
        }
        self.status
    }
}

impl From<String> for Failure {
    fn from(explanation: String) -> Failure {
        Failure {
            explanation: Some(explanation),
            phrase: None,
            status: 1,
            is_outage: false,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        refusal.detail.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        if error.code() != Code::HeadUnreachable {
            return error.to_string().into();
        }
        Failure {
            is_outage: true,
            ..format!("{OUTAGE}: {error}; start the head, or set LABQ_URL").into()
        }
    }
}

/// An exit status, or an error that is yet to be reported.
pub type CommandResult = Result<u8, Failure>;
