//! Moments in time, and arithmetic on them that never overflows.

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use std::{fmt, str::FromStr};

/// A moment on the head's clock, in milliseconds since 1970. RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const MAX: Time = Time(i64::MAX);

    pub fn plus_millis(self, millis: u64) -> Time {
        Time(self.0.saturating_add_unsigned(millis))
    }

    pub fn plus_seconds(self, seconds: u64) -> Time {
        self.plus_millis(seconds.saturating_mul(1000))
    }

    /// When something that began at this time ended. A report can be late, so the node's own measurement counts.
    pub fn after_elapsed(self, elapsed_ms: Option<u64>, now: Time) -> Time {
        elapsed_ms.map_or(now, |millis| self.plus_millis(millis).min(now))
    }

    pub fn minus_seconds(self, seconds: u64) -> Time {
        Time(self.0.saturating_sub_unsigned(seconds.saturating_mul(1000)))
    }

    /// Zero if `earlier` is in fact later, as after the clock was set back.
    pub fn millis_since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0).max(0).unsigned_abs()
    }

    pub fn seconds_since(self, earlier: Time) -> u64 {
        self.millis_since(earlier) / 1000
    }

    pub fn epoch_seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub fn in_zone(self, zone: &TimeZone) -> ZonedDateTime {
        self.timestamp().to_zoned_datetime(zone.clone())
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Time, String> {
        let timestamp: Timestamp = text
            .parse()
            .map_err(|_| format!("{text:?} is not a time; write it like 2030-01-31T14:00:00Z"))?;
        Ok(timestamp.into())
    }
}

serialize_as_text!(Time);
