//! How a worker gives attempts to a supervisor, one after another, over the socket that is its standard input.
//!
//! Starting the executable costs more than a tiny task does, so a supervisor that is done offers to take the next.

use crate::runner::spool::Claim;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recv, recvmsg, sendmsg};
use std::{
    ffi::OsStr,
    io::{self, IoSlice, IoSliceMut, Write},
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::{
            ffi::OsStrExt,
            net::{UnixListener, UnixStream},
        },
    },
};

/// Either end of the socket.
pub struct AssignmentChannel(pub UnixStream);

impl AssignmentChannel {
    /// The control socket travels along, so the attempt is never without a listener, whoever dies meanwhile.
    pub fn assign(&self, claim: &Claim, control: &UnixListener) -> io::Result<()> {
        let dir = [IoSlice::new(claim.dir().as_os_str().as_bytes())];
        let descriptors = [control.as_raw_fd()];
        let attached = [ControlMessage::ScmRights(&descriptors)];
        sendmsg::<()>(
            self.0.as_raw_fd(),
            &dir,
            &attached,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        Ok(())
    }

    /// `None` once the worker has no more.
    pub(super) fn next_assignment(&self) -> Option<(Claim, UnixListener)> {
        let mut dir = [0; libc::PATH_MAX as usize];
        let mut space = nix::cmsg_space!(RawFd);
        let mut parts = [IoSliceMut::new(&mut dir)];
        let got = recvmsg::<()>(
            self.0.as_raw_fd(),
            &mut parts,
            Some(&mut space),
            MsgFlags::MSG_CMSG_CLOEXEC,
        )
        .ok()?;
        let ControlMessageOwned::ScmRights(descriptors) = got.cmsgs().ok()?.next()? else {
            return None;
        };
        // SAFETY: the kernel has just made the descriptor for this process, and nothing else knows of it.
        let control = unsafe { UnixListener::from_raw_fd(*descriptors.first()?) };
        let length = got.bytes;
        Some((Claim::at(OsStr::from_bytes(&dir[..length]).into()), control))
    }

    /// Must come before the control socket closes, which is when the worker looks.
    pub(super) fn offer(&self) {
        _ = (&self.0).write_all(b"\n");
    }

    pub fn has_offered(&self) -> bool {
        recv(self.0.as_raw_fd(), &mut [0], MsgFlags::MSG_DONTWAIT) == Ok(1)
    }
}
