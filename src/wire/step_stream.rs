//! Between a step's client and its supervisor on one node: input, output, signals and MPI's wiring.
//!
//! A frame is four bytes of length, a line of JSON, and any bytes that belong to it. Each side numbers what it says and
//! keeps it until the other has confirmed it, so a connection may break at any moment and nothing is lost or doubled.
//! Supervisors outlive upgrades: add messages, and change none.

use crate::model::{Exit, StepOutcome, Window};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{io, time::Duration};
use tokio_util::{
    bytes::{Bytes, BytesMut},
    codec::{Decoder, Encoder, LengthDelimitedCodec},
};

/// The most that a frame of input or output carries.
pub const CHUNK_BYTES: usize = 64 << 10;
/// A client sends no more input while a node has this much that its ranks have not taken.
pub const INPUT_WINDOW: usize = 256 << 10;
/// A step's supervisor speaks at least this often.
pub const BEAT: Duration = Duration::from_secs(10);

/// Keys and values that MPI's ranks publish for each other.
pub type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The ranks wait for it, and it steers them.
    Own,
    /// As `Own`, in place of whoever owned the step.
    TakeOver,
    /// It only reads, and misses what it is too slow for.
    Watch,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToStepSupervisor {
    /// Always first. `next` is the number of the first event that the client lacks.
    Open {
        client: String,
        role: Role,
        next: u64,
        /// The size of a terminal that takes the step over.
        #[serde(default)]
        window: Option<Window>,
    },
    /// The client has every event below this number.
    Received(u64),
    /// The client has the last event too.
    Done,
    Command(u64, Command),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// The frame's bytes; none at the input's end.
    Input,
    Signal(i32),
    /// TERM, the grace period, then KILL.
    Terminate,
    Resize(Window),
    /// Every node has reached this barrier.
    Release {
        round: u64,
        pairs: Pairs,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToClient {
    Event(u64, Event),
    /// The supervisor has every command below `next`, and this much input waits for the slowest rank.
    Status {
        next: u64,
        waiting: usize,
    },
    /// Another client has taken the step over.
    Replaced,
    /// From the worker: the step has ended here, and nothing of its output is left.
    Gone,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The frame's bytes.
    Output { rank: u32, stderr: bool },
    /// With the reason, if it never ran.
    Exited {
        rank: u32,
        exit: Exit,
        why: Option<String>,
    },
    /// All ranks here wait at this barrier.
    Barrier { round: u64, pairs: Pairs },
    /// A rank has given up on MPI, so the others would wait for ever.
    Aborted { rank: u32, status: i32 },
    /// Always last.
    Ended(StepOutcome),
}

pub fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder()
        .max_frame_length(64 << 20)
        .new_codec()
}

/// A whole frame, ready to be written.
pub fn encode(message: &impl Serialize, bytes: &[u8]) -> Bytes {
    let content = [
        &serde_json::to_vec(message).unwrap_or_default()[..],
        b"\n",
        bytes,
    ]
    .concat();
    let mut frame = BytesMut::new();
    _ = codec().encode(Bytes::from(content), &mut frame);
    frame.freeze()
}

/// Reads what [`codec`] has cut out of a stream.
pub fn decode<T: DeserializeOwned>(mut content: BytesMut) -> io::Result<(T, Bytes)> {
    let end = content
        .iter()
        .position(|&byte| byte == b'\n')
        .ok_or(io::ErrorKind::InvalidData)?;
    let message = serde_json::from_slice(&content.split_to(end + 1))?;
    Ok((message, content.freeze()))
}

/// Takes the next frame off what has arrived, if all of it is there.
pub fn take<T: DeserializeOwned>(
    codec: &mut LengthDelimitedCodec,
    arrived: &mut BytesMut,
) -> io::Result<Option<(T, Bytes)>> {
    codec.decode(arrived)?.map(decode).transpose()
}
