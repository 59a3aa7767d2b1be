//! Turns a command line into a submission, for `labq submit`, `labq notebook` and `sbatch`. The command line overrides `SBATCH_*`
//! variables, which override the script's directives.

pub use super::script_source::Dialect;

use super::{
    lints,
    local::{
        current_folder, current_umask, expand_chdir, own_environment, read_export_file,
        read_node_files, working_folder,
    },
    script_source,
};
use crate::{
    api::NewJob,
    model::Refusal,
    options::{self, Draft, Effect, Origin, Setting, getopt::Takes, parts, script},
    sys::{places, ulimits},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use std::env;

pub enum Prepared {
    Help,
    Version,
    Job(Box<Submission>),
}

pub struct Submission {
    pub job: NewJob,
    /// The options as they were understood. Its notices are the caller's to print.
    pub draft: Draft,
}

/// A command line, split into its options and what follows them.
pub struct Arguments {
    pub settings: Vec<Setting>,
    operands: Vec<String>,
    /// `--` stands before the operands.
    has_separator: bool,
}

impl Arguments {
    pub fn read(words: &[String]) -> Result<Arguments, Refusal> {
        let (settings, operands) =
            options::from_arguments(words, &Origin::Argument).map_err(Refusal::invalid)?;
        let before_operands = words.iter().rev().nth(operands.len());
        Ok(Arguments {
            has_separator: before_operands.is_some_and(|word| word == "--"),
            settings,
            operands,
        })
    }
}

pub fn prepare(line: Arguments, dialect: Dialect) -> Result<Prepared, Refusal> {
    let Arguments {
        settings: arguments,
        operands,
        has_separator,
    } = line;
    let mut from_command_line = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    from_command_line.apply_all(&arguments)?;
    if from_command_line.command.help || from_command_line.command.version {
        return Ok(if from_command_line.command.help {
            Prepared::Help
        } else {
            Prepared::Version
        });
    }
    let folder = current_folder()?;
    let is_command = dialect == Dialect::Labq && has_separator;
    let script = script_source::load(&from_command_line, &operands, is_command, &folder, dialect)?;
    let directives = script::directives(&script.bytes)?;
    let variables = match dialect {
        Dialect::Sbatch => options::from_variables(|name| env::var(name).ok()),
        Dialect::Labq | Dialect::Notebook => Vec::new(),
    };
    let mut settings = parts::merge(&directives.settings, &variables, &arguments);
    read_node_files(&mut settings)?;
    let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    draft.notices = directives.notices;
    draft.apply_all(&settings)?;
    if draft.wrap.is_some() && from_command_line.wrap.is_none() {
        return Err(Refusal::invalid(
            "--wrap cannot be used inside a script; write the command as a line of its own",
        ));
    }
    draft.finish()?;
    expand_chdir(&mut draft)?;
    if dialect == Dialect::Labq {
        if let (Some(_), [name, ..]) = (&script.path, &operands[..]) {
            lints::check_language(name, &script.bytes)?;
        }
        if !is_command {
            draft
                .notices
                .extend(lints::option_after_script(&script.args, &settings));
        }
        draft.notices.extend(lints::signal_without_srun(
            &draft.request,
            &script.bytes,
            &script.args,
        ));
        draft.notices.extend(lints::memory_without_unit(&settings));
        draft
            .notices
            .extend(lints::missing_folder(&working_folder(&draft)?));
    }

    // The head checks the text of a sweep's --wrap, so it must know that for what it is.
    let wrap = draft.wrap.as_ref().filter(|_| draft.is_sweep());
    let name = script.name.replace(['{', '}'], "");
    let mut described = describe(
        if draft.is_sweep() {
            &name
        } else {
            &script.name
        },
        dialect == Dialect::Sbatch,
        &settings,
        &draft,
    )?;
    described
        .options
        .extend(wrap.map(|command| format!("--wrap={command}")));
    let has_script = wrap.is_none();
    let mut environment = match &draft.command.export_file {
        Some(name) => read_export_file(name)?,
        None => own_environment(&mut draft.notices),
    };
    ulimits::add_own(&mut environment, &draft.command.propagate);
    let notebook = dialect == Dialect::Notebook;
    let job = NewJob {
        script_base64: (has_script && !notebook).then(|| BASE64_STANDARD.encode(&script.bytes)),
        notebook,
        args: script.args,
        each: table(&draft)?,
        env: Some(environment),
        ignore_directives: true,
        command: script.path,
        ..described
    };
    Ok(Prepared::Job(Box::new(Submission { job, draft })))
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
    if span_nodes {
        options.push("--span-nodes".to_string());
    }
    options.extend(words_for_head(settings, draft));
    options.push(format!("--chdir={}", working_folder(draft)?));
    let submit_dir = Some(current_folder()?.display().to_string());
    let submit_host = Some(places::hostname());
    Ok(NewJob {
        options,
        submit_dir,
        submit_host,
        ..NewJob::default()
    })
}

/// All but the working folder. The head may have another time zone.
pub fn words_for_head(settings: &[Setting], draft: &Draft) -> Vec<String> {
    let mut words: Vec<String> = forwarded(settings).collect();
    words.extend(
        draft
            .passed_on
            .iter()
            .map(|word| format!("--sbatch-arg={word}")),
    );
    words.extend(draft.request.begin.map(|time| format!("--begin={time}")));
    words.extend(
        draft
            .request
            .deadline
            .map(|time| format!("--deadline={time}")),
    );
    words
}

/// The text of the file of `--each`. It is checked here too, where its name is known.
pub fn table(draft: &Draft) -> Result<Option<serde_json::Value>, Refusal> {
    let Some(path) = &draft.command.table_file else {
        return Ok(None);
    };
    let bytes = super::local::read(path)?;
    let text = options::sweep::table(&bytes).and_then(|_| options::sheet::decode(&bytes));
    let text = text.map_err(|why| Refusal::invalid(format!("--each {path}: {why}")))?;
    Ok(Some(text.into_owned().into()))
}

/// The settings that the head needs, as words. Of rival ways to count something, only a part's last is among them.
fn forwarded(settings: &[Setting]) -> impl Iterator<Item = String> {
    let wanted = move |(at, setting): &(usize, &Setting)| {
        let mut later = settings[at + 1..]
            .iter()
            .take_while(|later| !parts::is_separator(later));
        let rivalry = setting.option.rivalry();
        matches!(setting.option.effect, Effect::Works(_) | Effect::Label(_))
            && !["wrap", "chdir", "begin", "deadline"].contains(&setting.option.long)
            && !(rivalry.is_some() && later.any(|later| later.option.rivalry() == rivalry))
    };
    settings.iter().enumerate().filter(wanted).map(
        |(_, Setting { option, value, .. })| match option.takes {
            Takes::Value => format!("--{}={value}", option.long),
            Takes::OptionalValue if !value.is_empty() => format!("--{}={value}", option.long),
            _ => format!("--{}", option.long),
        },
    )
}

/// The notices to print for a submission: the command's own, and those of the head that add something.
pub fn notices(draft: &Draft, from_head: &[String]) -> Vec<String> {
    if draft.command.quiet {
        return Vec::new();
    }
    let further = from_head
        .iter()
        .filter(|notice| !draft.notices.contains(notice));
    draft.notices.iter().chain(further).cloned().collect()
}
