//! Waiting on several descriptors at once, for the supervisors, which have one thread and no async runtime.

use nix::poll::{PollFd, PollTimeout, poll};
use std::{io, time::Instant};

/// Returns when a source is ready or a signal arrives, and at the latest at `until`.
pub fn wait_for(mut sources: Vec<PollFd>, until: Instant) -> io::Result<()> {
    let left = until.saturating_duration_since(Instant::now());
    let millis = u16::try_from(left.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
    match poll(&mut sources, PollTimeout::from(millis)) {
        Ok(_) | Err(nix::Error::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
