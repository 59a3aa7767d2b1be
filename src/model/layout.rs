//! How a step's ranks are numbered across its nodes, and which of its GPUs each rank sees.

use super::limits;
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    /// So many ranks to each node in turn.
    Plane(u32),
    /// In the order of a list of nodes.
    Arbitrary,
}

fn positive(text: &str) -> Option<u32> {
    let number = text.trim().parse().ok();
    number.filter(|number| (1..=limits::COUNT).contains(number))
}

impl FromStr for Distribution {
    type Err = String;

    fn from_str(text: &str) -> Result<Distribution, String> {
        let lower = text.trim().to_ascii_lowercase();
        match lower.as_str() {
            "block" | "*" | "" | "pack" | "nopack" => Ok(Distribution::Block),
            "cyclic" => Ok(Distribution::Cyclic),
            "arbitrary" | "hostfile" => Ok(Distribution::Arbitrary),
            _ => lower
                .strip_prefix("plane=")
                .and_then(positive)
                .map(Distribution::Plane)
                .ok_or_else(|| {
                    format!("{text:?} is not a layout; write block, cyclic, plane=N or arbitrary")
                }),
        }
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Distribution::Block => f.write_str("block"),
            Distribution::Cyclic => f.write_str("cyclic"),
            Distribution::Plane(size) => write!(f, "plane={size}"),
            Distribution::Arbitrary => f.write_str("arbitrary"),
        }
    }
}

serialize_as_text!(Distribution);

/// The value of `--gpu-bind`. GPUs are counted from 0 among those that the step has on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuBinding {
    text: String,
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Rule {
    All,
    /// So many ranks share each GPU.
    Single(u32),
    PerRank(u32),
    /// Bit masks, each with the number of ranks in a row that it is for. The list repeats.
    Masks(Vec<(u64, u32)>),
}

impl GpuBinding {
    /// Of `gpus`, those that the node's rank sees. `None` if it names one that the step lacks.
    pub fn of_rank(&self, local_rank: u32, gpus: &[u32]) -> Option<Vec<u32>> {
        let from = |first: usize, count: usize| {
            let in_turn = gpus.iter().copied().cycle().skip(first % gpus.len().max(1));
            in_turn.take(count.min(gpus.len())).collect()
        };
        Some(match &self.rule {
            Rule::All => gpus.to_vec(),
            Rule::Single(ranks) => from((local_rank / ranks) as usize, 1),
            Rule::PerRank(count) => from(local_rank as usize * *count as usize, *count as usize),
            Rule::Masks(masks) => {
                let mut place = local_rank % masks.iter().map(|(_, times)| times).sum::<u32>();
                let (mask, _) = masks.iter().find(|(_, times)| {
                    let is_here = place < *times;
                    place = place.saturating_sub(*times);
                    is_here
                })?;
                let seen = gpus
                    .iter()
                    .take(64)
                    .enumerate()
                    .filter(|(bit, _)| mask >> bit & 1 == 1);
                Some(Vec::from_iter(seen.map(|(_, &gpu)| gpu))).filter(|seen| !seen.is_empty())?
            }
        })
    }
}

fn masks(list: &str, read: fn(&str) -> Option<u64>) -> Option<Rule> {
    let item = |text: &str| {
        let (value, times) = text.split_once('*').unwrap_or((text, "1"));
        Some((read(value.trim())?, positive(times)?))
    };
    let items = list.split(',').take(1000).map(item);
    items.collect::<Option<_>>().map(Rule::Masks)
}

impl FromStr for GpuBinding {
    type Err = String;

    fn from_str(text: &str) -> Result<GpuBinding, String> {
        let hexadecimal = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let rule = match text.split_once([':', '=']).unwrap_or((text, "")) {
            // A job's CPUs are those closest to its cards already.
            ("none" | "closest", "") => Some(Rule::All),
            ("single", count) => positive(count).map(Rule::Single),
            ("per_task", count) => positive(count).map(Rule::PerRank),
            ("map_gpu" | "map", list) => {
                masks(list, |number| 1_u64.checked_shl(number.parse().ok()?))
            }
            ("mask_gpu" | "mask", list) => masks(list, hexadecimal),
            _ => None,
        };
        let rule = rule.ok_or_else(|| {
            format!("{text:?} is not a binding; write none, closest, single:1, per_task:2, map_gpu:0,1 or mask_gpu:0x3,0xc")
        })?;
        let text = text.to_string();
        Ok(GpuBinding { text, rule })
    }
}

impl fmt::Display for GpuBinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

serialize_as_text!(GpuBinding);
