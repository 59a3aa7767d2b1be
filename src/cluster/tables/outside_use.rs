//! The periods of GPU use outside any job that have not been charged yet. No moment of a GPU is charged twice.

use crate::model::{Charge, Gpu, Measure, OUTSIDE, Sums, Time};
use imbl::OrdMap;
use std::collections::BTreeSet;

/// A period is charged once it is this long, so that a crash of the head loses little of it.
const MAX_PERIOD_SECONDS: u64 = 600;

/// By node and GPU.
#[derive(Clone, Default)]
pub struct OutsideUse(OrdMap<(String, u32), UsePeriod>);

#[derive(Clone)]
struct UsePeriod {
    since: Time,
    seen_at: Time,
    users: BTreeSet<String>,
    gpu_type: String,
}

impl OutsideUse {
    /// Notes who is on the GPU now. Returns the charges of the period that this ends, if it ends one.
    pub fn observe(
        &mut self,
        node: &str,
        gpu: &Gpu,
        users: BTreeSet<String>,
        now: Time,
    ) -> Vec<Charge> {
        let key = (node.to_string(), gpu.index);
        let mut charges = Vec::new();
        if let Some(mut period) = self.0.remove(&key) {
            // Of a long silence nothing is known.
            if now.seconds_since(period.seen_at) < MAX_PERIOD_SECONDS {
                period.seen_at = now;
            }
            if period.users == users && now.seconds_since(period.since) < MAX_PERIOD_SECONDS {
                self.0.insert(key, period);
                return charges;
            }
            charges = period.charges(node, gpu.index);
        }
        if !users.is_empty() {
            self.0.insert(
                key,
                UsePeriod {
                    since: now,
                    seen_at: now,
                    users,
                    gpu_type: gpu.kind.clone(),
                },
            );
        }
        charges
    }

    pub fn open_charges(&self) -> impl Iterator<Item = Charge> {
        self.0
            .iter()
            .flat_map(|((node, index), period)| period.charges(node, *index))
    }
}

impl UsePeriod {
    /// Those who are on a GPU together share its time.
    fn charges(&self, node: &str, index: u32) -> Vec<Charge> {
        let micros = self.seen_at.millis_since(self.since) * 1000 / self.users.len().max(1) as u64;
        if micros == 0 {
            return Vec::new();
        }
        let charge = |user: &String| Charge {
            source: format!("{OUTSIDE}/{node}/{index}/{user}"),
            keys: [user, "", "", node, &self.gpu_type].map(String::from),
            since: self.since,
            until: self.seen_at,
            sums: Sums::of([(Measure::GpuOutside, micros)]),
        };
        self.users.iter().map(charge).collect()
    }
}
