//! What a submission takes from the submitting process and its box: the working folder, the umask, the variables, and
//! the files that options name.

use crate::{
    model::{Refusal, limits},
    options::{self, Draft, Origin, Setting, environment::Environment},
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

/// Puts the names from each file of nodes in its option's place, since the head cannot read this box's files.
///
/// As in Slurm, `SLURM_HOSTFILE` stands for a missing `--nodelist`, and makes the distribution arbitrary.
pub fn read_node_files(settings: &mut Vec<Setting>) -> Result<(), Refusal> {
    let names_nodes =
        |setting: &Setting| ["nodelist", "nodefile", "relative"].contains(&setting.option.long);
    if !settings.iter().any(names_nodes)
        && let Some(file) = env::var("SLURM_HOSTFILE")
            .ok()
            .filter(|file| !file.is_empty())
    {
        for (name, value) in [("nodefile", file), ("distribution", "arbitrary".into())] {
            let origin = Origin::Variable("SLURM_HOSTFILE".into());
            settings.push(Setting {
                origin,
                ..options::from_field(name, value)?
            });
        }
    }
    for setting in settings {
        let long = match setting.option.long {
            "nodefile" => "nodelist",
            long @ ("nodelist" | "exclude") if setting.value.contains('/') => long,
            _ => continue,
        };
        let bytes = read(&setting.value)?;
        let text = options::sheet::decode(&bytes).map_err(|_| {
            Refusal::invalid(format!(
                "{setting}: {} is not text in UTF-8; save it as UTF-8",
                setting.value
            ))
        })?;
        let lines = text
            .split(['\r', '\n'])
            .filter_map(|line| line.split('#').next());
        let names = options::node_order(&Vec::from_iter(lines).join(" "))
            .and_then(|names| {
                Some(names)
                    .filter(|names| long == "exclude" || !names.is_empty())
                    .ok_or("it names no node".into())
            })
            .map_err(|why| Refusal::invalid(format!("{setting}: in {}: {why}", setting.value)))?;
        let origin = setting.origin.clone();
        *setting = Setting {
            origin,
            ..options::from_field(long, names.join(","))?
        };
    }
    Ok(())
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
        Refusal::invalid(format!(
            "the current folder is gone ({error}); cd to a folder that exists"
        ))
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
