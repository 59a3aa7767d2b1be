//! Reads the input that goes to a step's ranks, one chunk ahead at most, so that ranks that do not read hold back the
//! source.

use crate::wire::step_stream::CHUNK_BYTES;
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{SigSet, Signal},
    unistd::{getpgrp, tcgetpgrp},
};
use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    thread,
    time::Duration,
};
use tokio::sync::mpsc;

/// The channel closes at the input's end. A thread does the reading, since no file can be read without blocking.
pub fn read(mut file: File) -> mpsc::Receiver<Vec<u8>> {
    let (sender, chunks) = mpsc::channel(1);
    thread::spawn(move || {
        // Reading the keyboard from the background then fails, where it would stop the whole command.
        _ = SigSet::from_iter([Signal::SIGTTIN]).thread_block();
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            match file.read(&mut buffer) {
                Ok(size @ 1..) if sender.blocking_send(buffer[..size].to_vec()).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    _ = poll(
                        &mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)],
                        PollTimeout::NONE,
                    );
                }
                Err(_) if tcgetpgrp(&file).is_ok_and(|group| group != getpgrp()) => {
                    thread::sleep(Duration::from_millis(200));
                }
                _ => return,
            }
        }
    });
    chunks
}
