//! Judges the use of the scratch disk: how much can still be promised, and which jobs must end.
//!
//! The disk is short when its free space no longer covers what `--tmp` has promised and the spool's reserve. Jobs are
//! stopped for that only if their own writing caused it, since other programs may fill the same disk.

use crate::model::{AttemptId, Ending};
use std::{cmp::Reverse, collections::BTreeMap};

const MAX_RESERVE_MIB: u64 = 1024;

/// One attempt's part of the disk, in MiB.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub booked: u64,
    pub in_tmpdir: u64,
    /// In its copy of a snapshot.
    pub in_copy: u64,
}

impl Use {
    fn still_owed(self) -> u64 {
        self.booked.saturating_sub(self.in_tmpdir)
    }

    fn unbooked(self) -> u64 {
        self.in_tmpdir.saturating_sub(self.booked) + self.in_copy
    }

    fn ending(self) -> Ending {
        Ending::OutOfScratch {
            limit_mib: self.booked,
            used_mib: self.in_tmpdir + self.in_copy,
        }
    }
}

pub type Uses = BTreeMap<AttemptId, Use>;

#[derive(Default)]
pub struct ScratchUse {
    reserve_mib: u64,
    uses: Uses,
    /// As they were when the disk last had enough room, or a job was last stopped.
    uses_before: Uses,
    /// Until they are gone.
    stopped: BTreeMap<AttemptId, Ending>,
}

impl ScratchUse {
    pub fn new(size_mib: u64, holds_spool: bool) -> ScratchUse {
        let reserve_mib = (size_mib / 50).clamp(1, MAX_RESERVE_MIB);
        ScratchUse {
            reserve_mib: if holds_spool { reserve_mib } else { 0 },
            ..ScratchUse::default()
        }
    }

    /// What must stay free. Even without promises, the next job needs room for its folders.
    pub fn needed_mib(&self) -> u64 {
        let owed: u64 = self.uses.values().map(|used| used.still_owed()).sum();
        (owed + self.reserve_mib).max(1)
    }

    /// The head takes whole bookings off this, so what has been used of them must not be missing as well.
    pub fn room_mib(&self, free_mib: u64) -> u64 {
        let uses = self.uses.values();
        let used_of_bookings: u64 = uses.map(|used| used.in_tmpdir.min(used.booked)).sum();
        (free_mib + used_of_bookings).saturating_sub(self.reserve_mib)
    }

    pub fn jobs_to_stop(&self) -> Vec<(AttemptId, Ending)> {
        self.stopped.clone().into_iter().collect()
    }

    /// Takes in a new count, which has every live attempt.
    pub fn update(&mut self, uses: Uses, free_mib: u64) {
        self.stopped.retain(|id, _| uses.contains_key(id));
        for (&id, used) in &uses {
            if used.booked > 0 && used.in_tmpdir > used.booked + used.booked / 2 {
                self.stopped.insert(id, used.ending());
            }
        }
        self.uses = uses;
        let coming_free = self.stopped.keys().map(|id| self.uses[id].in_tmpdir);
        let shortage = self
            .needed_mib()
            .saturating_sub(free_mib + coming_free.sum::<u64>());
        if shortage == 0 || self.stop_those_who_caused(shortage) {
            self.uses_before = self.uses.clone();
        }
    }

    /// Returns whether any job is stopped.
    fn stop_those_who_caused(&mut self, mut shortage: u64) -> bool {
        let least_growth = (self.reserve_mib / 16).max(1);
        let growth = |id: &AttemptId| {
            let before = self.uses_before.get(id).copied().unwrap_or_default();
            self.uses[id].unbooked().saturating_sub(before.unbooked())
        };
        let running = self.uses.keys().filter(|id| !self.stopped.contains_key(id));
        let mut growers: Vec<AttemptId> = running
            .filter(|id| growth(id) >= least_growth)
            .copied()
            .collect();
        if growers.iter().map(growth).sum::<u64>() * 2 < shortage {
            return false;
        }
        growers.sort_by_key(|id| Reverse(self.uses[id].unbooked()));
        for id in growers {
            if shortage > 0 {
                shortage = shortage.saturating_sub(self.uses[&id].unbooked());
                self.stopped.insert(id, self.uses[&id].ending());
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each count has the free space, and for each job from 1 on its booking and what it has in `$TMPDIR`.
    fn stopped_after(counts: &[(u64, &[(u64, u64)])]) -> Vec<String> {
        let mut judge = ScratchUse::new(100_000, true);
        for &(free_mib, jobs) in counts {
            let uses = (1..).zip(jobs).map(|(job, &(booked, in_tmpdir))| {
                let used = Use {
                    booked,
                    in_tmpdir,
                    in_copy: 0,
                };
                (format!("{job}.1").parse().unwrap(), used)
            });
            judge.update(uses.collect(), free_mib);
        }
        let stopped = judge.jobs_to_stop();
        stopped.iter().map(|(id, _)| id.task.to_string()).collect()
    }

    #[test]
    fn the_job_that_takes_promised_space_is_stopped_and_no_other() {
        let before = (12_000, &[(10_000, 0), (0, 50_000), (0, 100)][..]);
        let after = (10_500, &[(10_000, 0), (0, 51_300), (0, 300)][..]);
        assert!(stopped_after(&[before]).is_empty());
        assert_eq!(stopped_after(&[before, after, after]), ["2"]);
    }

    #[test]
    fn a_job_may_use_all_that_it_was_promised() {
        let counts = [(11_100, &[(10_000, 0)][..]), (1100, &[(10_000, 10_000)])];
        assert!(stopped_after(&counts).is_empty());
    }

    #[test]
    fn no_job_pays_for_what_another_program_wrote() {
        let counts = [(30_000, &[(0, 5000)][..]), (200, &[(0, 5100)])];
        assert!(stopped_after(&counts).is_empty());
    }

    #[test]
    fn a_slow_writer_is_stopped_long_before_the_reserve_is_gone() {
        let jobs: Vec<[(u64, u64); 1]> = (0..20).map(|step| [(0, 5000 + step * 10)]).collect();
        let counts: Vec<_> = jobs.iter().map(|job| (6100 - job[0].1, &job[..])).collect();
        assert_eq!(stopped_after(&counts), ["1"]);
    }

    #[test]
    fn as_many_are_stopped_as_it_takes() {
        let jobs = [(10_000, 0), (0, 4000), (0, 6000), (0, 5000)];
        assert_eq!(stopped_after(&[(1000, &jobs)]), ["3", "4"]);
    }
}
