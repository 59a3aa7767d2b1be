//! The life of a supervisor's process: it detaches from the worker, and supervises attempts until the worker has no more.

use super::{assignment::AssignmentChannel, supervisor::Supervisor};
use crate::sys::{children, helper};
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd,
};
use std::{fs::File, io};

pub const COMMAND: &str = "__supervise";

/// Standard input is the [`AssignmentChannel`] from the worker.
pub fn run() -> io::Result<()> {
    helper::close_inherited();
    unistd::setsid()?;
    let signals = children::supervise()?;
    // Each step takes a descriptor here, and each rank four in its step's supervisor.
    let (_, max_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    _ = setrlimit(Resource::RLIMIT_NOFILE, max_files, max_files);
    let channel = AssignmentChannel(helper::parent_socket()?);
    unistd::dup2_stdin(File::open("/dev/null")?)?;
    let mut own_cgroup = None;
    while let Some((claim, listener)) = channel.next_assignment() {
        listener.set_nonblocking(true)?;
        let spec = claim.spec().map_err(io::Error::other)?;
        let mut supervisor = Supervisor::new(&spec, &claim, &signals, listener);
        supervisor.run(&mut own_cgroup)?;
        // A child that is stuck on a mount would be taken for the next job's.
        if !children::reap().children_left {
            channel.offer();
        }
        // This closes the control socket, which tells the worker to look for the offer.
        drop(supervisor);
    }
    Ok(())
}
