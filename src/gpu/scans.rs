//! Keeping a probe process running, and replacing it with a fresh one now and then. Scans keep coming whatever the
//! driver does, and no error code of a card is lost between one probe and the next.

use super::{
    probe::{self, FIRST_SAMPLE_TIMEOUT, SAMPLE_TIMEOUT},
    sample::{CardSample, DriverError},
    scan::{Scan, ScanTimes},
    vendor::Vendor,
    vendors::Hardware,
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
        let helper = Helper::new(probe::COMMAND).arg(vendor.name);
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

/// What the worker can ask for ahead of its time.
#[derive(Default)]
pub struct Requests {
    pub scan: Notify,
    pub fresh_probe: Notify,
}

/// One try of the driver by a fresh process.
struct Start {
    began: Instant,
    hardware: Hardware,
    probe: Result<Probe, DriverError>,
}

async fn start(fallback: &'static Vendor, slots: Arc<Semaphore>) -> Start {
    let began = Instant::now();
    let hardware = Hardware::find(fallback);
    let probe = Probe::start(hardware.vendor, slots).await;
    Start {
        began,
        hardware,
        probe,
    }
}

/// Sends a scan at each interval, and at once on request. `vendor` is assumed until a card of another is found.
pub(super) async fn run(
    vendor: &'static Vendor,
    interval: Duration,
    requests: Arc<Requests>,
    scans: mpsc::Sender<Scan>,
) {
    let slots = Arc::new(Semaphore::new(MAX_PROBES));
    let start_later = |vendor| {
        let slots = slots.clone();
        let requests = requests.clone();
        tokio::spawn(async move {
            let pause = interval * INTERVALS_PER_FRESH_PROBE;
            _ = tokio::time::timeout(pause, requests.fresh_probe.notified()).await;
            start(vendor, slots).await
        })
    };
    let first = start(vendor, slots.clone()).await;
    let mut driver_tried_at = first.began;
    let mut hardware = first.hardware;
    let mut last_error = first.probe.as_ref().err().cloned();
    let mut current = first.probe.ok();
    let mut starting = start_later(hardware.vendor);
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
            times: ScanTimes {
                began,
                driver_tried_at,
            },
            hardware: hardware.clone(),
            driver_error: last_error.clone(),
            samples,
        };
        if scans.send(scan).await.is_err() {
            starting.abort();
            return;
        }
        // The old probe gave its last samples after the fresh one began to listen, so no error falls between them.
        if let Some((probe, found, began)) = fresh.take() {
            current = Some(probe);
            hardware = found;
            driver_tried_at = began;
            last_error = None;
            continue;
        }
        tokio::select! {
            () = tokio::time::sleep(interval) => {}
            () = requests.scan.notified() => {}
            Ok(started) = &mut starting => {
                starting = start_later(started.hardware.vendor);
                match started.probe {
                    Ok(probe) => fresh = Some((probe, started.hardware, started.began)),
                    Err(error) => {
                        hardware = started.hardware;
                        driver_tried_at = started.began;
                        last_error = Some(error);
                    }
                }
            }
        }
    }
}
