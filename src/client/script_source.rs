//! Finds a submission's script: in a file, on standard input, or made from `--wrap` or a command after `--`.

use super::local::{read_limited, within};
use crate::{model::Refusal, options::script};
use std::{
    env,
    fs::File,
    io::{self, IsTerminal},
    path::Path,
};

/// Which command submits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Also takes a command in place of a script.
    Labq,
    /// Also reads `SBATCH_*` variables.
    Sbatch,
    /// Has no script. Its operands are for JupyterLab.
    Notebook,
}

pub struct Script {
    pub bytes: Vec<u8>,
    pub name: String,
    pub path: Option<String>,
    pub args: Vec<String>,
}

/// `draft` has the options of the command line.
pub fn load(
    draft: &crate::options::Draft,
    operands: &[String],
    is_command: bool,
    folder: &Path,
    dialect: Dialect,
) -> Result<Script, Refusal> {
    let unnamed = |bytes: &[u8], name: &str| {
        Ok(Script {
            bytes: script::clean(bytes)?,
            name: name.to_string(),
            path: None,
            args: Vec::new(),
        })
    };
    let base_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_string();
    match (draft.wrap.as_deref(), operands) {
        (_, args) if dialect == Dialect::Notebook => Ok(Script {
            bytes: Vec::new(),
            name: "notebook".to_string(),
            path: None,
            args: args.to_vec(),
        }),
        (Some(command), []) => unnamed(&script::wrapping(command), "wrap"),
        (Some(_), [word, ..]) => Err(Refusal::invalid(format!(
            "{word:?} is an extra argument after --wrap; quote the whole command"
        ))),
        // The words stay arguments, so that no shell reads a parameter's value.
        (None, [program, ..]) if is_command && draft.is_sweep() => Ok(Script {
            args: operands.to_vec(),
            ..unnamed(&script::wrapping("exec \"$@\""), &base_name(program))?
        }),
        (None, [program, ..]) if is_command => {
            let command = shlex::try_join(operands.iter().map(String::as_str))
                .map_err(|e| Refusal::invalid(e.to_string()))?;
            unnamed(
                &script::wrapping(&format!("exec {command}")),
                &base_name(program),
            )
        }
        (None, []) if dialect == Dialect::Labq && io::stdin().is_terminal() => Err(
            Refusal::invalid("nothing to run; name a script, or put a command after --"),
        ),
        (None, []) => unnamed(
            &read_limited(io::stdin(), "standard input")?,
            if dialect == Dialect::Labq {
                "job"
            } else {
                "sbatch"
            },
        ),
        (None, [name, args @ ..]) => {
            let on_path = || {
                env::split_paths(&env::var_os("PATH")?)
                    .map(|dir| dir.join(name))
                    .find(|path| path.is_file())
            };
            let here = within(folder, name);
            let path = if here.exists() || name.contains('/') || dialect == Dialect::Labq {
                here
            } else {
                on_path().unwrap_or(here)
            };
            let hint = if dialect == Dialect::Labq {
                format!("; to run a command, write: labq submit -- {name} ...")
            } else {
                String::new()
            };
            let file = File::open(&path).map_err(|error| {
                Refusal::invalid(format!("Unable to open file {name}: {error}{hint}"))
            })?;
            let script = unnamed(&read_limited(file, name)?, &base_name(name))?;
            Ok(Script {
                path: Some(path.display().to_string()),
                args: args.to_vec(),
                ..script
            })
        }
    }
}
