//! Calls that wait for something to happen. They are woken by commits, and poll nothing.

use super::event_loop::EventLoop;
use crate::model::{Code, Refusal};
use std::time::Duration;
use tokio::time::Instant;

const LONGEST_WAIT_SECONDS: f64 = 300.0;
/// A busy head commits all the time, and each waiter need not look after every commit.
const RECHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Asks `probe` after each change, until it has an answer.
pub async fn until<T, F: Future<Output = Result<Option<T>, Refusal>>>(
    event_loop: &EventLoop,
    probe: impl Fn() -> F,
) -> Result<T, Refusal> {
    let mut revision = event_loop.revision();
    loop {
        let not_before = Instant::now() + RECHECK_INTERVAL;
        if let Some(answer) = probe().await? {
            return Ok(answer);
        }
        revision
            .changed()
            .await
            .map_err(|_| Code::Unavailable.because("the head is stopping; try again"))?;
        tokio::time::sleep_until(not_before).await;
    }
}

/// Waits as long as a call's `wait` parameter says, and without one not at all.
pub async fn within<T>(
    seconds: Option<f64>,
    answer: impl Future<Output = Result<T, Refusal>>,
) -> Result<Option<T>, Refusal> {
    let Some(seconds) = seconds else {
        return Ok(None);
    };
    if !(0.0..=LONGEST_WAIT_SECONDS).contains(&seconds) {
        return Err(Refusal::invalid(format!(
            "wait: give 0 to {LONGEST_WAIT_SECONDS} seconds, and call again for more"
        )));
    }
    tokio::time::timeout(Duration::from_secs_f64(seconds), answer)
        .await
        .ok()
        .transpose()
}
