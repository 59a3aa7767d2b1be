//! What a resubmission takes from the earlier job. The rest is as in any submission.

use super::submission_call::Call;
use crate::{
    explain,
    head::{launch, views},
    model::{Code, IndexSet, Job, Refusal, Request, Selector, State, Sweep, Task},
    options::{Setting, environment::Environment},
    store::Store,
};

pub struct Earlier {
    /// Its array has the indices that are to run again.
    request: Request,
    script: Vec<u8>,
    environment: Environment,
    sweep: Sweep,
}

/// Even an admin may not resubmit another's job, since its script would then run as the admin.
pub fn find(
    store: &Store,
    user: &str,
    id: &Selector,
    only_failed: bool,
) -> Result<Earlier, Refusal> {
    let (job, named) = views::find(store, id)?;
    if job.user != user {
        let owner = &job.user;
        return Err(Code::Forbidden.because(format!(
            "job {id} belongs to {owner}, and only its owner can resubmit it"
        )));
    }
    if job.request.interactive || job.request.notebook {
        return Err(Code::Conflict.because(format!(
            "job {id} has no script to run again; start it as you did before"
        )));
    }
    let tasks = if only_failed {
        Some(failed_tasks(store, &job, id, named)?)
    } else {
        named
    };
    let mut request = match tasks.as_deref() {
        Some([task]) if task.updated_alone => Request::clone(&task.request),
        _ => Request::clone(&job.request),
    };
    if let Some((tasks, whole)) = tasks.zip(job.request.whole_array()) {
        let indices: IndexSet = tasks
            .iter()
            .flat_map(|task| &task.indices)
            .flat_map(IndexSet::iter)
            .collect();
        request.part_of = (indices != *whole).then(|| whole.clone().into());
        request.array = Some(indices);
    }
    let has_environment = match &job.environment {
        Some(digest) => store.blob(digest)?.is_some(),
        None => true,
    };
    let script = store.blob(&job.script)?.filter(|_| has_environment);
    Ok(Earlier {
        request,
        script: script.ok_or_else(|| explain::script_expired(id))?,
        environment: launch::stored_environment(store, &job)?,
        sweep: store.sweep(&job)?,
    })
}

fn failed_tasks(
    store: &Store,
    job: &Job,
    id: &Selector,
    named: Option<Vec<Task>>,
) -> Result<Vec<Task>, Refusal> {
    let mut tasks = match named {
        Some(tasks) => tasks,
        None => store.tasks_in_states(job, &State::all_where(State::is_failure))?,
    };
    tasks.retain(|task| task.state.is_failure());
    if tasks.is_empty() {
        return Err(Code::Conflict.because(format!(
            "no task of job {id} has failed, so nothing was submitted"
        )));
    }
    Ok(tasks)
}

impl Earlier {
    /// Completes the call, and returns the request and the sweep that its options then change.
    pub fn fill_in(self, call: &mut Call) -> Result<(Request, Sweep), Refusal> {
        let Earlier {
            mut request,
            script,
            environment,
            sweep,
        } = self;
        let job = &mut call.job;
        if call.script.is_some() || job.env.is_some() || job.interactive || job.notebook {
            return Err(Refusal::invalid(
                "a resubmission keeps the script and the environment; send only options",
            ));
        }
        let changes_sweep = job.each.is_some() || names_any(&call.settings, &["grid"]);
        if changes_sweep || names_any(&call.settings, &["array"]) {
            if call.only_failed || (changes_sweep && request.part_of.is_some()) {
                return Err(Refusal::invalid(
                    "other values or indices make other tasks; resubmit the whole job, without --failed",
                ));
            }
            if changes_sweep && request.sweep.is_some() {
                request.array = None;
            }
        }
        call.script = Some(script);
        job.ignore_directives = true;
        job.env = Some(environment);
        if job.args.is_empty() {
            job.args = request.args.clone();
        }
        job.command = request.command.clone();
        job.submit_dir = request.submit_dir.clone();
        job.submit_host = request.submit_host.clone();
        job.single_process |= request.single_process;
        forget_what_is_replaced(&mut request, &call.settings);
        Ok((request, sweep))
    }
}

fn names_any(settings: &[Setting], options: &[&str]) -> bool {
    settings
        .iter()
        .any(|setting| options.contains(&setting.option.long))
}

/// What was meant for that one time goes. So does what a new option would otherwise add to, or clash with.
fn forget_what_is_replaced(request: &mut Request, settings: &[Setting]) {
    request.hold = false;
    request.deadline = request
        .deadline
        .filter(|&deadline| deadline > crate::sys::now());
    let resources = &mut request.resources;
    if names_any(
        settings,
        &["gpus", "gpus-per-node", "gres", "gpus-per-task"],
    ) {
        resources.gpus = None;
        resources.gpus_per_node = None;
        resources.gpus_per_rank = None;
    }
    if names_any(settings, &["cpus-per-task", "cpus-per-gpu"]) {
        resources.cpus_per_rank = None;
        resources.cpus_per_gpu = None;
    }
    if names_any(settings, &["mail-type"]) {
        request.mail_types.clear();
    }
    if names_any(settings, &["snapshot"]) {
        request.commit = None;
    }
}
