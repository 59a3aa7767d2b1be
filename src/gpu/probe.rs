//! The helper process that asks the driver about the cards. It is a process of its own because a sick card can hang or
//! crash whoever asks, and because only a fresh process finds out what a job would get from the driver.
//!
//! Its first line is the [`DriverError`], or `null`. After that it answers each line of input with a [`CardSample`] of
//! every card, in bounded time even if some of them hang.

use super::{
    sample::{CardSample, DriverError},
    vendor::{Card, Driver},
    vendors,
};
use crate::{
    model::{FaultKind, Gpu, GpuFault},
    sys::{
        helper,
        process_info::{self, Owners},
    },
};
use std::{
    io,
    sync::{
        Arc,
        mpsc::{Receiver, Sender, channel},
    },
    thread,
    time::{Duration, Instant},
};

pub const COMMAND: &str = "__probe-gpus";
/// The driver takes seconds to wake each card that nobody has open.
pub(super) const FIRST_SAMPLE_TIMEOUT: Duration = Duration::from_secs(40);
pub(super) const SAMPLE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(vendor_tag: Option<&str>) -> io::Result<()> {
    let vendor = vendors::by_tag(vendor_tag).ok_or(io::ErrorKind::InvalidInput)?;
    let driver: Arc<dyn Driver> = match (vendor.open_driver)() {
        Ok(driver) => driver.into(),
        Err(error) => return helper::answer(&Some(error)),
    };
    let mut threads: Vec<CardThread> = (0..driver.card_count())
        .map(|index| CardThread::start(driver.clone(), index))
        .collect();
    sample_all(&mut threads, FIRST_SAMPLE_TIMEOUT);
    helper::answer(&None::<DriverError>)?;
    for request in io::stdin().lines() {
        request?;
        helper::answer(&sample_all(&mut threads, SAMPLE_TIMEOUT))?;
    }
    Ok(())
}

fn sample_all(threads: &mut [CardThread], timeout: Duration) -> Vec<CardSample> {
    let deadline = Instant::now() + timeout;
    for thread in threads.iter_mut() {
        thread.request(deadline);
    }
    threads.iter_mut().map(CardThread::receive).collect()
}

/// A thread for one card, so that one which hangs leaves the others in service.
struct CardThread {
    requests: Sender<()>,
    samples: Receiver<CardSample>,
    /// Of the request that has not been answered yet.
    deadline: Option<Instant>,
    last_seen: Gpu,
}

impl CardThread {
    fn start(driver: Arc<dyn Driver>, index: u32) -> CardThread {
        let (requests, requested) = channel();
        let (answers, samples) = channel();
        let unidentified = move || Gpu {
            index,
            ..Gpu::default()
        };
        thread::spawn(move || {
            let mut card = None;
            let mut owners = Owners::default();
            for () in requested {
                let mut sample = CardSample {
                    gpu: unidentified(),
                    ..CardSample::default()
                };
                sample.gpu.fault = open_and_sample(&*driver, &mut card, &mut sample).err();
                for process in &mut sample.processes {
                    process.ancestors = process_info::ancestors(process.pid);
                    process.user = owners.of(process.pid);
                    process.program = process_info::program(process.pid);
                }
                _ = answers.send(sample);
            }
        });
        CardThread {
            requests,
            samples,
            deadline: None,
            last_seen: unidentified(),
        }
    }

    /// A card that still owes an answer is not asked again, and gets no more time.
    fn request(&mut self, deadline: Instant) {
        if self.deadline.is_none() {
            self.deadline = Some(deadline);
            _ = self.requests.send(());
        }
    }

    fn receive(&mut self) -> CardSample {
        let now = Instant::now();
        let time_left = self.deadline.unwrap_or(now).saturating_duration_since(now);
        if let Ok(sample) = self.samples.recv_timeout(time_left) {
            self.deadline = None;
            self.last_seen = sample.gpu.clone();
            return sample;
        }
        let mut gpu = self.last_seen.clone();
        gpu.fault = Some(GpuFault {
            kind: FaultKind::Unreachable,
            text: "does not answer".into(),
        });
        CardSample {
            gpu,
            ..CardSample::default()
        }
    }
}

/// A card that could not be opened is tried again at the next sample.
fn open_and_sample(
    driver: &dyn Driver,
    card: &mut Option<Box<dyn Card>>,
    sample: &mut CardSample,
) -> Result<(), GpuFault> {
    let card = match card {
        Some(card) => card,
        None => card.insert(driver.open_card(sample.gpu.index)?),
    };
    card.sample(sample)
}
