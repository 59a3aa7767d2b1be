//! Keeping a probe running: it is asked at each interval, and replaced by a fresh one now and then.

use crate::runner::{
    self,
    gpu_probe::{DriverTrouble, PATIENCE, PATIENCE_AT_FIRST, Sighting},
};
use serde::de::DeserializeOwned;
use std::{io, process::Stdio, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{ChildStdin, ChildStdout},
    sync::{Notify, Semaphore, mpsc, oneshot},
    time::{Instant, timeout},
};

const INTERVALS_PER_FRESH_PROBE: u32 = 15;
/// A probe that is stuck in the kernel cannot be killed, and they must not pile up.
const MAX_PROBES: usize = 4;

pub struct Survey {
    pub began: Instant,
    /// What a fresh process is told by the driver.
    pub trouble: Option<DriverTrouble>,
    /// An older probe may go on seeing the cards despite that.
    pub sightings: Option<Vec<Sighting>>,
}

struct Probe {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    _kills_when_dropped: oneshot::Sender<()>,
}

fn failure(error: io::Error) -> DriverTrouble {
    DriverTrouble::Other(error.to_string())
}

impl Probe {
    async fn start(room: Arc<Semaphore>) -> Result<Probe, DriverTrouble> {
        let place = room
            .try_acquire_owned()
            .map_err(|_| DriverTrouble::Other("it hangs".into()))?;
        let mut command = runner::helper(runner::PROBE_GPUS);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(failure)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.ok_or_else(|| failure(io::ErrorKind::BrokenPipe.into()))?;
        let (_kills_when_dropped, dropped) = oneshot::channel();
        tokio::spawn(async move {
            _ = dropped.await;
            _ = child.kill().await;
            drop(place);
        });
        let mut probe = Probe {
            input,
            output: BufReader::new(output).lines(),
            _kills_when_dropped,
        };
        let trouble: Option<DriverTrouble> =
            probe.hear(PATIENCE_AT_FIRST * 2).await.map_err(failure)?;
        trouble.map_or(Ok(probe), Err)
    }

    async fn hear<T: DeserializeOwned>(&mut self, patience: Duration) -> io::Result<T> {
        let line = timeout(patience, self.output.next_line())
            .await
            .map_err(|_| io::Error::other("it hangs"))??;
        Ok(serde_json::from_str(&line.ok_or_else(|| {
            io::Error::other("it crashes the process that asks it")
        })?)?)
    }

    async fn ask(&mut self) -> io::Result<Vec<Sighting>> {
        self.input.write_all(b"\n").await?;
        self.hear(PATIENCE * 2).await
    }
}

/// Sends a survey at each interval and at each `hurry`, whatever the driver does.
pub async fn run(interval: Duration, hurry: Arc<Notify>, surveys: mpsc::Sender<Survey>) {
    let room = Arc::new(Semaphore::new(MAX_PROBES));
    let (mut current, mut trouble) = match Probe::start(room.clone()).await {
        Ok(probe) => (Some(probe), None),
        Err(trouble) => (None, Some(trouble)),
    };
    let successor = || {
        let room = room.clone();
        tokio::spawn(async move {
            tokio::time::sleep(interval * INTERVALS_PER_FRESH_PROBE).await;
            Probe::start(room).await
        })
    };
    let mut next = successor();
    let mut fresh = None;
    loop {
        let began = Instant::now();
        let answer = match &mut current {
            Some(probe) => Some(probe.ask().await),
            None => None,
        };
        let sightings = answer.and_then(|answer| {
            answer
                .map_err(|error| (current, trouble) = (None, Some(failure(error))))
                .ok()
        });
        if surveys
            .send(Survey {
                began,
                trouble: trouble.clone(),
                sightings,
            })
            .await
            .is_err()
        {
            return next.abort();
        }
        // The old probe had its last word after the fresh one began to listen, so no Xid falls between them.
        if let Some(probe) = fresh.take() {
            current = Some(probe);
            trouble = None;
        }
        tokio::select! {
            () = tokio::time::sleep(interval) => {}
            () = hurry.notified() => {}
            Ok(started) = &mut next => {
                next = successor();
                match started {
                    Ok(probe) => fresh = Some(probe),
                    Err(found) => trouble = Some(found),
                }
            }
        }
    }
}
