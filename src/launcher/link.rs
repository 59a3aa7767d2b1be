//! The connection to a step's supervisor on one node.
//!
//! It reconnects for as long as it takes. Commands and events are numbered and kept until they are confirmed, so a
//! broken connection loses and repeats none.

use crate::{
    api::StepDetail,
    client::{Client, Stream},
    model::{AttemptId, Code, Window},
    runner::spool::{self, Claim},
    wire::{
        link::SILENCE,
        step_stream::{self, Command, Event, INPUT_WINDOW, Role, ToClient, ToStepSupervisor},
        tokens,
    },
};
use futures_util::{FutureExt, StreamExt, future::FusedFuture};
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    env, io,
    path::PathBuf,
    time::Duration,
};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf},
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};
use tokio_util::{bytes::Bytes, codec::FramedRead};

/// How long a step supervisor on this very node is given to appear, before the way through the head is tried.
const LOCAL_START_TIMEOUT: Duration = Duration::from_secs(1);
/// An outage shorter than this is not reported.
const OUTAGE_NOTICE_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_PAUSE: Duration = Duration::from_millis(500);

#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are events, and a box would cost each an allocation"
)]
pub enum LinkEvent {
    Event(Event, Bytes),
    /// A watcher was too slow for some events.
    Skipped,
    /// The node has been unreachable for a while.
    Outage,
    /// Another client has taken over the step.
    Replaced,
    /// There will be no last event, for this reason if there is one.
    Gone(Option<String>),
}

pub struct Link<'a> {
    step: &'a StepDetail,
    position: usize,
    role: Cell<Role>,
    /// The size of this command's terminal, if that is handed to the step.
    window: Option<Window>,
    name: String,
    /// The commands that the step supervisor has not confirmed: number, frame, and bytes of input.
    outbox: RefCell<VecDeque<(u64, Bytes, usize)>>,
    next_command: Cell<u64>,
    next_event: Cell<u64>,
    /// The input that waits on the node.
    waiting: Cell<usize>,
    is_finished: Cell<bool>,
    is_unreachable: Cell<bool>,
    has_frames_to_send: Notify,
    has_input_room: Notify,
}

impl<'a> Link<'a> {
    pub fn new(
        step: &'a StepDetail,
        position: usize,
        role: Role,
        window: Option<Window>,
    ) -> Link<'a> {
        Link {
            step,
            position,
            role: role.into(),
            window,
            name: tokens::new_secret(),
            outbox: RefCell::default(),
            next_command: Cell::default(),
            next_event: Cell::default(),
            waiting: Cell::default(),
            is_finished: Cell::default(),
            is_unreachable: Cell::default(),
            has_frames_to_send: Notify::new(),
            has_input_room: Notify::new(),
        }
    }

    pub fn send(&self, command: Command, bytes: &[u8]) {
        if !self.is_finished.get() {
            let number = self.next_command.replace(self.next_command.get() + 1);
            let frame = step_stream::encode(&ToStepSupervisor::Command(number, command), bytes);
            self.outbox
                .borrow_mut()
                .push_back((number, frame, bytes.len()));
            self.has_frames_to_send.notify_one();
        }
    }

    /// Returns once the node can take more input.
    pub async fn await_room(&self) {
        let in_flight = || {
            self.outbox
                .borrow()
                .iter()
                .map(|(.., input)| input)
                .sum::<usize>()
        };
        while !self.is_finished.get() && self.waiting.get() + in_flight() >= INPUT_WINDOW {
            self.has_input_room.notified().await;
        }
    }

    /// Whether the step supervisor has been out of reach for a while.
    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable.get()
    }

    fn finish(&self) {
        self.is_finished.set(true);
        self.outbox.borrow_mut().clear();
        self.has_frames_to_send.notify_one();
        self.has_input_room.notify_one();
    }

    /// Returns when nothing more will come from the node.
    pub async fn run(&self, client: &Client, events: mpsc::Sender<(usize, LinkEvent)>) {
        let step = self.step;
        let node = &self.step.layout[self.position].node;
        let mut since = Instant::now();
        let local = self.local_claim();
        let mut may_be_starting = local.is_some();
        while !self.is_finished.get() {
            may_be_starting &= since.elapsed() < LOCAL_START_TIMEOUT;
            let stream = match local
                .as_ref()
                .and_then(|claim| claim.connect_to_step(step.number).ok())
            {
                Some(socket) => Some(Ok(Box::new(socket) as Stream)),
                None if may_be_starting => None,
                None => Some(client.step_stream(step, node).await),
            };
            match stream {
                Some(Ok(stream)) => {
                    let was_heard = self.use_connection(stream, &events).await;
                    if was_heard {
                        since = Instant::now();
                        may_be_starting = false;
                    }
                }
                Some(Err(error))
                    if !matches!(
                        error.code(),
                        Code::HeadUnreachable | Code::Unavailable | Code::TooMany | Code::Other
                    ) =>
                {
                    _ = events
                        .send((self.position, LinkEvent::Gone(Some(error.to_string()))))
                        .await;
                    self.finish();
                }
                Some(Err(_))
                    if since.elapsed() > OUTAGE_NOTICE_DELAY
                        && !self.is_unreachable.replace(true) =>
                {
                    _ = events.send((self.position, LinkEvent::Outage)).await;
                }
                _ => {}
            }
            if !self.is_finished.get() {
                sleep((since.elapsed() / 4).clamp(Duration::from_millis(1), MAX_RETRY_PAUSE)).await;
            }
        }
    }

    /// The attempt's folder, if this command runs inside that attempt on this link's node.
    fn local_claim(&self) -> Option<Claim> {
        let dir = PathBuf::from(env::var_os(spool::VARIABLE)?);
        let attempt = AttemptId {
            task: self.step.task,
            number: self.step.attempt,
        };
        let is_here = env::var("LABQ_JOB_NODE").ok()? == self.step.layout[self.position].node;
        (is_here && dir.ends_with(attempt.to_string())).then(|| Claim::at(dir))
    }

    /// Uses one connection until it breaks or the step ends. Returns whether any frame arrived.
    async fn use_connection(
        &self,
        stream: Stream,
        events: &mpsc::Sender<(usize, LinkEvent)>,
    ) -> bool {
        let (reader, writer) = tokio::io::split(stream);
        let mut write_frames = Box::pin(self.write_frames(writer).fuse());
        let mut read_frames = Box::pin(self.read_frames(reader, events));
        // A step supervisor that no longer listens may still have frames under way.
        let heard = loop {
            tokio::select! {
                heard = &mut read_frames => break heard,
                _ = &mut write_frames, if !write_frames.is_terminated() => {}
            }
        };
        if self.is_finished.get() && !write_frames.is_terminated() {
            _ = timeout(MAX_RETRY_PAUSE, write_frames).await;
        }
        heard
    }

    async fn write_frames(&self, mut writer: WriteHalf<Stream>) -> io::Result<()> {
        let mut command = 0;
        let mut received = self.next_event.get();
        let role = self.role.get();
        let mut frame = step_stream::encode(
            &ToStepSupervisor::Open {
                client: self.name.clone(),
                role,
                next: received,
                window: self.window,
            },
            &[],
        );
        loop {
            writer.write_all(&frame).await?;
            writer.flush().await?;
            frame = loop {
                let unsent = self
                    .outbox
                    .borrow()
                    .iter()
                    .find(|(number, ..)| *number >= command)
                    .cloned();
                if let Some((number, frame, _)) = unsent {
                    command = number + 1;
                    break frame;
                } else if self.is_finished.get() {
                    let last = (role != Role::Watch)
                        .then(|| step_stream::encode(&ToStepSupervisor::Done, &[]));
                    return writer
                        .write_all(&last.unwrap_or_default())
                        .await
                        .and(writer.flush().await);
                } else if received != self.next_event.get() && role != Role::Watch {
                    received = self.next_event.get();
                    break step_stream::encode(&ToStepSupervisor::Received(received), &[]);
                }
                self.has_frames_to_send.notified().await;
            };
        }
    }

    async fn read_frames(
        &self,
        reader: ReadHalf<Stream>,
        events: &mpsc::Sender<(usize, LinkEvent)>,
    ) -> bool {
        let mut frames = FramedRead::new(reader, step_stream::codec());
        let mut heard = false;
        let emit = async |what| _ = events.send((self.position, what)).await;
        while !self.is_finished.get()
            && let Ok(Some(Ok(frame))) = timeout(SILENCE, frames.next()).await
        {
            // A later release's step supervisor may say what this command does not know.
            let Ok((message, bytes)) = step_stream::decode(frame) else {
                continue;
            };
            heard = true;
            self.is_unreachable.set(false);
            self.role.update(|role| {
                if role == Role::TakeOver {
                    Role::Own
                } else {
                    role
                }
            });
            match message {
                ToClient::Status { next, waiting } => {
                    self.outbox
                        .borrow_mut()
                        .retain(|(number, ..)| *number >= next);
                    self.waiting.set(waiting);
                    self.has_input_room.notify_one();
                }
                ToClient::Event(number, _) if number < self.next_event.get() => {}
                ToClient::Event(number, event) => {
                    if number > self.next_event.get() && self.next_event.get() > 0 {
                        emit(LinkEvent::Skipped).await;
                    }
                    let is_last = matches!(event, Event::Ended(_));
                    emit(LinkEvent::Event(event, bytes)).await;
                    self.next_event.set(number + 1);
                    self.has_frames_to_send.notify_one();
                    if is_last {
                        self.finish();
                    }
                }
                ToClient::Replaced => {
                    emit(LinkEvent::Replaced).await;
                    self.finish();
                }
                ToClient::Gone => {
                    emit(LinkEvent::Gone(None)).await;
                    self.finish();
                }
            }
        }
        heard
    }
}
