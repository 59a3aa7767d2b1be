//! Finding a supervisor for an attempt: one that has just finished another of the same user's, or else the spare one
//! that was started ahead, or else a new one. No supervisor ever serves two users.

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
    path::Path,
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
    /// It has served nobody yet.
    spare: Option<AssignmentChannel>,
}

impl SupervisorPool {
    pub fn assign(
        &mut self,
        user: &str,
        claim: &Claim,
        control: &UnixListener,
    ) -> io::Result<Supervisor> {
        if let Some(at) = self
            .idle
            .iter()
            .rposition(|(since, supervisor)| supervisor.user == user && since.elapsed() < MAX_IDLE)
        {
            let (_, supervisor) = self.idle.remove(at);
            if supervisor.channel.assign(claim, control).is_ok() {
                return Ok(supervisor);
            }
        }
        let channel = match self.spare.take() {
            Some(spare) if spare.assign(claim, control).is_ok() => spare,
            _ => {
                let (ours, theirs) = UnixStream::pair()?;
                let channel = AssignmentChannel(ours);
                channel.assign(claim, control)?;
                Helper::new(allocation::COMMAND).detach(theirs)?;
                channel
            }
        };
        Ok(Supervisor {
            user: user.to_string(),
            channel,
        })
    }

    /// Starts a spare unless there is one, so that the next job need not wait for that. It moves to `cgroup` at once.
    pub fn keep_a_spare(&mut self, cgroup: Option<&Path>) {
        if self.spare.is_none()
            && let Ok((ours, theirs)) = UnixStream::pair()
        {
            let mut helper = Helper::new(allocation::COMMAND);
            if let Some(dir) = cgroup {
                helper = helper.arg(dir);
            }
            self.spare = helper.detach(theirs).ok().map(|_| AssignmentChannel(ours));
        }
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
