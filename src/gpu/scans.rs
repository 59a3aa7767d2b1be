//! Keeping a probe process running, and replacing it with a fresh one now and then. Scans keep coming whatever the
//! driver does, and no error code of a card is lost between one probe and the next.

use super::{
    probe::{self, FIRST_SAMPLE_TIMEOUT, SAMPLE_TIMEOUT},
    sample::{CardSample, DriverError, Scan},
    vendor::Vendor,
    vendors,
};
use crate::sys::helper::{self, Helper};
use std::{io, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::{Notify, Semaphore, mpsc, oneshot},
    time::Instant,
};

const INTERVALS_PER_FRESH_PROBE: u32 = 15;
/// A probe that is stuck in the kernel cannot be killed, and they must not pile up.
const MAX_PROBES: usize = 4;

struct Probe {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _kills_when_dropped: oneshot::Sender<()>,
}

fn driver_error(error: io::Error) -> DriverError {
    DriverError::Other(match error.kind() {
        io::ErrorKind::TimedOut => "it hangs".into(),
        io::ErrorKind::UnexpectedEof => "it crashes the process that asks it".into(),
        _ => error.to_string(),
    })
}

impl Probe {
    async fn start(vendor: &Vendor, slots: Arc<Semaphore>) -> Result<Probe, DriverError> {
        let Ok(slot) = slots.try_acquire_owned() else {
            return Err(driver_error(io::ErrorKind::TimedOut.into()));
        };
        let mut helper = Helper::new(probe::COMMAND);
        if let Some(tag) = vendors::tag(vendor) {
            helper = helper.arg(tag);
        }
        let running = helper.start().map_err(driver_error)?;
        let mut process = running.process;
        let (kills_when_dropped, dropped) = oneshot::channel();
        tokio::spawn(async move {
            _ = dropped.await;
            _ = process.kill().await;
            drop(slot);
        });
        let mut probe = Probe {
            input: running.input,
            output: running.output,
            _kills_when_dropped: kills_when_dropped,
        };
        let first_line = helper::read_answer(&mut probe.output, Some(FIRST_SAMPLE_TIMEOUT * 2));
        match first_line.await.map_err(driver_error)? {
            Some(error) => Err(error),
            None => Ok(probe),
        }
    }

    async fn sample(&mut self) -> io::Result<Vec<CardSample>> {
        self.input.write_all(b"\n").await?;
        helper::read_answer(&mut self.output, Some(SAMPLE_TIMEOUT * 2)).await
    }
}

/// Sends a scan at each interval, and at once when `scan_now` is notified.
pub async fn run(
    vendor: &'static Vendor,
    interval: Duration,
    scan_now: Arc<Notify>,
    scans: mpsc::Sender<Scan>,
) {
    let slots = Arc::new(Semaphore::new(MAX_PROBES));
    let mut current = None;
    let mut last_error = None;
    match Probe::start(vendor, slots.clone()).await {
        Ok(probe) => current = Some(probe),
        Err(error) => last_error = Some(error),
    }
    let start_later = || {
        let slots = slots.clone();
        tokio::spawn(async move {
            tokio::time::sleep(interval * INTERVALS_PER_FRESH_PROBE).await;
            Probe::start(vendor, slots).await
        })
    };
    let mut starting = start_later();
    let mut fresh = None;
    loop {
        let began = Instant::now();
        let mut samples = None;
        if let Some(probe) = &mut current {
            match probe.sample().await {
                Ok(sampled) => samples = Some(sampled),
                Err(error) => {
                    current = None;
                    last_error = Some(driver_error(error));
                }
            }
        }
        let scan = Scan {
            began,
            driver_error: last_error.clone(),
            samples,
        };
        if scans.send(scan).await.is_err() {
            starting.abort();
            return;
        }
        // The old probe gave its last samples after the fresh one began to listen, so no error falls between them.
        if let Some(probe) = fresh.take() {
            current = Some(probe);
            last_error = None;
        }
        tokio::select! {
            () = tokio::time::sleep(interval) => {}
            () = scan_now.notified() => {}
            Ok(started) = &mut starting => {
                starting = start_later();
                match started {
                    Ok(probe) => fresh = Some(probe),
                    Err(error) => last_error = Some(error),
                }
            }
        }
    }
}
