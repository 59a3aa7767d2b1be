//! A forwarded job is submitted once, and followed to its end, whatever dies meanwhile.

use super::campus::Campus;
use crate::lab::{poll, until};
use std::time::Duration;

/// Each notes that it ran.
const COUNTED: &str = "--wrap 'echo $LABQ_JOB_ID >>runs; echo out $LABQ_JOB_ID'";

impl Campus {
    /// Kills the first few of the lab's forwarders, or with `column` `ppid` their supervisors.
    fn kill_forwarders(&self, column: &str) {
        let user = self.ada.0.uid;
        self.lab.shell(&format!(
            "ps -u {user} -o {column}=,args= | awk '$3 == \"__forward\" {{print $1}}' | head -3 | xargs -r kill -9"
        ));
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_hundred_submissions_each_run_once_while_connections_and_daemons_are_killed() {
    let campus = Campus::new(17450, "sbatch_args = [\"--mem=100\"]");
    let lab = &campus.lab;
    campus
        .shell(&format!(
            "for _ in $(seq 100); do labq submit -M campus {COUNTED}; done"
        ))
        .ok();
    // Each fault comes while another submission is under way.
    for round in 0.. {
        let calls = campus.calls_of("sbatch");
        if calls >= 100 {
            break;
        }
        match round % 6 {
            0 | 3 => campus.cut_connections(),
            1 => campus.kill_forwarders("pid"),
            2 => campus.kill_forwarders("ppid"),
            turn => {
                let daemon = ["head", "n1"][turn - 4];
                lab.kill(daemon);
                lab.start(daemon);
            }
        }
        until("more are submitted", || {
            campus.calls_of("sbatch") >= (calls + 3).min(100)
        });
    }
    let is_done = || (lab.labq("queue --json").json() == serde_json::json!([])).then_some(());
    assert!(
        poll(Duration::from_secs(300), is_done).is_some(),
        "{}",
        lab.labq("queue").stdout
    );

    let all: String = (1..=100).map(|id| format!("{id}\n")).collect();
    assert_eq!(campus.shell_there("sort -n runs"), all);
    assert_eq!(
        campus
            .shell("cat slurm-*.out | cut -d' ' -f2 | sort -n")
            .ok(),
        all
    );
    lab.assert_prints(
        "labq sacct -a -nPX -o State | uniq -c | xargs",
        "100 COMPLETED\n",
    );
    assert_eq!(campus.jobs_there(), 100);
    let queries = campus.calls_of("squeue");
    assert!(queries < 60, "{queries} queries");
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_sbatch_that_gives_no_answer_is_not_taken_for_a_failure_or_a_success() {
    let campus = Campus::new(17460, "");
    for (hook, what) in [
        (
            "after-sbatch",
            "echo sbatch: error: Batch job submission failed: Socket timed out on send/recv operation >&2; exit 1",
        ),
        ("after-sbatch", "kill -9 $PPID $$"),
        ("before-sbatch", "kill -9 $PPID $$"),
    ] {
        campus.shell_there(&format!("echo 'rm ~/{hook}; {what}' >{hook}"));
        let job = campus.submit(&format!("-M campus {COUNTED}"));
        campus.lab.await_state(&job, "COMPLETED");
    }
    assert_eq!(campus.shell_there("cat runs"), "1\n2\n3\n");
    assert_eq!(campus.jobs_there(), 3);
}

#[test]
#[ignore = "needs root and Slurm"]
fn another_node_follows_the_same_job_and_a_cancel_waits_for_the_cluster() {
    let mut campus = Campus::new(17470, "");
    let script = "'echo $LABQ_JOB_ID >>runs; echo begun; until [ -e go$LABQ_JOB_ID ]; do sleep 0.1; done; exit 5'";
    let [kept, cancelled] = [(); 2].map(|()| campus.submit(&format!("-M campus --wrap {script}")));
    for job in [&kept, &cancelled] {
        campus.lab.await_state(job, "RUNNING");
    }
    campus.lab.add_worker("n2", "--cpus 1 --mem 2G");
    campus.lab.labq("node down n1").ok();
    let job = campus
        .lab
        .await_job(&kept, |job| job["remote"]["through"] == "n2");
    assert_eq!(job["state"], "RUNNING");

    campus.stop_sshd();
    campus
        .lab
        .await_reason(&kept, "campus is unreachable from n2");
    campus.shell(&format!("labq cancel {cancelled}")).ok();
    campus.lab.await_reason(
        &cancelled,
        "it is cancelled there as soon as that is possible",
    );
    campus.shell_there(&format!("touch go{kept}"));
    campus.start_sshd();
    assert_eq!(campus.lab.await_state(&kept, "FAILED")["exit_code"], 5);
    campus.lab.await_state(&cancelled, "CANCELLED");
    campus.await_remote_state(&campus.remote_id(&cancelled), "CANCELLED");
    assert_eq!(campus.shell(&format!("labq logs {kept}")).ok(), "begun\n");
    assert_eq!(campus.shell_there("sort runs"), "1\n2\n");
}
