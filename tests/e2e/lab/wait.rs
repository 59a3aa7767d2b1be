//! Polling for a condition. Every wait has a deadline, so a broken test fails and does not hang.

use std::time::{Duration, Instant};

/// Only a failing test waits this long. It allows for the emulated CPU of the VM.
pub const TIMEOUT: Duration = Duration::from_secs(120);
const MIN_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_millis(200);

/// Calls `probe` until it returns a value. `what` completes "timed out waiting until ...".
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(TIMEOUT, probe) {
        Some(value) => value,
        None => panic!("timed out waiting until {what}"),
    }
}

/// Waits until `condition` is true. `what` completes "timed out waiting until ...".
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Calls `probe`, less and less often, until it returns a value or the timeout has passed.
pub fn poll<T>(timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let value = probe();
        if value.is_some() || began.elapsed() > timeout {
            return value;
        }
        std::thread::sleep((began.elapsed() / 4).clamp(MIN_PAUSE, MAX_PAUSE));
    }
}
