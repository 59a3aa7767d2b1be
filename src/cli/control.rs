//! The commands that act on jobs: `labq cancel`, `hold`, `release`, `requeue`, `signal` and `update`. A
//! refusal for one job does not keep them from the others.

use super::errors::report_error;
use crate::{
    api::{ActionQuery, JobView, ListQuery},
    client::{Client, CommandResult, Format, JobAction, Purpose},
    model::{Code, Refusal, Selector, SignalTarget, State},
    terminal::{self, print_notices},
};
use serde_json::{Map, Value, json};
use std::cmp::Reverse;

#[derive(clap::Args)]
pub struct Targets {
    /// Job ids (12), array tasks (12_3 or 12_[1-5]), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB", required = true)]
    ids: Vec<String>,
    /// Only the tasks in these states, such as pending
    #[arg(short, long, value_name = "STATE,...")]
    state: Option<String>,
    #[command(flatten)]
    format: Format,
    /// They come from a listing, so one that has moved on since is no mistake.
    #[arg(skip)]
    were_listed: bool,
}

impl Targets {
    /// Goes on after a job that fails, and exits as the first failure asks.
    pub(super) async fn act(
        self,
        client: &Client,
        action: JobAction,
        query: ActionQuery,
    ) -> CommandResult {
        let query = ActionQuery {
            state: query.state.or(self.state),
            ..query
        };
        let mut status = None;
        let mut results = Vec::new();
        let mut ids = client.find_jobs(&self.ids, Purpose::Change).await?;
        if action == JobAction::Requeue {
            Selector::sort_for_requeue(&mut ids);
        }
        for id in ids {
            match client.act(&id, action, &query).await {
                Ok(affected) => results.push((id, affected.tasks)),
                Err(error)
                    if self.were_listed
                        && matches!(error.code(), Code::AlreadyEnded | Code::Conflict) => {}
                Err(error) => {
                    let failed = report_error(&error);
                    status.get_or_insert(failed);
                }
            }
        }
        let as_json: Vec<Value> = results
            .iter()
            .map(|(id, tasks)| json!({ "id": id, "tasks": tasks }))
            .collect();
        self.format.print(&as_json, |_| {
            for (id, tasks) in &results {
                print_done(past_tense(action), id, *tasks);
            }
        })?;
        Ok(status.unwrap_or(0))
    }

    pub(super) async fn hold(mut self, client: &Client) -> CommandResult {
        let ids = Selector::format_list(&client.find_jobs(&self.ids, Purpose::Change).await?);
        self.ids = vec![ids.clone()];
        let id = Some(ids);
        let state = self.state.clone().or(Some("running".to_string()));
        let status = self
            .act(client, JobAction::Hold, ActionQuery::default())
            .await?;
        if status == 0 {
            // The hold stands, whether or not this lookup succeeds.
            let held = client
                .jobs(ListQuery {
                    id,
                    state,
                    ..ListQuery::default()
                })
                .await
                .unwrap_or_default();
            let notice = |job: &JobView| {
                format!(
                    "job {} keeps running; the hold applies only if it is requeued. Use `labq cancel` to stop the job",
                    job.label
                )
            };
            print_notices(
                &held
                    .iter()
                    .filter(|job| job.state == State::Running)
                    .map(notice)
                    .collect::<Vec<_>>(),
            );
        }
        Ok(status)
    }
}

fn past_tense(action: JobAction) -> &'static str {
    match action {
        JobAction::Cancel => "Cancelled",
        JobAction::Hold => "Held",
        JobAction::Release => "Released",
        JobAction::Requeue => "Requeued",
        JobAction::Signal => "Signalled",
    }
}

fn print_done(done: &str, id: &Selector, tasks: u64) {
    terminal::println(&terminal::job_table::changed(done, id, tasks));
}

#[derive(clap::Args)]
#[command(mut_arg("ids", |ids| ids.required(false).required_unless_present_any(["mine", "name"])))]
pub struct CancelFlags {
    #[command(flatten)]
    targets: Targets,
    /// Cancel all your own jobs
    #[arg(long, visible_alias = "me", conflicts_with = "ids")]
    mine: bool,
    /// Cancel your own jobs that have these names
    #[arg(long, value_name = "NAME,...", conflicts_with = "ids", value_parser = has_a_name)]
    name: Option<String>,
}

/// An empty list, as from an unset variable, would match every job.
fn has_a_name(list: &str) -> Result<String, &'static str> {
    let is_empty = list.split(',').all(|name| name.trim().is_empty());
    if is_empty {
        Err("give a job's name, or use --mine for all your jobs")
    } else {
        Ok(list.to_string())
    }
}

impl CancelFlags {
    pub(super) async fn run(self, client: &Client) -> CommandResult {
        let CancelFlags {
            mut targets,
            mine,
            name,
        } = self;
        if mine || name.is_some() {
            let user = Some(client.cluster().await?.caller.user);
            let state = targets.state.clone().or(Some("unfinished".to_string()));
            let mut jobs = client
                .jobs(ListQuery {
                    user,
                    name,
                    state,
                    ..ListQuery::default()
                })
                .await?;
            jobs.retain(|job| !job.state.is_final());
            if jobs.is_empty() {
                let none = |_: &[Value; 0]| {
                    terminal::println("No waiting or running job of yours matches.")
                };
                return targets.format.print(&[], none);
            }
            // Otherwise each end would let the next job start.
            jobs.sort_by_key(|job| (job.state != State::Pending, Reverse(job.id)));
            targets.ids = jobs.iter().map(|job| job.label.id.to_string()).collect();
            targets.were_listed = true;
        }
        targets
            .act(client, JobAction::Cancel, ActionQuery::default())
            .await
    }
}

#[derive(clap::Args)]
pub struct RequeueFlags {
    #[command(flatten)]
    targets: Targets,
    /// Only the tasks that failed, ran out of memory or time, or lost their node
    #[arg(long, conflicts_with = "state")]
    failed: bool,
    /// Also hold the jobs, so that they wait until `labq release`
    #[arg(long)]
    hold: bool,
}

impl RequeueFlags {
    pub(super) async fn run(self, client: &Client) -> CommandResult {
        let state = self.failed.then(|| "unsuccessful".to_string());
        self.targets
            .act(
                client,
                JobAction::Requeue,
                ActionQuery {
                    state,
                    hold: Some(self.hold),
                    ..ActionQuery::default()
                },
            )
            .await
    }
}

#[derive(clap::Args)]
pub struct SignalFlags {
    /// The signal to send: a name such as USR1, or a number
    signal: String,
    #[command(flatten)]
    targets: Targets,
    /// Signal only the shell that runs the script, not every process
    #[arg(long)]
    batch: bool,
}

impl SignalFlags {
    pub(super) async fn run(self, client: &Client) -> CommandResult {
        let query = ActionQuery {
            signal: Some(self.signal),
            target: self.batch.then_some(SignalTarget::Batch),
            ..ActionQuery::default()
        };
        self.targets.act(client, JobAction::Signal, query).await
    }
}

#[derive(clap::Args)]
pub struct UpdateFlags {
    /// A job id (12), array tasks (12_3), your job's name, or `last` for your latest job
    job: String,
    /// The `labq submit` options to change, such as time=8h or throttle=4
    #[arg(value_name = "OPTION=VALUE", required = true)]
    changes: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl UpdateFlags {
    pub(super) async fn run(self, client: &Client) -> CommandResult {
        let field = |change: &String| {
            let (name, value) = change.split_once('=').ok_or_else(|| {
                Refusal::invalid(format!("{change:?} has no value; write it like time=8h"))
            })?;
            Ok((name.to_string(), Value::from(value)))
        };
        let mut fields = self
            .changes
            .iter()
            .map(field)
            .collect::<Result<Map<_, _>, Refusal>>()?;
        let id = client.find_job(&self.job, Purpose::Change).await?;
        if let Some(Value::String(dependency)) = fields.get_mut("dependency") {
            *dependency = client.dependency_with_ids(dependency).await?;
        }
        let affected = client.update(&id, &fields).await?;
        print_notices(&affected.notices);
        self.format.print(&affected, |affected| {
            print_done("Updated", &id, affected.tasks)
        })
    }
}
