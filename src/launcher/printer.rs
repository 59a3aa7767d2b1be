//! Writing out what ranks print, in whole lines where several share a file.

use crate::{terminal, wire::step_stream::CHUNK_BYTES};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::Arc,
    thread,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::bytes::Bytes;

#[derive(Clone)]
pub enum Destination {
    /// The command's own stream; with a rank, for that one alone.
    Own(Option<u32>),
    /// With `%` patterns.
    File(String),
}

impl Default for Destination {
    fn default() -> Destination {
        Destination::Own(None)
    }
}

pub enum Print {
    Output {
        rank: u32,
        stderr: bool,
        bytes: Bytes,
    },
    /// A line of the command's own.
    Note(String),
}

/// One stream of one rank.
pub struct Outlet {
    file: Arc<File>,
    label: Option<String>,
    whole_lines: bool,
    /// A line that has begun.
    held: Vec<u8>,
    is_mid_line: bool,
}

/// By rank, and by whether it is standard error. What has no outlet is dropped.
pub type Outlets = BTreeMap<(u32, bool), Outlet>;

/// The receiver gets the first error, or nothing once the sender is dropped and all is written.
///
/// A thread does the writing, so that a slow reader holds back the ranks and not the signals that would end them.
pub fn start(
    mut outlets: Outlets,
    is_raw: bool,
) -> (mpsc::Sender<Print>, oneshot::Receiver<io::Result<()>>) {
    let (sender, mut prints) = mpsc::channel(4);
    let (report, result) = oneshot::channel();
    thread::spawn(move || {
        let mut write = || {
            while let Some(print) = prints.blocking_recv() {
                match print {
                    Print::Output {
                        rank,
                        stderr,
                        bytes,
                    } => {
                        outlets
                            .get_mut(&(rank, stderr))
                            .map(|outlet| outlet.take(&bytes))
                            .transpose()?;
                    }
                    Print::Note(text) if is_raw => {
                        _ = write!(io::stderr(), "\r\n{}\r\n", terminal::harmless(&text))
                    }
                    Print::Note(text) => terminal::complain(&text),
                }
            }
            outlets.values_mut().try_for_each(Outlet::close)
        };
        _ = report.send(write());
    });
    (sender, result)
}

impl Outlet {
    pub fn new(file: Arc<File>, label: Option<String>, whole_lines: bool) -> Outlet {
        Outlet {
            file,
            label,
            whole_lines,
            held: Vec::new(),
            is_mid_line: false,
        }
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.whole_lines {
            return self.write(bytes);
        }
        // A progress bar ends its lines with a carriage return alone.
        let ends_line = |&byte: &u8| byte == b'\n' || byte == b'\r' && self.label.is_none();
        let endless = (self.held.len() + bytes.len() > CHUNK_BYTES).then_some(bytes.len());
        let Some(end) = bytes
            .iter()
            .rposition(ends_line)
            .map(|last| last + 1)
            .or(endless)
        else {
            self.held.extend(bytes);
            return Ok(());
        };
        let begun = std::mem::replace(&mut self.held, bytes[end..].to_vec());
        self.write(&[&begun, &bytes[..end]].concat())
    }

    fn close(&mut self) -> io::Result<()> {
        let mut rest = std::mem::take(&mut self.held);
        rest.extend(
            (self.label.is_some() && (self.is_mid_line || !rest.is_empty())).then_some(b'\n'),
        );
        self.write(&rest)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(label) = &self.label else {
            return write_all(&self.file, bytes);
        };
        let mut labelled = Vec::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            labelled.extend_from_slice(if self.is_mid_line {
                &[]
            } else {
                label.as_bytes()
            });
            labelled.extend_from_slice(line);
            self.is_mid_line = !line.ends_with(b"\n");
        }
        write_all(&self.file, &labelled)
    }
}

/// Whoever shares the file may have set it not to block.
fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(size) => bytes = &bytes[size..],
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                _ = poll(
                    &mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
