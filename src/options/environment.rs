//! Chooses, by `--export`, which of the submitter's variables a job gets. labq's own tokens are never among them.

use crate::model::{Code, Refusal, limits};
use std::collections::BTreeMap;

pub type Environment = BTreeMap<String, String>;

/// The meaning of `--export`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Export {
    /// Only the variables named here are passed on, on top of the user's login environment.
    pub restricted: bool,
    /// Without a value, a variable keeps the submitter's.
    pub variables: Vec<(String, Option<String>)>,
    /// As it was written.
    pub text: String,
}

impl Export {
    pub fn parse(text: &str) -> Result<Export, String> {
        let mut export = Export {
            restricted: true,
            variables: Vec::new(),
            text: text.to_string(),
        };
        let mut quote = None;
        let separates = |c: char| {
            quote = match quote {
                None if c == '"' || c == '\'' => Some(c),
                open => open.filter(|&open| open != c),
            };
            c == ',' && quote.is_none()
        };
        for item in text.split(separates).filter(|item| !item.is_empty()) {
            match item.split_once('=') {
                None if item.eq_ignore_ascii_case("all") => export.restricted = false,
                None if item.eq_ignore_ascii_case("none") || item.eq_ignore_ascii_case("nil") => {}
                None => export.variables.push((item.trim().to_string(), None)),
                Some(("", _)) => return Err(format!("{item:?} has no name; write NAME=value")),
                Some((name, value)) => {
                    let unquoted = ['"', '\'']
                        .iter()
                        .find_map(|&q| value.strip_prefix(q)?.strip_suffix(q));
                    export.variables.push((
                        name.trim().to_string(),
                        Some(unquoted.unwrap_or(value).to_string()),
                    ));
                }
            }
        }
        Ok(export)
    }

    /// The variables to store with the job.
    pub fn select(&self, submitted: &Environment) -> Result<Environment, Refusal> {
        let kept = submitted
            .iter()
            .filter(|(name, _)| !self.restricted || name.starts_with("SLURM_"));
        let mut chosen: Environment = kept
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        for (name, value) in &self.variables {
            if let Some(value) = value.as_ref().or(submitted.get(name)) {
                chosen.insert(name.clone(), value.clone());
            }
        }
        if self.restricted {
            chosen.insert("SLURM_EXPORT_ENV".to_string(), self.text.clone());
        }
        // Admins and every node that runs the job can read what is stored.
        chosen.remove("LABQ_TOKEN");
        chosen.remove("LABQ_JOIN");
        check(&chosen)?;
        Ok(chosen)
    }
}

fn check(environment: &Environment) -> Result<(), Refusal> {
    let unusable = |(name, value): &(&String, &String)| {
        name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
    };
    if let Some((name, _)) = environment.iter().find(unusable) {
        return Err(Refusal::invalid(format!(
            "env: {name:?} is empty, or has a = in its name or a NUL byte; remove it"
        )));
    }
    let size = |(name, value): (&String, &String)| name.len() + value.len();
    let total = environment.iter().map(size).sum::<usize>();
    let most = limits::ENVIRONMENT_BYTES;
    match environment.iter().max_by_key(|variable| size(*variable)) {
        Some(largest @ (name, _)) if total > most || size(largest) >= limits::OPTION_BYTES => {
            let each = limits::OPTION_BYTES;
            Err(Code::TooLarge.because(format!(
                "env: the environment is {total} bytes; the most is {most}, and {each} a variable. The largest is \
                 {name:.64}: unset it, or use --export"
            )))
        }
        _ => Ok(()),
    }
}
