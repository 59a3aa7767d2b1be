//! Writes out what ranks print. Where several share a file, their lines are never mixed.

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

pub enum PrintRequest {
    Output {
        rank: u32,
        stderr: bool,
        bytes: Bytes,
    },
    /// A line of the command's own.
    Note(String),
}

/// Writes one stream of one rank.
pub struct OutputWriter {
    file: Arc<File>,
    label: Option<String>,
    whole_lines: bool,
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    is_mid_line: bool,
}

/// By rank, and by whether it is standard error. Output that has no writer is dropped.
pub type OutputWriters = BTreeMap<(u32, bool), OutputWriter>;

/// The receiver gets the first error, or nothing once the sender is dropped and all is written.
///
/// A thread does the writing, so that a slow reader holds back the ranks and not the signals that would end them.
pub fn start(
    mut writers: OutputWriters,
    is_raw: bool,
) -> (
    mpsc::Sender<PrintRequest>,
    oneshot::Receiver<io::Result<()>>,
) {
    let (sender, mut prints) = mpsc::channel(4);
    let (report, result) = oneshot::channel();
    thread::spawn(move || {
        let mut write = || {
            while let Some(print) = prints.blocking_recv() {
                match print {
                    PrintRequest::Output {
                        rank,
                        stderr,
                        bytes,
                    } => {
                        if let Some(writer) = writers.get_mut(&(rank, stderr)) {
                            writer.push(&bytes)?;
                        }
                    }
                    PrintRequest::Note(text) if is_raw => {
                        _ = write!(io::stderr(), "\r\n{}\r\n", terminal::sanitize(&text))
                    }
                    PrintRequest::Note(text) => terminal::eprintln(&text),
                }
            }
            for writer in writers.values_mut() {
                writer.close()?;
            }
            Ok(())
        };
        _ = report.send(write());
    });
    (sender, result)
}

impl OutputWriter {
    pub fn new(file: Arc<File>, label: Option<String>, whole_lines: bool) -> OutputWriter {
        OutputWriter {
            file,
            label,
            whole_lines,
            partial_line: Vec::new(),
            is_mid_line: false,
        }
    }

    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.whole_lines {
            return self.write(bytes);
        }
        // A progress bar ends its lines with a carriage return alone.
        let ends_line = |&byte: &u8| byte == b'\n' || byte == b'\r' && self.label.is_none();
        let overlong = (self.partial_line.len() + bytes.len() > CHUNK_BYTES).then_some(bytes.len());
        let Some(end) = bytes
            .iter()
            .rposition(ends_line)
            .map(|last| last + 1)
            .or(overlong)
        else {
            self.partial_line.extend(bytes);
            return Ok(());
        };
        let begun = std::mem::replace(&mut self.partial_line, bytes[end..].to_vec());
        self.write(&[&begun, &bytes[..end]].concat())
    }

    fn close(&mut self) -> io::Result<()> {
        let mut rest = std::mem::take(&mut self.partial_line);
        if self.label.is_some() && (self.is_mid_line || !rest.is_empty()) {
            rest.push(b'\n');
        }
        self.write(&rest)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(label) = &self.label else {
            return write_all(&self.file, bytes);
        };
        let mut labelled = Vec::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if !self.is_mid_line {
                labelled.extend_from_slice(label.as_bytes());
            }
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
