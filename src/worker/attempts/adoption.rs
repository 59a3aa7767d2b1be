//! Making sense of the spool that an earlier worker left. An attempt that may have run in this boot is never forgotten,
//! since the head would launch it again.

use super::setup::NodeSetup;
use crate::{
    model::{AttemptId, Ending, Outcome},
    runner::spool::{Claim, Spec, SpecError},
};
use anyhow::{Context, Result};
use std::{fs, os::unix::net::UnixStream};

pub enum Found {
    /// With a connection to its supervisor. Without one, that has died and the job must be cleaned up after.
    Live(Box<Spec>, Option<UnixStream>),
    Ended(Box<Outcome>),
    /// It never ran, or it ran before a reboot. The head tells the two apart by the boot id.
    Void,
}

/// Changes nothing. It fails if a newer release wrote any of the attempts, so that the worker does not start: whatever
/// it told the head about such an attempt could lose its outcome or run it twice.
pub fn read_spool(setup: &NodeSetup) -> Result<Vec<(AttemptId, Found)>> {
    let mut attempts = Vec::new();
    for entry in fs::read_dir(&setup.spool)? {
        let entry = entry?;
        if let Ok(id) = entry.file_name().to_string_lossy().parse() {
            let found = examine(id, &Claim::at(entry.path()), &setup.machine.boot_id)
                .with_context(|| entry.path().display().to_string())?;
            attempts.push((id, found));
        }
    }
    Ok(attempts)
}

fn examine(id: AttemptId, claim: &Claim, boot_id: &str) -> Result<Found, SpecError> {
    let spec = match claim.spec() {
        Ok(spec) => Some(spec),
        Err(SpecError::Unreadable) => None,
        Err(later @ SpecError::LaterFormat(_)) => return Err(later),
    };
    // In this order: once the supervisor is known to be gone, its files no longer change.
    let control = claim.connect().ok();
    let outcome = claim.outcome();
    Ok(match spec {
        Some(spec) if spec.boot_id == boot_id => match outcome {
            // Even with an outcome, its epilog may still be using the job's cards.
            _ if control.is_some() => Found::Live(spec.into(), control),
            Some(outcome) => Found::Ended(outcome.into()),
            None if claim.has_started() => Found::Live(spec.into(), None),
            None => Found::Void,
        },
        // After a reboot nothing is left to clean up, so an early outcome is final.
        _ => match outcome.or_else(|| claim.early_outcome()) {
            Some(outcome) => Found::Ended(outcome.into()),
            None if spec.is_none() && claim.has_started() => {
                let ending = Ending::Lost("its files in the spool are torn".into());
                Found::Ended(Outcome::unmeasured(id, ending).into())
            }
            None => Found::Void,
        },
    })
}
