//! The part of a submission that makes an interactive job, a kept shell or a notebook.

use crate::{
    api::NewJob,
    head::forward,
    model::{
        NOTEBOOK_PATH_VARIABLE, NOTEBOOK_SERVER, OWN_EXECUTABLE, Refusal, Request, SignalTarget,
    },
    options::environment::Environment,
};

pub fn notebook_script() -> Vec<u8> {
    format!("#!{OWN_EXECUTABLE} {NOTEBOOK_SERVER}\n# labq starts JupyterLab.\n").into_bytes()
}

/// It is stored with the variables, since only the job's owner and admins can read those.
pub fn add_notebook_path(environment: &mut Environment) {
    environment.insert(NOTEBOOK_PATH_VARIABLE.to_string(), forward::new_path());
}

pub fn apply(job: &NewJob, request: &mut Request) -> Result<(), Refusal> {
    if let Some(why) = find_conflict(job, request) {
        return Err(Refusal::invalid(why));
    }
    request.interactive = job.interactive;
    request.unattended = job.unattended || job.keep.is_some();
    request.keep = job.keep;
    request.notebook = job.notebook;
    request.single_process = job.single_process
        || (request.is_kept_or_notebook() && request.resources.is_for_one_rank());
    // Nobody would be there when it ran a second time.
    request.no_requeue |= job.interactive || job.notebook;
    if let Some(warning) = request.warning.as_mut().filter(|_| job.interactive) {
        warning.target = SignalTarget::Steps;
    }
    if job.notebook && request.name.is_empty() {
        request.name = "notebook".to_string();
    }
    Ok(())
}

fn find_conflict(job: &NewJob, request: &Request) -> Option<&'static str> {
    let has_no_script = job.interactive || job.notebook;
    let is_kept = job.keep.is_some();
    let names_files =
        request.input.is_some() || request.output.is_some() || request.error.is_some();
    Some(if job.interactive && job.notebook {
        "notebook: it cannot be combined with interactive; remove one"
    } else if job.unattended && !job.interactive {
        "unattended: it is for interactive jobs; remove it"
    } else if is_kept && !job.interactive {
        "keep: it is for interactive jobs; remove it"
    } else if is_kept && job.command.as_ref().is_none_or(String::is_empty) {
        "command: it is missing; name the program to keep, such as bash"
    } else if is_kept && names_files {
        "keep: its terminal takes the place of input, output and error; remove those"
    } else if has_no_script && request.snapshot.is_some() {
        "snapshot: it is for scripts; submit one"
    } else if has_no_script && request.array.is_some() {
        "--array: an interactive job cannot be an array; submit a script"
    } else if has_no_script && request.retries + request.timeout_requeues > 0 {
        "retries and requeue_on_timeout are for scripts; submit one"
    } else {
        return None;
    })
}
