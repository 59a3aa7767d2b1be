//! Finding a supervisor for an attempt: one that has just finished another of the same user's, or else a new one.

use crate::runner::{self, assignment::Channel, spool::Claim};
use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    process::Stdio,
    time::{Duration, Instant},
};

/// Long enough for the head to hear of one task's end and send the next.
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Its process exits once this is dropped and its attempt has ended.
pub struct Supervisor {
    /// Its memory may still hold this user's script and variables.
    user: String,
    channel: Channel,
}

#[derive(Default)]
pub struct Supervisors {
    resting: Vec<(Instant, Supervisor)>,
}

impl Supervisors {
    pub fn assign(
        &mut self,
        user: &str,
        claim: &Claim,
        control: &UnixListener,
    ) -> io::Result<Supervisor> {
        self.dismiss_the_idle();
        if let Some(at) = self
            .resting
            .iter()
            .rposition(|(_, supervisor)| supervisor.user == user)
        {
            let (_, supervisor) = self.resting.remove(at);
            if supervisor.channel.assign(claim, control).is_ok() {
                return Ok(supervisor);
            }
        }
        let (ours, theirs) = UnixStream::pair()?;
        let channel = Channel(ours);
        channel.assign(claim, control)?;
        runner::helper(runner::SUPERVISE)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Supervisor {
            user: user.to_string(),
            channel,
        })
    }

    pub fn take_back(&mut self, supervisor: Supervisor) {
        if supervisor.channel.has_offered() {
            self.resting.push((Instant::now(), supervisor));
        }
    }

    pub fn dismiss_the_idle(&mut self) {
        self.resting
            .retain(|(since, _)| since.elapsed() < LONGEST_REST);
    }
}
