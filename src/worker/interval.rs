//! How often the worker scans its box. Its other periods are multiples of this one.

use std::time::Duration;

pub fn scan_interval() -> Duration {
    // Tests speed up or slow down a worker of a debug build with this. A release build does not have it.
    #[cfg(debug_assertions)]
    if let Ok(text) = std::env::var("LABQ_PROBE_INTERVAL_MS")
        && let Ok(millis) = text.parse::<u64>()
    {
        return Duration::from_millis(millis.clamp(10, 60_000));
    }
    Duration::from_secs(1)
}
