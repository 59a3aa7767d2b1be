//! The life of a supervisor's process: it detaches from the worker, and supervises attempts until the worker has no more.

use super::{assignment::AssignmentChannel, setup::Preparations, supervisor::Supervisor};
use crate::sys::{children, helper, user_thread};
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd,
};
use std::{fs::File, io, path::Path, sync::Arc};

pub const COMMAND: &str = "__supervise";

/// Standard input is the [`AssignmentChannel`] from the worker. A supervisor that is started ahead of its first attempt is
/// told the `cgroup` that it will have to move to.
pub fn run(cgroup: Option<&Path>) -> io::Result<()> {
    helper::close_inherited();
    unistd::setsid()?;
    let signals = children::supervise()?;
    // Each step takes a descriptor here, and each rank four in its step's supervisor.
    let (_, max_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    _ = setrlimit(Resource::RLIMIT_NOFILE, max_files, max_files);
    let channel = AssignmentChannel(helper::parent_socket()?);
    unistd::dup2_stdin(File::open("/dev/null")?)?;
    let mut preparations = Preparations::ahead(cgroup);
    while let Some((claim, listener)) = channel.next_assignment() {
        listener.set_nonblocking(true)?;
        let spec = Arc::new(claim.spec().map_err(io::Error::other)?);
        let mut supervisor = Supervisor::new(&spec, &claim, &signals, listener);
        supervisor.run(&mut preparations)?;
        // A child that is stuck on a mount would be taken for the next job's, and a process with two threads cannot fork.
        if !children::reap().children_left && !user_thread::any_is_stuck() {
            channel.offer();
        }
        // This closes the control socket, which tells the worker to look for the offer.
        drop(supervisor);
    }
    Ok(())
}
