//! From a command line to a submission, for `labq submit` and `sbatch` alike.

use super::slips;
use crate::{
    api::NewJob,
    model::{Refusal, hostlist, limits},
    options::{
        self, Draft, Effect, Origin, Setting, environment::Environment, getopt::Takes, script,
    },
    sys::places,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::sys::stat::{Mode, umask};
use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Also takes a command in place of a script.
    Labq,
    /// Also reads `SBATCH_*` variables.
    Sbatch,
}

pub enum Prepared {
    Help,
    Version,
    Job(Box<Ready>),
}

pub struct Ready {
    pub job: NewJob,
    /// The options as they were understood. Its notices are the caller's to print.
    pub draft: Draft,
}

struct Script {
    bytes: Vec<u8>,
    name: String,
    path: Option<String>,
    args: Vec<String>,
}

pub fn prepare(words: &[String], dialect: Dialect) -> Result<Prepared, Refusal> {
    let (arguments, operands) =
        options::from_arguments(words, &Origin::Argument).map_err(Refusal::invalid)?;
    let mut early = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    early.apply_all(&arguments)?;
    if early.command.help || early.command.version {
        return Ok(if early.command.help {
            Prepared::Help
        } else {
            Prepared::Version
        });
    }
    let folder = current_folder()?;
    let is_command = dialect == Dialect::Labq
        && words
            .iter()
            .rev()
            .nth(operands.len())
            .is_some_and(|word| word == "--");
    let script = load(
        early.wrap.as_deref(),
        &operands,
        is_command,
        &folder,
        dialect,
    )?;
    let directives = script::directives(&script.bytes)?;
    let variables =
        options::from_variables(|name| env::var(name).ok().filter(|_| dialect == Dialect::Sbatch));
    let settings: Vec<Setting> = directives
        .settings
        .into_iter()
        .chain(variables)
        .chain(arguments)
        .collect();
    let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    draft.notices = directives.notices;
    draft.apply_all(&settings)?;
    if draft.wrap.is_some() && early.wrap.is_none() {
        return Err(Refusal::invalid(
            "--wrap cannot stand in a script; write the command as a line of its own",
        ));
    }
    draft.finish()?;
    expand_chdir(&mut draft)?;
    if dialect == Dialect::Labq {
        if let (Some(_), [name, ..]) = (&script.path, &operands[..]) {
            slips::check_language(name, &script.bytes)?;
        }
        draft
            .notices
            .extend(slips::option_after_script(&script.args, &settings));
        draft.notices.extend(slips::memory_without_unit(&settings));
        draft
            .notices
            .extend(slips::missing_folder(&working_folder(&draft)?));
    }

    let described = describe(&script.name, dialect == Dialect::Sbatch, &settings, &draft)?;
    let environment = match &draft.command.export_file {
        Some(path) => exported(&read(
            &path
                .parse()
                .map_or(path.clone(), |fd: u32| format!("/dev/fd/{fd}")),
        )?),
        None => own_environment(&mut draft.notices),
    };
    let job = NewJob {
        script_base64: Some(BASE64_STANDARD.encode(&script.bytes)),
        args: script.args,
        env: Some(environment),
        ignore_directives: true,
        command: script.path,
        ..described
    };
    Ok(Prepared::Job(Box::new(Ready { job, draft })))
}

/// A submission that has only its options and its origin. `name` is the job's, unless the settings give one.
pub fn describe(
    name: &str,
    span_nodes: bool,
    settings: &[Setting],
    draft: &Draft,
) -> Result<NewJob, Refusal> {
    let mut options = vec![
        format!("--job-name={name}"),
        format!("--umask={:03o}", current_umask()),
    ];
    options.extend(span_nodes.then(|| "--span-nodes".to_string()));
    options.extend(forwarded(settings));
    // The head has another folder, and may have another time zone.
    options.push(format!("--chdir={}", working_folder(draft)?));
    options.extend(draft.request.begin.map(|time| format!("--begin={time}")));
    options.extend(
        draft
            .request
            .deadline
            .map(|time| format!("--deadline={time}")),
    );
    options.extend(node_file(draft)?.map(|names| format!("--nodelist={}", names.join(","))));
    let submit_dir = Some(current_folder()?.display().to_string());
    let submit_host = Some(places::hostname());
    Ok(NewJob {
        options,
        submit_dir,
        submit_host,
        ..NewJob::default()
    })
}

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

/// The settings that the head needs, as words. Only the last way of counting memory is among them.
fn forwarded(settings: &[Setting]) -> impl Iterator<Item = String> {
    let last_memory = settings
        .iter()
        .rposition(|setting| setting.option.sets_memory());
    let wanted = move |(at, setting): &(usize, &Setting)| {
        matches!(setting.option.effect, Effect::Works(_) | Effect::Label(_))
            && !["wrap", "chdir", "begin", "deadline"].contains(&setting.option.long)
            && (!setting.option.sets_memory() || Some(*at) == last_memory)
    };
    settings.iter().enumerate().filter(wanted).map(
        |(_, Setting { option, value, .. })| match option.takes {
            Takes::Value => format!("--{}={value}", option.long),
            Takes::OptionalValue if !value.is_empty() => format!("--{}={value}", option.long),
            _ => format!("--{}", option.long),
        },
    )
}

fn load(
    wrap: Option<&str>,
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
    match (wrap, operands) {
        (Some(command), []) => unnamed(&script::wrapping(command), "wrap"),
        (Some(_), [word, ..]) => Err(Refusal::invalid(format!(
            "{word:?} stands beside --wrap; quote the whole command"
        ))),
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

/// Reads one byte more than a script may have, so that an endless input is refused at once.
fn read_limited(source: impl Read, name: &str) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = source
        .take(limits::SCRIPT_BYTES as u64 + 1)
        .read_to_end(&mut bytes);
    read.map(|_| bytes)
        .map_err(|error| Refusal::invalid(format!("cannot read {name}: {error}")))
}

fn read(path: &str) -> Result<Vec<u8>, Refusal> {
    read_limited(
        File::open(path)
            .map_err(|error| Refusal::invalid(format!("cannot open {path}: {error}")))?,
        path,
    )
}

fn within(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().collect()
}

fn current_folder() -> Result<PathBuf, Refusal> {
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

fn exported(file: &[u8]) -> Environment {
    let text = String::from_utf8_lossy(file);
    text.split('\0')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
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
