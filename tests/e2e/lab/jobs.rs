//! Submitting jobs and waiting for them. A wait that times out prints what `labq show` says.

use super::{
    folder::Lab,
    output::Ran,
    wait::{TIMEOUT, poll},
};
use serde_json::Value;

impl Lab {
    /// Submits a bash script with options for `labq submit`, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> String {
        let mut command = self.labq_command(&format!("submit --parsable {options}"));
        let output = Ran::with_input(&mut command, script.as_bytes()).ok();
        output.trim().to_string()
    }

    /// Submits a script, waits until it has completed, and returns its output.
    #[track_caller]
    pub fn output_of(&self, options: &str, script: &str) -> String {
        let id = self.submit(options, script);
        self.await_state(&id, "COMPLETED");
        self.labq(&format!("logs {id}")).ok()
    }

    /// The job as `labq show --json` prints it.
    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.labq(&format!("show --json {id}")).json()
    }

    /// Waits until the job is as wanted, and returns it.
    #[track_caller]
    pub fn await_job(&self, id: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let Some(job) = poll(TIMEOUT, || Some(self.job(id)).filter(&wanted)) else {
            let shown = self.labq(&format!("show {id}")).stdout;
            panic!("timed out waiting for:\n{shown}");
        };
        job
    }

    /// Waits until the job is in this state. It fails at once if the job ends in another.
    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) -> Value {
        let job = self.await_job(id, |job| {
            job["state"] == state || !job["ended_at"].is_null()
        });
        let describe = format!("labq show {id}; labq logs {id}");
        assert_eq!(job["state"], state, "{}", self.shell(&describe).stdout);
        job
    }

    /// Waits until the text of the job's reason contains `part`, and returns the text.
    #[track_caller]
    pub fn await_reason(&self, id: &str, part: &str) -> String {
        let job = self.await_job(id, |job| reason_text(job).contains(part));
        reason_text(&job).to_string()
    }

    /// Cancels every job in the queue, and returns how many there were.
    pub(super) fn cancel_all_jobs(&self) -> usize {
        let listing = self.labq("queue --json").stdout;
        let jobs: Vec<Value> = serde_json::from_str(&listing).unwrap_or_default();
        for job in &jobs {
            self.labq(&format!("cancel {}", job["id"]));
        }
        jobs.len()
    }
}

fn reason_text(job: &Value) -> &str {
    job["reason"]["text"].as_str().unwrap_or_default()
}
