//! Relays a running step: input and signals go from this command to the ranks, and output and exits come back. It also
//! joins the MPI barriers of the step's nodes.

use super::{
    Context, RelayOptions, input,
    link::{Link, LinkEvent},
    printer::{self, OutputWriters, PrintRequest},
    streams::{self, FileNames},
};
use crate::{
    api::StepDetail,
    client::Patience,
    model::{Exit, Refusal, StepEnding, signals},
    terminal::{self, RawMode},
    wire::step_stream::{Command, Event, Pairs, Role},
};
use std::{
    collections::BTreeMap,
    fs::File,
    future::pending,
    io::{self, IsTerminal},
    time::Duration,
};
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

/// A second Ctrl-C within this time kills the ranks.
const DOUBLE_INTERRUPT_WINDOW: Duration = Duration::from_secs(1);
const CONTROL_C: u8 = 3;
/// Ctrl-\, which leaves a kept shell.
const DETACH_KEY: u8 = 0x1c;
const HANG_UP_STATUS: u8 = 128 + libc::SIGHUP as u8;

pub enum SessionEnd {
    Ended {
        exit: Option<Exit>,
        ending: Option<StepEnding>,
        /// False if no node said anything of it.
        was_heard: bool,
    },
    /// The command leaves with this exit status, and the step waits for another client.
    Detached(u8),
    /// The command leaves with this exit status, and the step needs no other client.
    Left(u8),
    /// Another client has taken over the step.
    Replaced,
}

struct Session<'a> {
    context: &'a Context,
    step: &'a StepDetail,
    relay: &'a RelayOptions,
    links: Vec<Link<'a>>,
    /// False for a watcher, which only reads.
    is_owner: bool,
    is_raw: bool,
    first_exit: Notify,
}

/// Returns when the step has ended and all its output is written, or the command is to go.
pub async fn relay_step(
    context: &Context,
    step: &StepDetail,
    role: Role,
    relay: &RelayOptions,
    files: &FileNames<'_>,
) -> Result<SessionEnd, Refusal> {
    let input = streams::input(step, relay, files)?;
    let writers = streams::writers(step, relay, files)?;
    let raw_mode = (step.has_terminal && role != Role::Watch)
        .then(RawMode::enter)
        .flatten();
    let window = raw_mode.as_ref().map(|_| terminal::window());
    let session = Session {
        context,
        step,
        relay,
        links: (0..step.layout.len())
            .map(|position| Link::new(step, position, role, window))
            .collect(),
        is_owner: role != Role::Watch,
        is_raw: raw_mode.is_some(),
        first_exit: Notify::new(),
    };
    if let Some(window) = window {
        session.broadcast(&Command::Resize(window), &[]);
    }
    let end = tokio::select! {
        end = session.relay_output(writers) => end,
        end = session.relay_signals() => end,
        end = session.relay_input(input) => end,
        end = session.enforce_wait_limit() => end,
    };
    if session.is_raw && step.is_kept && !matches!(end, SessionEnd::Ended { .. }) {
        terminal::leave_full_screen();
    }
    Ok(end)
}

/// What the nodes have said so far.
#[derive(Default)]
struct StepProgress {
    exits: Vec<Exit>,
    ending: Option<StepEnding>,
    abort_status: Option<i32>,
    /// For each of MPI's barriers, how many nodes have reached it and what they brought.
    barriers: BTreeMap<u64, (usize, Pairs)>,
    is_terminating: bool,
    was_heard: bool,
}

impl Session<'_> {
    fn broadcast(&self, command: &Command, bytes: &[u8]) {
        if !self.is_owner {
            return;
        }
        for link in &self.links {
            link.send(command.clone(), bytes);
        }
    }

    async fn relay_output(&self, writers: OutputWriters) -> SessionEnd {
        let (sender, mut inbox) = mpsc::channel(4);
        let (printer, mut printed) = printer::start(writers, self.is_raw);
        let client = self.context.client.with_patience(Patience::None);
        let links = futures_util::future::join_all(
            self.links
                .iter()
                .map(|link| link.run(&client, sender.clone())),
        );
        drop(sender);
        let consume = async {
            let mut progress = StepProgress::default();
            let mut failure = None;
            while let Some((position, link_event)) = inbox.recv().await {
                if matches!(link_event, LinkEvent::Replaced) {
                    return SessionEnd::Replaced;
                }
                if let Some(print) = self.handle_link_event(&mut progress, position, link_event)
                    && failure.is_none()
                    && printer.send(print).await.is_err()
                {
                    match self.on_output_failure((&mut printed).await.unwrap_or(Ok(()))) {
                        SessionEnd::Left(status) if self.step.is_kept => {
                            return SessionEnd::Detached(status);
                        }
                        SessionEnd::Left(status) if self.is_owner => failure = Some(status),
                        end => return end,
                    }
                    self.terminate(&mut progress);
                }
            }
            drop(printer);
            let exit = progress
                .abort_status
                .map(Exit::Code)
                .or(Exit::worst(progress.exits));
            match failure {
                Some(status) => SessionEnd::Left(status),
                None => match printed.await.unwrap_or(Ok(())) {
                    Ok(()) => SessionEnd::Ended {
                        exit,
                        ending: progress.ending,
                        was_heard: progress.was_heard,
                    },
                    failed => self.on_output_failure(failed),
                },
            }
        };
        tokio::pin!(consume);
        tokio::select! {
            end = &mut consume => end,
            _ = links => consume.await,
        }
    }

    fn on_output_failure(&self, written: io::Result<()>) -> SessionEnd {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                SessionEnd::Left(128 + libc::SIGPIPE as u8)
            }
            // What a terminal answers once it has hung up.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                SessionEnd::Detached(HANG_UP_STATUS)
            }
            Err(error) => {
                self.context
                    .print_error(&format!("cannot write the output: {error}"));
                SessionEnd::Left(1)
            }
            Ok(()) => SessionEnd::Left(1),
        }
    }

    fn terminate(&self, progress: &mut StepProgress) {
        if !progress.is_terminating {
            progress.is_terminating = true;
            self.broadcast(&Command::Terminate, &[]);
        }
    }

    /// Acts on what a node has said, and returns what is to be printed of it.
    fn handle_link_event(
        &self,
        progress: &mut StepProgress,
        position: usize,
        link_event: LinkEvent,
    ) -> Option<PrintRequest> {
        let name = self.context.name;
        let node = &self.step.layout[position].node;
        let error =
            |text: String| Some(PrintRequest::Note(format!("{name}: error: {node}: {text}")));
        let (event, bytes) = match link_event {
            LinkEvent::Event(event, bytes) => (event, bytes),
            LinkEvent::Skipped => {
                return error("some output is missing here, as it came too fast".into());
            }
            LinkEvent::Outage if io::stderr().is_terminal() => {
                let advice = "the step keeps running, and labq will reconnect when it can. Press Ctrl-C to stop waiting";
                return Some(PrintRequest::Note(format!(
                    "{name}: {node} is out of reach; {advice}"
                )));
            }
            LinkEvent::Outage | LinkEvent::Replaced => return None,
            LinkEvent::Gone(why) => {
                let why = why
                    .unwrap_or_else(|| format!("{node} does not know how the step's tasks ended"));
                progress.ending.get_or_insert(StepEnding::Lost(why));
                self.terminate(progress);
                return None;
            }
        };
        progress.was_heard = true;
        match event {
            Event::Output { rank, stderr } => Some(PrintRequest::Output {
                rank,
                stderr,
                bytes,
            }),
            Event::Exited { rank, exit, why } => {
                self.first_exit.notify_one();
                if exit != Exit::Code(0) && self.relay.kill_on_bad_exit {
                    self.terminate(progress);
                }
                match (exit, why) {
                    (_, Some(why)) => error(format!("task {rank}: {why}")),
                    // A shell leaves with the status of whatever was typed last.
                    (Exit::Code(code), _) if code == 0 || self.step.has_terminal => None,
                    (Exit::Code(code), _) => {
                        error(format!("task {rank}: Exited with exit code {code}"))
                    }
                    (Exit::Signal(signal), _) => {
                        error(format!("task {rank}: Ended by {}", signals::name(signal)))
                    }
                }
            }
            Event::Barrier { round, pairs } => {
                let (arrived, all) = progress.barriers.entry(round).or_default();
                all.extend(pairs);
                *arrived += 1;
                if *arrived == self.links.len() {
                    self.broadcast(
                        &Command::Release {
                            round,
                            pairs: progress.barriers.remove(&round)?.1,
                        },
                        &[],
                    );
                }
                None
            }
            Event::Aborted { .. } if progress.is_terminating => None,
            Event::Aborted { rank, status } => {
                progress.abort_status = Some(status & 0xff).filter(|&status| status != 0);
                self.terminate(progress);
                error(format!(
                    "task {rank} has left MPI with status {status}; ending the others"
                ))
            }
            Event::Ended(outcome) => {
                if matches!(outcome.ending, Some(StepEnding::Lost(_))) {
                    self.terminate(progress);
                }
                progress.exits.extend(outcome.exit);
                progress.ending = progress.ending.take().or(outcome.ending);
                None
            }
        }
    }

    async fn relay_signals(&self) -> SessionEnd {
        let mut last_interrupt: Option<Instant> = None;
        loop {
            let caught = self.context.signals.next().await;
            let status = 128 + caught.number as u8;
            match caught.number {
                libc::SIGWINCH if self.is_raw => {
                    self.broadcast(&Command::Resize(terminal::window()), &[])
                }
                libc::SIGWINCH => {}
                _ if caught.is_job_wide => {}
                _ if !self.is_owner => return SessionEnd::Left(status),
                libc::SIGHUP if self.relay.ignores_hang_up => {}
                libc::SIGHUP => return SessionEnd::Detached(status),
                // Whatever ends this command, such as a shutdown of its box, must leave a kept shell alone.
                _ if self.step.is_kept => return SessionEnd::Detached(status),
                libc::SIGINT if self.links.iter().all(Link::is_unreachable) => {
                    return SessionEnd::Detached(status);
                }
                libc::SIGINT
                    if last_interrupt
                        .replace(Instant::now())
                        .is_some_and(|at| at.elapsed() < DOUBLE_INTERRUPT_WINDOW) =>
                {
                    self.broadcast(&Command::Signal(signals::KILL), &[]);
                }
                libc::SIGTERM => self.broadcast(&Command::Terminate, &[]),
                signal => self.broadcast(&Command::Signal(signal), &[]),
            }
        }
    }

    async fn relay_input(&self, input: Option<File>) -> SessionEnd {
        let Some(mut chunks) = input.map(input::read) else {
            return pending().await;
        };
        while let Some(chunk) = chunks.recv().await {
            if self.is_raw
                && chunk.contains(&CONTROL_C)
                && self.links.iter().all(Link::is_unreachable)
            {
                return SessionEnd::Detached(128 + libc::SIGINT as u8);
            }
            if self.is_raw && self.step.is_kept && chunk == [DETACH_KEY] {
                return SessionEnd::Detached(0);
            }
            self.broadcast(&Command::Input, &chunk);
            for link in &self.links {
                link.await_room().await;
            }
        }
        // In raw mode Ctrl-D is a key like any other, so this is a hang-up.
        if self.is_raw {
            return SessionEnd::Detached(HANG_UP_STATUS);
        }
        // A kept shell would exit at the end of its input.
        if !self.step.is_kept {
            self.broadcast(&Command::Input, &[]);
        }
        pending().await
    }

    async fn enforce_wait_limit(&self) -> SessionEnd {
        if let Some(seconds) = self.relay.wait {
            self.first_exit.notified().await;
            tokio::time::sleep(Duration::from_secs(seconds.into())).await;
            self.context.print_error(&format!(
                "the first task ended {seconds} s ago; ending the others, as --wait asks"
            ));
            self.broadcast(&Command::Terminate, &[]);
        }
        pending().await
    }
}
