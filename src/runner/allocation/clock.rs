//! A job's time limit, and the warning that comes before it. Only this node's monotonic clock counts.

use crate::model::Warning;
use std::time::{Duration, Instant};

pub struct JobClock {
    began: Instant,
    /// In seconds.
    limit: Option<u64>,
    warning: Option<Warning>,
    has_warned: bool,
}

impl JobClock {
    pub fn start(limit: Option<u64>, warning: Option<Warning>) -> JobClock {
        JobClock {
            began: Instant::now(),
            limit,
            warning,
            has_warned: false,
        }
    }

    pub fn restart(&mut self) {
        self.began = Instant::now();
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// After an extension, the warning is due once more.
    pub fn set_limit(&mut self, limit: Option<u64>) {
        self.limit = limit;
        self.has_warned &= is_due(self.warning_time());
    }

    pub fn limit_at(&self) -> Option<Instant> {
        self.began.checked_add(Duration::from_secs(self.limit?))
    }

    /// `None` once the warning has been given.
    pub fn warn_at(&self) -> Option<Instant> {
        if self.has_warned {
            None
        } else {
            self.warning_time()
        }
    }

    pub fn take_due_warning(&mut self) -> Option<Warning> {
        if !is_due(self.warn_at()) {
            return None;
        }
        self.has_warned = true;
        self.warning
    }

    /// A warning that would be due at the very start comes half-way instead, when the job has its handler in place.
    fn warning_time(&self) -> Option<Instant> {
        let limit = self.limit?;
        let before = self.warning?.seconds_before;
        self.began.checked_add(if before < limit {
            Duration::from_secs(limit - before)
        } else {
            Duration::from_secs(limit) / 2
        })
    }
}

pub fn is_due(at: Option<Instant>) -> bool {
    at.is_some_and(|at| at <= Instant::now())
}
