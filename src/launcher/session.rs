//! Standing in for a step's ranks: their input, output and signals pass through this command.

use super::{
    Context,
    input::{self, Source},
    link::{Link, News},
    printer::{self, Destination, Outlets, Print},
    streams::{self, Files},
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
const INSISTENCE: Duration = Duration::from_secs(1);
const CONTROL_C: u8 = 3;
const HUNG_UP: u8 = 128 + libc::SIGHUP as u8;

#[derive(Clone, Default)]
pub struct Manner {
    pub label: bool,
    pub unbuffered: bool,
    pub kill_on_bad_exit: bool,
    /// Seconds that the other ranks get once the first has ended.
    pub wait: Option<u32>,
    pub source: Source,
    /// For standard output, then standard error.
    pub destinations: [Destination; 2],
}

pub enum End {
    Ended {
        exit: Option<Exit>,
        ending: Option<StepEnding>,
        /// False if no node said anything of it.
        was_heard: bool,
    },
    /// The step still needs a client. With the command's exit status.
    Detached(u8),
    /// It does not.
    Left(u8),
    Replaced,
}

struct Session<'a> {
    context: &'a Context,
    step: &'a StepDetail,
    manner: &'a Manner,
    links: Vec<Link<'a>>,
    is_owner: bool,
    is_raw: bool,
    first_exit: Notify,
}

/// Returns when the step has ended and all its output is written, or the command is to go.
pub async fn attend(
    context: &Context,
    step: &StepDetail,
    role: Role,
    manner: &Manner,
    files: &Files<'_>,
) -> Result<End, Refusal> {
    let input = streams::input(step, manner, files)?;
    let outlets = streams::outlets(step, manner, files)?;
    let raw_mode = (step.has_terminal && role != Role::Watch)
        .then(RawMode::enter)
        .flatten();
    let session = Session {
        context,
        step,
        manner,
        links: (0..step.layout.len())
            .map(|position| Link::new(step, position, role))
            .collect(),
        is_owner: role != Role::Watch,
        is_raw: raw_mode.is_some(),
        first_exit: Notify::new(),
    };
    if session.is_raw {
        session.tell_all(&Command::Resize(terminal::window()), &[]);
    }
    Ok(tokio::select! {
        end = session.relay(outlets) => end,
        end = session.pass_signals() => end,
        end = session.pass_input(input) => end,
        end = session.limit_stragglers() => end,
    })
}

/// What the nodes have said so far.
#[derive(Default)]
struct RankCounts {
    exits: Vec<Exit>,
    ending: Option<StepEnding>,
    abort_status: Option<i32>,
    /// For each of MPI's barriers, how many nodes have reached it and what they brought.
    barriers: BTreeMap<u64, (usize, Pairs)>,
    is_terminating: bool,
    was_heard: bool,
}

impl Session<'_> {
    fn tell_all(&self, command: &Command, bytes: &[u8]) {
        for link in self.links.iter().filter(|_| self.is_owner) {
            link.send(command.clone(), bytes);
        }
    }

    async fn relay(&self, outlets: Outlets) -> End {
        let (sender, mut inbox) = mpsc::channel(4);
        let (printer, mut printed) = printer::start(outlets, self.is_raw);
        let client = self.context.client.with_patience(Patience::None);
        let links = futures_util::future::join_all(
            self.links
                .iter()
                .map(|link| link.run(&client, sender.clone())),
        );
        drop(sender);
        let consume = async {
            let mut counts = RankCounts::default();
            let mut failure = None;
            while let Some((position, news)) = inbox.recv().await {
                if matches!(news, News::Replaced) {
                    return End::Replaced;
                }
                if let Some(print) = self
                    .digest(&mut counts, position, news)
                    .filter(|_| failure.is_none())
                    && printer.send(print).await.is_err()
                {
                    match self.give_up_on_output((&mut printed).await.unwrap_or(Ok(()))) {
                        End::Left(status) if self.is_owner => failure = Some(status),
                        end => return end,
                    }
                    self.terminate(&mut counts);
                }
            }
            drop(printer);
            let exit = counts
                .abort_status
                .map(Exit::Code)
                .or(Exit::worst(counts.exits));
            match failure {
                Some(status) => End::Left(status),
                None => match printed.await.unwrap_or(Ok(())) {
                    Ok(()) => End::Ended {
                        exit,
                        ending: counts.ending,
                        was_heard: counts.was_heard,
                    },
                    failed => self.give_up_on_output(failed),
                },
            }
        };
        tokio::pin!(consume);
        tokio::select! {
            end = &mut consume => end,
            _ = links => consume.await,
        }
    }

    fn give_up_on_output(&self, written: io::Result<()>) -> End {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                End::Left(128 + libc::SIGPIPE as u8)
            }
            // What a terminal answers once it has hung up.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => End::Detached(HUNG_UP),
            Err(error) => {
                self.context
                    .complain(&format!("cannot write the output: {error}"));
                End::Left(1)
            }
            Ok(()) => End::Left(1),
        }
    }

    fn terminate(&self, counts: &mut RankCounts) {
        if !std::mem::replace(&mut counts.is_terminating, true) {
            self.tell_all(&Command::Terminate, &[]);
        }
    }

    /// Acts on what a node has said, and returns what is to be printed of it.
    fn digest(&self, counts: &mut RankCounts, position: usize, news: News) -> Option<Print> {
        let name = self.context.name;
        let node = &self.step.layout[position].node;
        let error = |text: String| Some(Print::Note(format!("{name}: error: {node}: {text}")));
        let (event, bytes) = match news {
            News::Event(event, bytes) => (event, bytes),
            News::Skipped => {
                return error("some output is missing here, as it came too fast".into());
            }
            News::Outage if io::stderr().is_terminal() => {
                let mend =
                    "the step runs on, and is joined again when that is possible. Ctrl-C leaves it";
                return Some(Print::Note(format!(
                    "{name}: {node} is out of reach; {mend}"
                )));
            }
            News::Outage | News::Replaced => return None,
            News::Gone(why) => {
                let why =
                    why.unwrap_or_else(|| format!("{node} has no word of how its tasks ended"));
                counts.ending.get_or_insert(StepEnding::Lost(why));
                self.terminate(counts);
                return None;
            }
        };
        counts.was_heard = true;
        match event {
            Event::Output { rank, stderr } => Some(Print::Output {
                rank,
                stderr,
                bytes,
            }),
            Event::Exited { rank, exit, why } => {
                self.first_exit.notify_one();
                if exit != Exit::Code(0) && self.manner.kill_on_bad_exit {
                    self.terminate(counts);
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
                let (arrived, all) = counts.barriers.entry(round).or_default();
                all.extend(pairs);
                *arrived += 1;
                if *arrived == self.links.len() {
                    self.tell_all(
                        &Command::Release {
                            round,
                            pairs: counts.barriers.remove(&round)?.1,
                        },
                        &[],
                    );
                }
                None
            }
            Event::Aborted { .. } if counts.is_terminating => None,
            Event::Aborted { rank, status } => {
                counts.abort_status = Some(status & 0xff).filter(|&status| status != 0);
                self.terminate(counts);
                error(format!(
                    "task {rank} has left MPI with status {status}; ending the others"
                ))
            }
            Event::Ended(outcome) => {
                if matches!(outcome.ending, Some(StepEnding::Lost(_))) {
                    self.terminate(counts);
                }
                counts.exits.extend(outcome.exit);
                counts.ending = counts.ending.take().or(outcome.ending);
                None
            }
        }
    }

    async fn pass_signals(&self) -> End {
        let mut last_interrupt: Option<Instant> = None;
        loop {
            let caught = self.context.signals.next().await;
            let status = 128 + caught.number as u8;
            match caught.number {
                libc::SIGWINCH if self.is_raw => {
                    self.tell_all(&Command::Resize(terminal::window()), &[])
                }
                libc::SIGWINCH => {}
                _ if caught.is_job_wide => {}
                _ if !self.is_owner => return End::Left(status),
                libc::SIGHUP => return End::Detached(status),
                libc::SIGINT if self.links.iter().all(Link::is_out) => {
                    return End::Detached(status);
                }
                libc::SIGINT
                    if last_interrupt
                        .replace(Instant::now())
                        .is_some_and(|at| at.elapsed() < INSISTENCE) =>
                {
                    self.tell_all(&Command::Signal(signals::KILL), &[]);
                }
                libc::SIGTERM => self.tell_all(&Command::Terminate, &[]),
                signal => self.tell_all(&Command::Signal(signal), &[]),
            }
        }
    }

    async fn pass_input(&self, input: Option<File>) -> End {
        let Some(mut chunks) = input.map(input::read) else {
            return pending().await;
        };
        while let Some(chunk) = chunks.recv().await {
            if self.is_raw && chunk.contains(&CONTROL_C) && self.links.iter().all(Link::is_out) {
                return End::Detached(128 + libc::SIGINT as u8);
            }
            self.tell_all(&Command::Input, &chunk);
            for link in &self.links {
                link.await_room().await;
            }
        }
        // In raw mode Ctrl-D is a key like any other, so this is a hang-up.
        if self.is_raw {
            return End::Detached(HUNG_UP);
        }
        self.tell_all(&Command::Input, &[]);
        pending().await
    }

    async fn limit_stragglers(&self) -> End {
        if let Some(seconds) = self.manner.wait {
            self.first_exit.notified().await;
            tokio::time::sleep(Duration::from_secs(seconds.into())).await;
            self.context.complain(&format!(
                "the first task ended {seconds} s ago; ending the others, as --wait asks"
            ));
            self.tell_all(&Command::Terminate, &[]);
        }
        pending().await
    }
}
