//! An attempt's use of one node over time, in a bounded size.

use super::is_default;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_POINTS: usize = 240;

/// Means, but for memory, of which it has the peak. It covers the time since the point before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Point {
    /// From the start, by the node's clock.
    pub until_ms: u64,
    /// How many cores were busy.
    pub cpus: Option<f32>,
    pub memory_mib: Option<u64>,
    /// In per cent, for each of the share's cards.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_utilization: Vec<Option<f32>>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Vec<Option<u64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Series {
    /// A point takes in later samples until it covers this long.
    pub step_ms: u64,
    pub points: Vec<Point>,
}

impl Point {
    /// Takes in the point that follows. This one began at `since_ms`.
    fn absorb(&mut self, since_ms: u64, next: &Point) {
        let own = self.until_ms.saturating_sub(since_ms);
        let other = next.until_ms.saturating_sub(self.until_ms);
        let weight = other as f32 / (own + other).max(1) as f32;
        let mean = |a: Option<f32>, b: Option<f32>| {
            a.zip(b).map(|(a, b)| a + (b - a) * weight).or(a).or(b)
        };
        self.cpus = mean(self.cpus, next.cpus);
        self.memory_mib = self.memory_mib.max(next.memory_mib);
        for (a, b) in self.gpu_utilization.iter_mut().zip(&next.gpu_utilization) {
            *a = mean(*a, *b);
        }
        for (a, b) in self.gpu_memory_mib.iter_mut().zip(&next.gpu_memory_mib) {
            *a = (*a).max(*b);
        }
        self.until_ms = next.until_ms;
    }
}

impl Series {
    pub fn add(&mut self, sample: Point) {
        self.append(sample);
        while self.points.len() > MAX_POINTS {
            let span = self.points.last().map_or(0, |last| last.until_ms);
            self.step_ms = (span * 2 / MAX_POINTS as u64).max(self.step_ms + 1);
            for point in std::mem::take(&mut self.points) {
                self.append(point);
            }
        }
    }

    fn append(&mut self, point: Point) {
        let since_ms = self
            .points
            .iter()
            .nth_back(1)
            .map_or(0, |before| before.until_ms);
        match self.points.last_mut() {
            Some(last) if last.until_ms.saturating_sub(since_ms) < self.step_ms => {
                last.absorb(since_ms, &point)
            }
            _ => self.points.push(point),
        }
    }
}
