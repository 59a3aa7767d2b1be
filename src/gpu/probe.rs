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
        docker::Containers,
        helper,
        process_info::{self, Owners},
    },
};
use std::{
    collections::BTreeMap,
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

pub fn run(vendor: &str) -> io::Result<()> {
    let vendor = vendors::by_name(vendor).ok_or(io::ErrorKind::InvalidInput)?;
    let driver: Arc<dyn Driver> = match (vendor.open_driver)() {
        Ok(driver) => driver.into(),
        Err(error) => return helper::answer(&Some(error)),
    };
    let mut threads: Vec<CardThread> = (0..driver.card_count())
        .map(|index| CardThread::start(driver.clone(), index))
        .collect();
    let first_samples = sample_all(&mut threads, FIRST_SAMPLE_TIMEOUT);
    let mut early_errors: BTreeMap<_, _> = first_samples
        .into_iter()
        .map(|sample| (sample.gpu.uuid, sample.error_codes))
        .collect();
    helper::answer(&None::<DriverError>)?;
    for request in io::stdin().lines() {
        request?;
        let mut samples = sample_all(&mut threads, SAMPLE_TIMEOUT);
        let of_all_cards = driver.fault_of_all_cards();
        for sample in &mut samples {
            sample.gpu.fault = sample.gpu.fault.take().or(of_all_cards.clone());
            let early = early_errors.remove(&sample.gpu.uuid);
            sample.error_codes.extend(early.unwrap_or_default());
        }
        helper::answer(&samples)?;
    }
    Ok(())
}

fn sample_all(threads: &mut [CardThread], timeout: Duration) -> Vec<CardSample> {
    let deadline = Instant::now() + timeout;
    for thread in threads.iter_mut() {
        thread.request(deadline);
    }
    threads.iter_mut().flat_map(CardThread::receive).collect()
}

/// A thread for one card, so that one which hangs leaves the others in service.
struct CardThread {
    requests: Sender<()>,
    samples: Receiver<Vec<CardSample>>,
    /// Of the request that has not been answered yet.
    deadline: Option<Instant>,
    last_seen: Vec<Gpu>,
}

impl CardThread {
    fn start(driver: Arc<dyn Driver>, index: u32) -> CardThread {
        let (requests, requested) = channel();
        let (answers, samples) = channel();
        thread::spawn(move || {
            let mut card = None;
            let mut owners = Owners::default();
            let mut containers = Containers::default();
            for () in requested {
                let mut samples = open_and_sample(&*driver, index, &mut card);
                for process in samples.iter_mut().flat_map(|sample| &mut sample.processes) {
                    process.ancestors = process_info::ancestors(process.pid);
                    process.user = owners.of(process.pid);
                    process.program = process_info::program(process.pid);
                    if let Some(container) = containers.of(process.pid, &mut owners) {
                        let owner = process.user.take().filter(|user| user != "root");
                        process.user = container.user.or(owner);
                        process.container = Some(container.name);
                        process.job = container.job;
                    }
                }
                _ = answers.send(samples);
            }
        });
        CardThread {
            requests,
            samples,
            deadline: None,
            last_seen: vec![unidentified(index)],
        }
    }

    /// A card that still owes an answer is not asked again, and gets no more time.
    fn request(&mut self, deadline: Instant) {
        if self.deadline.is_none() {
            self.deadline = Some(deadline);
            _ = self.requests.send(());
        }
    }

    fn receive(&mut self) -> Vec<CardSample> {
        let now = Instant::now();
        let time_left = self.deadline.unwrap_or(now).saturating_duration_since(now);
        if let Ok(samples) = self.samples.recv_timeout(time_left) {
            self.deadline = None;
            self.last_seen = samples.iter().map(|sample| sample.gpu.clone()).collect();
            return samples;
        }
        let fault = GpuFault::new(FaultKind::Unreachable, "does not answer");
        let silent = |gpu: &Gpu| faulty(gpu.clone(), fault.clone());
        self.last_seen.iter().map(silent).collect()
    }
}

fn unidentified(index: u32) -> Gpu {
    Gpu {
        index,
        ..Gpu::default()
    }
}

fn faulty(mut gpu: Gpu, fault: GpuFault) -> CardSample {
    gpu.fault = Some(fault);
    CardSample {
        gpu,
        ..CardSample::default()
    }
}

/// A card that could not be opened is tried again at the next sample.
fn open_and_sample(
    driver: &dyn Driver,
    index: u32,
    card: &mut Option<Box<dyn Card>>,
) -> Vec<CardSample> {
    if let Some(card) = card {
        return card.sample();
    }
    match driver.open_card(index) {
        Ok(opened) => card.insert(opened).sample(),
        Err(fault) => vec![faulty(unidentified(index), fault)],
    }
}
