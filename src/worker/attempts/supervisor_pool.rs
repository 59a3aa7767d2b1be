//! Finding a supervisor for an attempt: one that has just finished another of the same user's, or else a new one. No
//! supervisor ever serves two users.

use crate::{
    runner::{
        allocation::{self, assignment::AssignmentChannel},
        spool::Claim,
    },
    sys::helper::Helper,
};
use std::{
    io,
    os::unix::net::{UnixListener, UnixStream},
    time::{Duration, Instant},
};

/// Long enough for the head to hear of one task's end and send the next.
const MAX_IDLE: Duration = Duration::from_millis(250);

/// Its process exits once this is dropped and its attempt has ended.
pub struct Supervisor {
    /// Its memory may still hold this user's script and variables.
    user: String,
    channel: AssignmentChannel,
}

#[derive(Default)]
pub struct SupervisorPool {
    idle: Vec<(Instant, Supervisor)>,
}

impl SupervisorPool {
    pub fn assign(
        &mut self,
        user: &str,
        claim: &Claim,
        control: &UnixListener,
    ) -> io::Result<Supervisor> {
        self.dismiss_idle();
        if let Some(at) = self
            .idle
            .iter()
            .rposition(|(_, supervisor)| supervisor.user == user)
        {
            let (_, supervisor) = self.idle.remove(at);
            if supervisor.channel.assign(claim, control).is_ok() {
                return Ok(supervisor);
            }
        }
        let (ours, theirs) = UnixStream::pair()?;
        let channel = AssignmentChannel(ours);
        channel.assign(claim, control)?;
        Helper::new(allocation::COMMAND).detach(theirs)?;
        Ok(Supervisor {
            user: user.to_string(),
            channel,
        })
    }

    pub fn take_back(&mut self, supervisor: Supervisor) {
        if supervisor.channel.has_offered() {
            self.idle.push((Instant::now(), supervisor));
        }
    }

    pub fn dismiss_idle(&mut self) {
        self.idle.retain(|(since, _)| since.elapsed() < MAX_IDLE);
    }
}
