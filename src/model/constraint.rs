//! The `--constraint` option: an expression over the features of a node.

use std::{fmt, str::FromStr};

/// Features that a node must have: names joined by `&` (or `,`) and `|`, read left to right, with parentheses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint(String);

impl Constraint {
    pub fn is_met_by(&self, features: &[String]) -> bool {
        evaluate(&self.0, |name| {
            features.iter().any(|feature| feature == name)
        }) == Some(true)
    }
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
        let name_length = rest
            .find(|c: char| !c.is_ascii_alphanumeric() && !"_-.=:+".contains(c))
            .unwrap_or(rest.len());
        current = match c {
            _ if name_length > 0 => combine(current, has(&rest[..name_length]))?,
            '&' | ',' | '|' if current.1.is_none() => (current.0, Some(c)),
            '(' | '[' => {
                outer.push(current);
                fresh
            }
            ')' | ']' if current.1.is_none() => combine(outer.pop()?, current.0)?,
            ' ' => current,
            _ => return None,
        };
        rest = &rest[name_length.max(1)..];
    }
    (outer.is_empty() && current.1.is_none()).then_some(current.0)
}

impl FromStr for Constraint {
    type Err = String;

    fn from_str(text: &str) -> Result<Constraint, String> {
        match evaluate(text, |_| true) {
            Some(_) => Ok(Constraint(text.to_string())),
            None if text.contains('*') => {
                Err("node counts (*) are not supported; name the nodes with --nodelist".into())
            }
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
