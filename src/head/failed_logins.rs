//! Counts the wrong credentials that come from each origin.
//!
//! A right one always works: secrets are too long to guess, and all who share an address could be locked out.

use crate::model::{Code, Refusal, limits};
use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_secs(60);
/// Further origins are counted as one.
const MAX_ORIGINS: usize = 1024;

#[derive(Default)]
pub struct FailedLogins(Mutex<Option<(Instant, HashMap<String, u32>)>>);

impl FailedLogins {
    /// Fails once the origin is over the limit.
    pub fn count(&self, origin: &str) -> Result<(), Refusal> {
        let mut period = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        period.take_if(|(began, _)| began.elapsed() > PERIOD);
        let (_, counts) = period.get_or_insert_with(|| (Instant::now(), HashMap::new()));
        let origin = if counts.len() < MAX_ORIGINS || counts.contains_key(origin) {
            origin
        } else {
            "many origins"
        };
        let count = counts.entry(origin.to_string()).or_default();
        let most = limits::FAILED_LOGINS_A_MINUTE;
        *count = count.saturating_add(1);
        if *count <= most {
            return Ok(());
        }
        let what = format!("over {most} wrong tokens have come from {origin} within a minute");
        if *count == most + 1 {
            tracing::warn!("{what}");
        }
        Err(Code::TooMany.because(format!(
            "{what}, and this is another; get a new one with `labq token create`"
        )))
    }
}
