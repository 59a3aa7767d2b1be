//! The `--constraint` option: an expression over the features of a node.

use std::{fmt, str::FromStr};

/// Features that a node must have: names joined by `&` (or `,`) and `|`, read left to right, with parentheses.
///
/// `[a|b]` wants the same one on all of a job's nodes. `a*2` wants it on two of them, and `[a*2&b*1]` on different ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint(String);

impl Constraint {
    /// Whether a node may be among the job's. What is counted need not be on each.
    pub fn is_met_by(&self, features: &[String]) -> bool {
        evaluate(&self.0, |name| {
            features.iter().any(|feature| feature == name)
        }) == Some(true)
    }

    /// What so many of the job's nodes must have.
    pub fn counted(&self) -> Vec<(Constraint, u32)> {
        let counted = |(at, _): (usize, &str)| {
            let before = &self.0[..at];
            let start = match before.ends_with(')') {
                true => before.rfind('(')?,
                false => before.rfind(|c| !is_of_name(c)).map_or(0, |at| at + 1),
            };
            Some((
                Constraint(before[start..].to_string()),
                count_at(&self.0[at..])?.0,
            ))
        };
        self.0.match_indices('*').filter_map(counted).collect()
    }

    pub fn counted_nodes(&self) -> u32 {
        self.counted().iter().map(|(_, count)| count).sum()
    }

    /// One for each choice in `[a|b]`. Empty if there is none.
    pub fn choices(&self) -> Vec<Constraint> {
        let bracketed = self
            .0
            .split_once('[')
            .and_then(|(before, rest)| Some((before, rest.split_once(']')?)));
        match bracketed {
            Some((before, (inside, after))) if !inside.contains(['*', '(', '[']) => inside
                .split('|')
                .map(|choice| Constraint(format!("{before}({choice}){after}")))
                .collect(),
            _ => Vec::new(),
        }
    }
}

fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.=:+".contains(c)
}

/// For a text that begins with a count such as `*2`: that, and its length.
fn count_at(text: &str) -> Option<(u32, usize)> {
    let rest = text.strip_prefix('*')?;
    let digits = rest
        .find(|c: char| !c.is_ascii_digit())
        .unwrap_or(rest.len());
    let count = rest[..digits]
        .parse::<u16>()
        .ok()
        .filter(|&count| count > 0)?;
    Some((count.into(), digits + 1))
}

/// `None` if the expression is malformed.
fn evaluate(text: &str, has: impl Fn(&str) -> bool) -> Option<bool> {
    // The value so far, and the operator that waits for its right side.
    let fresh = (true, Some('&'));
    let mut outer = Vec::new();
    let mut current = fresh;
    let combine = |(left, operator): (bool, Option<char>), right: bool| {
        Some((
            if operator? == '|' {
                left || right
            } else {
                left && right
            },
            None,
        ))
    };
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let name_length = rest.find(|c| !is_of_name(c)).unwrap_or(rest.len());
        let ends_term = name_length > 0 || c == ')';
        let length = name_length.max(1);
        let count = rest.get(length..).and_then(count_at).filter(|_| ends_term);
        let is_counted = count.is_some();
        current = match c {
            _ if name_length > 0 => combine(current, is_counted || has(&rest[..name_length]))?,
            '&' | ',' | '|' if current.1.is_none() => (current.0, Some(c)),
            '(' | '[' => {
                outer.push(current);
                fresh
            }
            ')' | ']' if current.1.is_none() => combine(outer.pop()?, is_counted || current.0)?,
            ' ' => current,
            _ => return None,
        };
        rest = &rest[length + count.map_or(0, |(_, length)| length)..];
    }
    (outer.is_empty() && current.1.is_none()).then_some(current.0)
}

impl FromStr for Constraint {
    type Err = String;

    fn from_str(text: &str) -> Result<Constraint, String> {
        match evaluate(text, |_| true) {
            Some(_) if text.matches('[').count() > 1 => {
                Err("only one part may be in square brackets; use round ones for the others".into())
            }
            Some(_) => Ok(Constraint(text.to_string())),
            None => Err(format!(
                "{text:?} is not a list of features; write it like big, big&fast or a100|h100"
            )),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serialize_as_text!(Constraint);
