//! Each call waits in its own caller's queue before it uses what all callers share, so a flood delays only its sender.

use crate::{
    model::{Code, Refusal, limits},
    sys::connections::{CallerQueues, Connection},
};
use std::{
    sync::{Arc, LazyLock, atomic::Ordering},
    thread::available_parallelism,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

tokio::task_local! {
    /// The one that this task serves. Thus no route has to pass it on, or can forget to.
    pub static CONNECTION: Arc<Connection>;
}

/// Forecasts take at most half of the cores, so that the loop always finds one.
static FORECASTS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)))
});

/// Empty for the head's own work, which waits in no queue.
pub type Permit = Option<OwnedSemaphorePermit>;

fn queue(pick: fn(&CallerQueues) -> &Arc<Semaphore>) -> Option<Arc<Semaphore>> {
    CONNECTION
        .try_with(|connection| pick(&connection.queues()).clone())
        .ok()
}

async fn wait_in(pick: fn(&CallerQueues) -> &Arc<Semaphore>, count: u32) -> Permit {
    queue(pick)?.acquire_many_owned(count).await.ok()
}

pub async fn to_read() -> Permit {
    wait_in(|queues| &queues.reads, 1).await
}

pub async fn to_use_the_loop() -> Permit {
    wait_in(|queues| &queues.events, 1).await
}

pub async fn to_hold_in_memory(bytes: u32) -> Permit {
    wait_in(|queues| &queues.body_bytes, bytes).await
}

/// A log can stay open for days, so nobody is made to wait for one.
pub fn to_open_a_log() -> Result<Permit, Refusal> {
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
    run_holding(to_read().await, work).await?
}

/// For work that plans or plays forward a copy of the cluster.
pub async fn forecast<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let own = wait_in(|queues| &queues.forecasts, 1).await;
    let shared = FORECASTS.acquire().await.ok();
    run_holding((own, shared), work).await
}

/// The permits are held until the work is done, even if the caller has gone.
pub async fn run_holding<T: Send + 'static>(
    permits: impl Send + 'static,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let (answer, answered) = oneshot::channel();
    // As a trait object, or the compiler would copy tokio's task code for each route.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || {
        let result = work();
        drop(permits);
        _ = answer.send(result);
    });
    tokio::task::spawn_blocking(task);
    answered
        .await
        .map_err(|_| Code::Unavailable.because("the head could not finish the call; see its log"))
}

/// Counts an upload against its sender for as long as it is arriving.
pub struct Arriving {
    queues: Arc<CallerQueues>,
    bytes: u64,
}

impl Arriving {
    pub fn begin() -> Arriving {
        Arriving {
            queues: CONNECTION
                .try_with(|connection| connection.queues())
                .unwrap_or_default(),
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
