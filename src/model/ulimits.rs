//! Resource limits, as `ulimit` sets them, on their way from a shell to a job or a step.
//!
//! As in Slurm, each travels as a variable such as `SLURM_RLIMIT_STACK`, whose value begins with `U` if `--propagate`
//! has named it.

use std::str::FromStr;

pub const ULIMIT_PREFIX: &str = "SLURM_RLIMIT_";
pub const ULIMITS: [&str; 10] = [
    "AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK",
];

/// The value of `--propagate`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Propagate {
    #[default]
    All,
    Named(Vec<&'static str>),
}

impl FromStr for Propagate {
    type Err = String;

    fn from_str(text: &str) -> Result<Propagate, String> {
        let mut named = Vec::new();
        for word in text.to_ascii_uppercase().split(',').map(str::trim) {
            let known = ULIMITS
                .iter()
                .find(|name| **name == word.trim_start_matches("RLIMIT_"));
            match (word, known) {
                ("ALL", _) => return Ok(Propagate::All),
                ("NONE" | "", _) => {}
                (_, Some(name)) => named.push(*name),
                _ => {
                    return Err(format!(
                        "{word:?} is not a limit; write ALL, NONE, or some of {}",
                        ULIMITS.join(", ")
                    ));
                }
            }
        }
        Ok(if text.is_empty() {
            Propagate::All
        } else {
            Propagate::Named(named)
        })
    }
}
