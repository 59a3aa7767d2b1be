//! The `--dependency` option: its terms, their status, and how they are written.

use super::{JobId, Selector, Time, hostlist, limits};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// What must happen before a task may start: all of the terms, or any one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    pub any: bool,
    pub terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub condition: Condition,
    /// The job waited for; 0 for `singleton`.
    pub job: JobId,
    pub index: Option<u32>,
    pub delay_minutes: u32,
    pub status: TermStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    After,
    AfterOk,
    AfterNotOk,
    AfterAny,
    AfterCorr,
    Singleton,
}

const CONDITIONS: [(Condition, &str); 6] = [
    (Condition::After, "after"),
    (Condition::AfterOk, "afterok"),
    (Condition::AfterNotOk, "afternotok"),
    (Condition::AfterAny, "afterany"),
    (Condition::AfterCorr, "aftercorr"),
    (Condition::Singleton, "singleton"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TermStatus {
    Open,
    /// Holds from this time on, which `after:ID+MINUTES` puts in the future.
    Met(Time),
    /// Cannot hold, unless the other job is requeued.
    Failed,
}

impl Dependency {
    pub fn status(&self) -> TermStatus {
        let met = self.terms.iter().filter_map(|term| match term.status {
            TermStatus::Met(time) => Some(time),
            _ => None,
        });
        let failed = self
            .terms
            .iter()
            .filter(|term| term.status == TermStatus::Failed)
            .count();
        let (met_at, hopeless) = if self.any {
            (met.min(), failed == self.terms.len())
        } else {
            (
                met.clone()
                    .max()
                    .filter(|_| met.count() == self.terms.len()),
                failed > 0,
            )
        };
        met_at.map_or(
            if hopeless {
                TermStatus::Failed
            } else {
                TermStatus::Open
            },
            TermStatus::Met,
        )
    }

    /// The terms that still hold the task back.
    pub fn unmet(&self) -> impl Iterator<Item = &Term> {
        let met = matches!(self.status(), TermStatus::Met(_));
        self.terms
            .iter()
            .filter(move |term| !met && !matches!(term.status, TermStatus::Met(_)))
    }
}

impl Term {
    pub fn target(&self) -> Selector {
        Selector {
            id: self.job,
            indices: self.index.map(super::IndexSet::one),
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = CONDITIONS
            .iter()
            .find(|(condition, _)| *condition == self.condition)
            .map_or("", |(_, name)| name);
        match (self.condition, self.delay_minutes) {
            (Condition::Singleton, _) => f.write_str(name),
            (_, 0) => write!(f, "{name}:{}", self.target()),
            (_, minutes) => write!(f, "{name}:{}+{minutes}", self.target()),
        }
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<String> = self.terms.iter().map(Term::to_string).collect();
        f.write_str(&terms.join(if self.any { "?" } else { "," }))
    }
}

/// A term for each task that it names.
fn parse_terms(condition: Condition, text: &str) -> Result<Vec<Term>, String> {
    // People paste what squeue shows.
    let text = text
        .trim()
        .trim_end_matches("(unfulfilled)")
        .trim_end_matches("(failed)");
    let (target, delay) = text.split_once('+').unwrap_or((text, "0"));
    let Selector { id, indices } = target.parse()?;
    let delay_minutes = delay
        .parse()
        .map_err(|_| format!("{delay:?} is not a number of minutes"))?;
    let term = |index| Term {
        condition,
        job: id,
        index,
        // As in Slurm, the other kinds pass over a delay.
        delay_minutes: if condition == Condition::After {
            delay_minutes
        } else {
            0
        },
        status: TermStatus::Open,
    };
    Ok(match indices {
        Some(indices) => indices
            .iter()
            .take(limits::DEPENDENCIES + 1)
            .map(Some)
            .map(term)
            .collect(),
        None => vec![term(None)],
    })
}

impl FromStr for Dependency {
    type Err = String;

    fn from_str(text: &str) -> Result<Dependency, String> {
        let mut terms = Vec::new();
        let mut condition = Condition::AfterAny;
        // In a URL, the plus before a delay arrives as a space.
        let tight = text
            .split([',', ':', '?'])
            .map(str::trim)
            .zip(text.matches([',', ':', '?']).chain([""]));
        let tight: String = tight
            .map(|(word, mark)| word.replace(' ', "+") + mark)
            .collect();
        let parts = tight.split('?').flat_map(hostlist::split_outside_brackets);
        for part in parts.map(str::trim).filter(|part| !part.is_empty()) {
            let mut ids = part;
            // A bare id continues the list before it, as in afterok:1,2.
            if !part.starts_with(|c: char| c.is_ascii_digit()) {
                let name;
                (name, ids) = part.split_once(':').unwrap_or((part, ""));
                // Without burst buffers, a job has none left once it has ended.
                let name = name.replace("afterburstbuffer", "afterany");
                let known = CONDITIONS
                    .iter()
                    .find(|(_, known)| known.eq_ignore_ascii_case(&name));
                let names = CONDITIONS.map(|(_, name)| name).join(", ");
                condition = known
                    .ok_or(format!(
                        "{name:?} is not a kind of dependency; use one of {names}"
                    ))?
                    .0;
            }
            match (condition, ids) {
                (Condition::Singleton, "") => terms.extend(parse_terms(condition, "0")?),
                (Condition::Singleton, _) => return Err("singleton takes no job id".into()),
                (_, "") => return Err(format!("{part:?} names no job; write it like afterok:12")),
                _ => {
                    for id in ids.split(':').filter(|id| !id.trim().is_empty()) {
                        terms.extend(parse_terms(condition, id)?);
                        if terms.len() > limits::DEPENDENCIES {
                            break;
                        }
                    }
                }
            }
            if terms.len() > limits::DEPENDENCIES {
                return Err(format!(
                    "a job has at most {} dependencies; submit those jobs as one array, and depend on the array",
                    limits::DEPENDENCIES
                ));
            }
        }
        if terms.is_empty() {
            return Err(format!("{text:?} names no job; write it like afterok:12"));
        }
        Ok(Dependency {
            any: text.contains('?') && terms.len() > 1,
            terms,
        })
    }
}
