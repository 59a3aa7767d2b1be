//! What a submission takes from the submitting process and its box: the working folder, the umask, the variables, and
//! the files that options name.

use crate::{
    model::{Refusal, hostlist, limits},
    options::{Draft, environment::Environment},
    sys::places,
};
use nix::sys::stat::{Mode, umask};
use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// Does for `--chdir` what a shell would have done.
pub fn expand_chdir(draft: &mut Draft) -> Result<(), Refusal> {
    if draft.request.chdir.is_some() {
        draft.expand_chdir(&places::own_user(), |name| env::var(name).ok())?;
        expand_home(&mut draft.request.chdir);
    }
    Ok(())
}

/// The same for files that this command may open itself. A script's are left to the head and the node.
pub fn expand_files(draft: &mut Draft) -> Result<(), Refusal> {
    draft.expand_files(&places::own_user(), |name| env::var(name).ok())?;
    for path in [
        &mut draft.request.input,
        &mut draft.request.output,
        &mut draft.request.error,
    ] {
        expand_home(path);
    }
    Ok(())
}

fn expand_home(path: &mut Option<String>) {
    if let Some(rest) = path
        .as_ref()
        .and_then(|path| Path::new(path).strip_prefix("~").ok())
        && let Some(home) = env::home_dir()
    {
        *path = Some(within(&home, &rest.to_string_lossy()).display().to_string());
    }
}

pub fn working_folder(draft: &Draft) -> Result<String, Refusal> {
    Ok(within(
        &current_folder()?,
        draft.request.chdir.as_deref().unwrap_or("."),
    )
    .display()
    .to_string())
}

pub fn node_file(draft: &Draft) -> Result<Option<Vec<String>>, Refusal> {
    let names = |path: &String| {
        hostlist::expand(&String::from_utf8_lossy(&read(path)?)).map_err(Refusal::invalid)
    };
    draft.command.node_file.as_ref().map(names).transpose()
}

/// Reads one byte more than a script may have, so that an endless input is refused at once.
pub fn read_limited(source: impl Read, name: &str) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = source
        .take(limits::SCRIPT_BYTES as u64 + 1)
        .read_to_end(&mut bytes);
    read.map(|_| bytes)
        .map_err(|error| Refusal::invalid(format!("cannot read {name}: {error}")))
}

pub(super) fn read(path: &str) -> Result<Vec<u8>, Refusal> {
    read_limited(
        File::open(path)
            .map_err(|error| Refusal::invalid(format!("cannot open {path}: {error}")))?,
        path,
    )
}

pub fn within(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().collect()
}

pub fn current_folder() -> Result<PathBuf, Refusal> {
    let folder = env::current_dir().map_err(|error| {
        Refusal::invalid(format!("the current folder is gone ({error}); cd to one"))
    })?;
    let not_text = || {
        Refusal::invalid(format!(
            "the name of the folder {folder:?} is not UTF-8; rename it, or cd elsewhere"
        ))
    };
    folder.to_str().map(PathBuf::from).ok_or_else(not_text)
}

pub fn current_umask() -> u32 {
    let mask = umask(Mode::empty());
    umask(mask);
    mask.bits()
}

pub fn own_environment(notices: &mut Vec<String>) -> Environment {
    let mut environment = Environment::new();
    for (name, value) in env::vars_os().filter(|(name, _)| name != "LABQ_TOKEN") {
        match name.to_str().zip(value.to_str()) {
            Some((name, value)) => _ = environment.insert(name.to_string(), value.to_string()),
            None => notices.push(format!(
                "the variable {} is not UTF-8, and is left out",
                name.display()
            )),
        }
    }
    environment
}

/// The variables in the file of `--export-file`, which is a path or the number of a descriptor.
pub fn read_export_file(name: &str) -> Result<Environment, Refusal> {
    let bytes = match name.parse::<u32>() {
        Ok(fd) => read(&format!("/dev/fd/{fd}"))?,
        Err(_) => read(name)?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
    Ok(pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}
