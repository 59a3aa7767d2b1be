//! One job of the GPU test. It runs `gpu::card_test`, and goes on until it is cancelled or reaches its short limit.

use crate::{
    api::{ActionQuery, JobView, LogQuery, NewJob},
    client::{Client, Error, JobAction},
    gpu::card_test::{self, Observed},
    model::State,
};
use std::{env, ops::ControlFlow};

/// `$1` is the doctor's own executable, which another box may have elsewhere. A program that crashes leaves its output.
const SCRIPT: &str = r#"#!/bin/sh
labq=$1
[ -x "$labq" ] || labq=labq
shift
trap 'rm -f ".labq-gpu-test-$SLURM_JOB_ID"; exit' TERM
"$labq" "$@"
"#;

pub struct TestJob {
    pub view: JobView,
    pub observed: Vec<Observed>,
    /// The last line of its output that is no observation, such as a loader's complaint.
    pub complaint: Option<String>,
}

impl TestJob {
    /// `gpus` is the option that asks for its card, and `mode` is for `card_test::run`.
    pub async fn submit(
        client: &Client,
        node: &str,
        gpus: String,
        mode: String,
    ) -> Result<TestJob, Error> {
        let executable = env::current_exe().unwrap_or_default();
        let mut options = vec![gpus, format!("--nodelist={node}")];
        options.extend(
            [
                "--job-name=gpu-test",
                "--cpus-per-task=1",
                "--mem=1G",
                "--time=2",
                "--no-requeue",
                "--output=.labq-gpu-test-%j",
            ]
            .map(String::from),
        );
        let variables = ["PATH", "LD_LIBRARY_PATH"]
            .into_iter()
            .filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
        let job = NewJob {
            script: Some(SCRIPT.to_string()),
            args: vec![
                executable.display().to_string(),
                card_test::COMMAND.to_string(),
                mode,
            ],
            env: Some(variables.collect()),
            options,
            ..NewJob::default()
        };
        Ok(TestJob {
            view: client.submit(&job).await?.job,
            observed: Vec::new(),
            complaint: None,
        })
    }

    pub async fn refresh(&mut self, client: &Client) -> Result<(), Error> {
        self.view = client.job(&self.view.label).await?;
        if self.view.state == State::Pending {
            return Ok(());
        }
        let mut output = Vec::new();
        let query = LogQuery::default();
        let read = client.log(&self.view.label, &query, |chunk| {
            output.extend(chunk.bytes);
            ControlFlow::Continue(())
        });
        // The file is not there before the script has started, nor after it has been told to end.
        _ = read.await;
        let mut observed = Vec::new();
        for line in String::from_utf8_lossy(&output).lines() {
            match serde_json::from_slice(line.as_bytes()) {
                Ok(one) => observed.push(one),
                Err(_) => self.complaint = Some(line.to_string()),
            }
        }
        if observed.len() > self.observed.len() {
            self.observed = observed;
        }
        Ok(())
    }

    /// The index of its card, once it has started.
    pub fn card(&self) -> Option<u32> {
        self.view.allocation.first()?.gpus.first().copied()
    }

    /// Whether there is nothing more to wait for, whatever it has found.
    pub fn has_given_up(&self) -> bool {
        self.view.state.is_final()
            || matches!(
                self.observed.last(),
                Some(Observed::Failed(_) | Observed::Unsupported)
            )
    }

    /// Why it has not found what it was to find.
    pub fn trouble(&self) -> String {
        let JobView {
            label,
            state,
            reason,
            ..
        } = &self.view;
        let why = match (self.observed.last(), &self.complaint, reason) {
            (Some(Observed::Failed(error)), ..) | (_, Some(error), _) => error,
            (_, _, Some(reason)) => &reason.text,
            _ => "it gave no result in time",
        };
        format!("job {label} is {state}: {why}")
    }

    pub async fn cancel(&self, client: &Client) {
        // It may have ended by itself.
        _ = client
            .act(&self.view.label, JobAction::Cancel, &ActionQuery::default())
            .await;
    }
}
