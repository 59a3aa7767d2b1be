//! Makes a submission into a request. No option is accepted and then ignored in silence.

use super::{interactive_request, resubmission::Earlier, submission_call::Call};
use crate::{
    api::NewJob,
    head::Head,
    model::{Refusal, Request, Sweep, ULIMIT_PREFIX, limits, output::is_shared_by_tasks},
    options::{
        self, Draft, Effect, Origin, Setting, environment::Environment, script, sweep,
        sweep_request,
    },
};

pub struct Checked {
    pub draft: Draft,
    pub script: Vec<u8>,
    /// As JSON.
    pub environment: Option<Vec<u8>>,
    pub sweep: Option<Sweep>,
    pub names_time_limit: bool,
}

/// With `earlier`, the call resubmits that job.
pub fn check(
    head: &Head,
    user: &str,
    mut call: Call,
    earlier: Option<Earlier>,
) -> Result<Checked, Refusal> {
    let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    let mut sweep = Sweep::default();
    match earlier {
        Some(earlier) => (draft.request, sweep) = earlier.fill_in(&mut call)?,
        None if call.only_failed => {
            return Err(Refusal::invalid(
                "failed: it is for resubmitting a job; remove it",
            ));
        }
        None => {}
    }
    let Call {
        mut job,
        script,
        settings,
        default_name,
        ..
    } = call;
    let directives = script
        .as_deref()
        .filter(|_| !job.ignore_directives)
        .map(script::directives);
    let directives = directives.transpose()?.unwrap_or_default();
    let settings = options::parts::merge(&directives.settings, &[], &settings);
    draft.notices = directives.notices;
    draft.notices.extend(check_command_options(&settings)?);
    draft.apply_all(&settings)?;
    draft.finish()?;
    if draft.command.node_file.is_some() || draft.command.exclude_file.is_some() {
        return Err(Refusal::invalid(
            "nodelist, exclude: the head cannot read a file of nodes; list them",
        ));
    }
    let script = choose_script(&job, script, &draft)?;
    let names = |long| settings.iter().any(|setting| setting.option.long == long);
    draft.choose_cluster(head.cluster_name(), names("partition"))?;

    let mut environment = choose_environment(&mut job, &mut draft, user)?;
    let request = &mut draft.request;
    if request.name.is_empty() && !job.notebook {
        request.name = default_name.unwrap_or_else(|| "job".to_string());
    }
    request.args = std::mem::take(&mut job.args);
    request.command = job.command.clone();
    request.submit_dir = job.submit_dir.take();
    request.submit_host = job.submit_host.take();
    check_texts(request)?;
    if let Some(container) = &request.container {
        if container.image.is_empty() {
            return Err(Refusal::invalid(options::container::NEEDS_IMAGE));
        }
        let resources = &mut *request.resources;
        for part in &mut resources.parts {
            part.resources.runtimes = container.runtimes();
        }
        if resources.parts.is_empty() {
            resources.runtimes = container.runtimes();
        }
    }

    let table = job.each.as_ref().map(sweep::table_in_json).transpose();
    sweep::extend(
        &mut sweep,
        table.map_err(|why| Refusal::invalid(format!("each: {why}")))?,
        &settings,
    )?;
    let sweep = Some(sweep).filter(|sweep| !sweep.axes.is_empty());
    if let Some(sweep) = &sweep {
        draft
            .notices
            .extend(sweep_request::apply(sweep, request, &settings, &script)?);
    }
    if request.throttle.is_some() && request.array.is_none() {
        return Err(Refusal::invalid(
            "--throttle: it is for an array or a sweep; remove it",
        ));
    }
    draft.notices.extend(shared_file_notice(request));
    interactive_request::apply(&job, request)?;
    if job.notebook {
        interactive_request::add_notebook_path(&mut environment);
    }
    match &mut request.snapshot {
        Some(snapshot) if snapshot.id.is_empty() => {
            return Err(Refusal::invalid(
                "snapshot: send the folder as a tar archive to /api/v1/snapshots, and give the answer's id as ?snapshot=ID",
            ));
        }
        Some(snapshot) => snapshot.keep_results = head.config.borrow().settings.keep_results,
        None => {}
    }
    Ok(Checked {
        draft,
        script,
        environment: (!environment.is_empty())
            .then(|| serde_json::to_vec(&environment).unwrap_or_default()),
        sweep,
        names_time_limit: names("time"),
    })
}

/// Refuses the options that only a submitting command has. A script may have one that takes no value, with a notice.
fn check_command_options(settings: &[Setting]) -> Result<Vec<String>, Refusal> {
    let check = |setting: &Setting| {
        let why = format!("{setting} is an option of the submitting command");
        match setting.origin {
            Origin::Line(_) if setting.option.takes == options::getopt::Takes::Nothing => {
                Ok(format!("{why}, and has no effect here"))
            }
            _ if setting.option.long == "each" => Err(Refusal::invalid(format!(
                "{why}; send the table's text as the field each"
            ))),
            _ => Err(Refusal::invalid(format!(
                "{why}, which the API does not take; remove it"
            ))),
        }
    };
    settings
        .iter()
        .filter(|setting| matches!(setting.option.effect, Effect::Command(_)))
        .map(check)
        .collect()
}

fn choose_script(job: &NewJob, script: Option<Vec<u8>>, draft: &Draft) -> Result<Vec<u8>, Refusal> {
    let why = match (script, &draft.wrap) {
        (None, None) if job.interactive => return Ok(Vec::new()),
        (None, None) if job.notebook => return Ok(interactive_request::notebook_script()),
        _ if job.interactive => "an interactive job has no script; start steps in it",
        _ if job.notebook => "a notebook has no script or command; remove it",
        (Some(script), None) => return Ok(script),
        (None, Some(command)) => return script::clean(&script::wrapping(command)),
        (Some(_), Some(_)) => "script and wrap are both given; keep one",
        (None, None) => "script: it is missing; send one, or a command as wrap",
    };
    Err(Refusal::invalid(why))
}

/// Also fills in the variables in the job's paths.
fn choose_environment(
    job: &mut NewJob,
    draft: &mut Draft,
    user: &str,
) -> Result<Environment, Refusal> {
    let submitted = job.env.take().unwrap_or_default();
    let environment = draft.export.select(&submitted)?;
    let value_of = |name: &str| environment.get(name).or(submitted.get(name)).cloned();
    draft.expand_files(user, value_of)?;
    // A command has already made it a whole path, in which a `$` is part of a name.
    if job.submit_dir.is_none() {
        draft.expand_chdir(user, value_of)?;
    }
    let names_tmpdir = draft
        .export
        .variables
        .iter()
        .any(|(name, _)| name == "TMPDIR");
    draft.request.own_tmpdir |= names_tmpdir && environment.contains_key("TMPDIR");
    let named = draft.export.variables.iter().map(|(name, _)| name);
    let is_addition = |name: &&String| {
        !submitted.contains_key("PATH")
            && !name.starts_with("SLURM_")
            && !name.starts_with(ULIMIT_PREFIX)
    };
    let all = &mut draft.request.named_variables;
    all.extend(named.chain(submitted.keys().filter(is_addition)).cloned());
    all.sort();
    all.dedup();
    // A few variables alone are additions, not a whole environment.
    draft.request.login_environment |= draft.export.restricted || !environment.contains_key("PATH");
    Ok(environment)
}

fn check_texts(request: &Request) -> Result<(), Refusal> {
    let texts = || {
        request
            .args
            .iter()
            .chain(&request.command)
            .chain(&request.submit_dir)
            .chain(&request.submit_host)
    };
    let most = limits::OPTION_BYTES;
    if texts().any(|text| text.contains('\0'))
        || texts().map(|text| text.len() + 1).sum::<usize>() > most
    {
        return Err(Refusal::invalid(format!(
            "args: they have a NUL byte, or more than {most} bytes; pass a file's name"
        )));
    }
    Ok(())
}

fn shared_file_notice(request: &Request) -> Option<String> {
    // A name with the array's id is that of a new file.
    let may_exist = |file: &&String| !file.starts_with("/dev/") && !file.contains("%A");
    let mut files = [&request.output, &request.error]
        .into_iter()
        .flatten()
        .filter(may_exist);
    let file = files
        .find(|file| is_shared_by_tasks(request, file))
        .filter(|_| request.append != Some(true))?;
    let has_parameter =
        request.sweep.is_some() && crate::model::placeholders::find(file).next().is_some();
    let which = if has_parameter {
        "several tasks append"
    } else {
        "every task appends"
    };
    Some(format!(
        "{which} to {file}, and none empties it first; with %a in the name, each has its own file"
    ))
}
