//! The indices of an array, and how they are written.

use super::limits;
use std::{fmt, str::FromStr};

/// A set of array indices, kept as strided runs so that a million of them take a few bytes.
#[derive(Clone, Debug, Default, Eq)]
pub struct IndexSet {
    /// In ascending order, and no run reaches into the next.
    runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    first: u32,
    last: u32,
    step: u32,
}

impl Run {
    fn len(self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }

    fn iter(self) -> impl Iterator<Item = u32> {
        (self.first..=self.last).step_by(self.step as usize)
    }
}

impl IndexSet {
    pub fn one(index: u32) -> IndexSet {
        IndexSet {
            runs: vec![Run {
                first: index,
                last: index,
                step: 1,
            }],
        }
    }

    pub fn len(&self) -> u64 {
        self.runs.iter().map(|run| run.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.runs.first().map(|run| run.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.runs.last().map(|run| run.last)
    }

    /// The index, if there is exactly one.
    pub fn only(&self) -> Option<u32> {
        self.first().filter(|&first| Some(first) == self.last())
    }

    /// The distance between neighbours if it is the same throughout, and otherwise 1.
    pub fn step(&self) -> u32 {
        match self.runs[..] {
            [run] if run.len() > 1 => run.step,
            _ => 1,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.runs.iter().flat_map(|run| run.iter())
    }

    pub fn contains(&self, index: u32) -> bool {
        self.run_of(index).is_some()
    }

    fn run_of(&self, index: u32) -> Option<usize> {
        let at = self.runs.partition_point(|run| run.last < index);
        let run = self.runs.get(at)?;
        (run.first <= index && (index - run.first).is_multiple_of(run.step)).then_some(at)
    }

    pub fn intersection(&self, other: &IndexSet) -> IndexSet {
        let (small, large) = if self.len() <= other.len() {
            (self, other)
        } else {
            (other, self)
        };
        IndexSet::from_ascending(small.iter().filter(|&index| large.contains(index)))
    }

    pub fn remove_all(&mut self, other: &IndexSet) {
        let Some(index) = other.only() else {
            *self = IndexSet::from_ascending(self.iter().filter(|&index| !other.contains(index)));
            return;
        };
        // Every start of a task comes this way, so it must not walk the whole set.
        if let Some(at) = self.run_of(index) {
            let run = self.runs[at];
            let before = (run.first < index).then(|| Run {
                last: index - run.step,
                ..run
            });
            let after = (index < run.last).then(|| Run {
                first: index + run.step,
                ..run
            });
            self.runs.splice(at..=at, before.into_iter().chain(after));
        }
    }

    fn from_ascending(indices: impl Iterator<Item = u32>) -> IndexSet {
        let mut runs: Vec<Run> = Vec::new();
        for index in indices {
            match runs.last_mut() {
                Some(run) if run.first == run.last => {
                    (run.step, run.last) = (index - run.first, index)
                }
                Some(run) if index - run.last == run.step => run.last = index,
                // Two far-apart indices are no stride yet: the second may begin a run of its own.
                Some(run) if run.len() == 2 && run.step > 1 => {
                    let next = Run {
                        first: run.last,
                        last: index,
                        step: index - run.last,
                    };
                    run.last = run.first;
                    runs.push(next);
                }
                _ => runs.push(Run {
                    first: index,
                    last: index,
                    step: 1,
                }),
            }
        }
        IndexSet { runs }
    }

    /// The same set written with plain ranges only, for readers that know no strides.
    pub fn without_strides(&self) -> String {
        let mut ranges: Vec<(u32, u32)> = Vec::new();
        for index in self.iter() {
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == index => *last = index,
                _ => ranges.push((index, index)),
            }
        }
        let runs = ranges
            .into_iter()
            .map(|(first, last)| Run {
                first,
                last,
                step: 1,
            })
            .collect();
        IndexSet { runs }.to_string()
    }
}

impl PartialEq for IndexSet {
    fn eq(&self, other: &IndexSet) -> bool {
        self.runs == other.runs || self.iter().eq(other.iter())
    }
}

impl FromIterator<u32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> IndexSet {
        let mut indices: Vec<u32> = indices.into_iter().collect();
        indices.sort_unstable();
        indices.dedup();
        IndexSet::from_ascending(indices.into_iter())
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, run) in self.runs.iter().enumerate() {
            let Run { first, last, step } = run;
            f.write_str(if at > 0 { "," } else { "" })?;
            match (run.len(), step) {
                (1, _) => write!(f, "{first}")?,
                (_, 1) => write!(f, "{first}-{last}")?,
                (2, _) => write!(f, "{first},{last}")?,
                _ => write!(f, "{first}-{last}:{step}")?,
            }
        }
        Ok(())
    }
}

fn parse_run(text: &str) -> Result<Run, String> {
    let number = |digits: &str| match digits.trim().parse::<u64>() {
        Ok(number) if number <= u64::from(limits::ARRAY_INDEX) => Ok(number as u32),
        Ok(_) => Err(format!(
            "index {digits} is above the largest, {}",
            limits::ARRAY_INDEX
        )),
        Err(_) => Err(format!(
            "{text:?} is not an index or a range; write 7, 0-99 or 0-99:2"
        )),
    };
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first = number(first)?;
    let last = number(last)?;
    let step = number(step)?;
    if last < first {
        return Err(format!(
            "the range {text} runs backwards; write {last}-{first}"
        ));
    }
    if step == 0 {
        return Err(format!("the stride of {text} is 0; it must be at least 1"));
    }
    Ok(Run {
        first,
        last: last - (last - first) % step,
        step,
    })
}

impl FromStr for IndexSet {
    type Err = String;

    fn from_str(text: &str) -> Result<IndexSet, String> {
        let listed = IndexSet {
            runs: text.split(',').map(parse_run).collect::<Result<_, _>>()?,
        };
        if listed.len() > limits::ARRAY_TASKS {
            let count = listed.len();
            let most = limits::ARRAY_TASKS;
            return Err(format!(
                "that is {count} tasks, and an array has at most {most}; split it"
            ));
        }
        // Runs out of order are not yet a valid set, and a short list may fold into ranges.
        let in_order = listed.runs.is_sorted_by(|a, b| a.last < b.first);
        Ok(
            if in_order && (listed.runs.len() == 1 || listed.len() > 10_000) {
                listed
            } else {
                listed.iter().collect()
            },
        )
    }
}

serialize_as_text!(IndexSet);
