//! Each call waits for a turn in its caller's lane before it uses what all share, so a flood delays only its sender.

use crate::{
    model::{Code, Refusal, limits},
    sys::connections::{CallerQueues, Connection},
};
use std::sync::{Arc, atomic::Ordering};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

tokio::task_local! {
    /// That of the connection which this task serves. Thus no route has to pass it on, or can forget to.
    pub static SEAT: Arc<Connection>;
}

/// Empty for the head's own work, which waits in no lane.
pub type Turn = Option<OwnedSemaphorePermit>;

fn queue(pick: fn(&CallerQueues) -> &Arc<Semaphore>) -> Option<Arc<Semaphore>> {
    SEAT.try_with(|seat| pick(&seat.queues()).clone()).ok()
}

pub async fn to_read() -> Turn {
    queue(|queues| &queues.reads)?.acquire_owned().await.ok()
}

pub async fn at_the_loop() -> Turn {
    queue(|queues| &queues.events)?.acquire_owned().await.ok()
}

pub async fn to_hold(bytes: u32) -> Turn {
    queue(|queues| &queues.body_bytes)?
        .acquire_many_owned(bytes)
        .await
        .ok()
}

/// Counts an upload against its sender for as long as it is arriving.
pub struct Arriving {
    queues: Arc<CallerQueues>,
    bytes: u64,
}

impl Arriving {
    pub fn new() -> Arriving {
        Arriving {
            queues: SEAT.try_with(|seat| seat.queues()).unwrap_or_default(),
            bytes: 0,
        }
    }

    /// Returns how much all of the sender's uploads have brought so far.
    pub fn add(&mut self, bytes: usize) -> u64 {
        self.bytes += bytes as u64;
        self.queues
            .arriving_bytes
            .fetch_add(bytes as u64, Ordering::Relaxed)
            + bytes as u64
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        self.queues
            .arriving_bytes
            .fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A log can stay open for days, so nobody is made to wait for one.
pub fn to_open_a_log() -> Result<Turn, Refusal> {
    queue(|queues| &queues.logs)
        .map(Semaphore::try_acquire_owned)
        .transpose()
        .map_err(|_| {
            let most = limits::OPEN_LOGS;
            Code::TooMany.because(format!(
                "you are reading or following {most} logs, which is the most; close some"
            ))
        })
}

/// Keeps work whose length the caller decides off the threads that serve everyone.
pub async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = to_read().await;
    let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    done.map_err(|error| Code::Unavailable.because(error.to_string()))?
}
