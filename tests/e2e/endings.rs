//! Commands that meet a job as it ends, or while its worker is away.

use crate::lab::{Lab, assert_has, is_alive, until};

/// Ignores TERM, and lives until the file `go` is there.
const STUBBORN_HELPER: &str = "(trap '' TERM; echo >helper; until [ -e go ]; do sleep 0.05; done) &
    until [ -e helper ]; do sleep 0.05; done";

fn lab_with_a_long_grace() -> Lab {
    let lab = Lab::with_head("[defaults]\nkill_grace = '10m'");
    lab.add_worker("n1", "--cpus 1 --mem 1G");
    lab
}

#[test]
fn a_job_that_ended_while_its_worker_was_down_keeps_its_outcome() {
    let lab = Lab::new();
    let script = "echo $$ >>$LABQ_JOB_ID.pid; until [ -e go ]; do sleep 0.05; done; exit 3";
    let ids = [lab.submit("", script), lab.submit("", script)];
    let pids = ids.map(|id| lab.read_when_written(&format!("{id}.pid")));
    lab.kill("n1");
    lab.write("go", "");
    until("both have ended", || !pids.iter().any(|pid| is_alive(pid)));
    lab.shell("labq cancel 1 && labq requeue 2").ok();
    lab.start("n1");
    assert_eq!(lab.await_state("1", "FAILED")["exit_code"], 3);
    let requeued = lab.await_job("2", |job| job["starts"] == 2 && job["state"] == "FAILED");
    assert_eq!(requeued["attempts"][0]["state"], "FAILED");
    assert_eq!(requeued["attempts"][0]["exit_code"], 3);
}

#[test]
fn a_job_that_is_preempted_during_its_clean_up_does_not_run_again() {
    let lab = lab_with_a_long_grace();
    let finished = lab.submit(
        "--preemptible",
        &format!("echo run >>runs; {STUBBORN_HELPER}"),
    );
    lab.await_state(&finished, "COMPLETING");
    let ordinary = lab.submit("", "true");
    lab.write("go", "");
    lab.await_state(&ordinary, "COMPLETED");
    assert_eq!(lab.await_state(&finished, "COMPLETED")["starts"], 1);
    assert_eq!(lab.read("runs"), "run\n");
}

#[test]
fn a_supervisor_that_is_killed_during_the_clean_up_loses_no_outcome() {
    let lab = lab_with_a_long_grace();
    let id = lab.submit(
        "",
        &format!("echo $PPID >supervisor; {STUBBORN_HELPER}; exit 3"),
    );
    lab.await_state(&id, "COMPLETING");
    lab.shell("kill -9 $(cat supervisor); touch go").ok();
    let job = lab.await_state(&id, "FAILED");
    assert_eq!([&job["exit_code"], &job["starts"]], [3, 1]);
}

#[test]
fn a_job_cannot_undo_its_cancellation_with_a_command_or_with_curl() {
    let lab = lab_with_a_long_grace();
    let curl = "curl -s --unix-socket ${LABQ_URL#unix:} -X POST http://labq/api/v1/jobs/$LABQ_JOB_ID/requeue";
    for (name, requeue) in [
        ("command", "labq scontrol requeue $SLURM_JOB_ID"),
        ("curl", curl),
    ] {
        let script =
            format!("again() {{ {requeue}; }}; trap again TERM; echo >{name}; sleep 600 & wait");
        let id = lab.submit("", &script);
        lab.read_when_written(name);
        lab.labq(&format!("cancel {id}")).ok();
        assert_eq!(lab.await_state(&id, "CANCELLED")["starts"], 1);
        assert_has(lab.labq(&format!("logs {id}")).ok(), "is being cancelled");
    }
}

#[test]
fn a_job_that_requeues_itself_at_once_is_made_to_wait() {
    let lab = Lab::new();
    let id = lab.submit("", "labq requeue $LABQ_JOB_ID");
    lab.await_reason(&id, "times in a row within seconds of starting");
}

#[test]
fn a_pipeline_that_is_requeued_runs_in_order_however_its_jobs_are_named() {
    let lab = Lab::new();
    lab.submit(
        "",
        "[ $LABQ_JOB_ATTEMPT = 1 ] || until [ -e go ]; do sleep 0.05; done; echo first >>order",
    );
    lab.submit("-d afterok:1", "echo second >>order");
    lab.await_state("2", "COMPLETED");
    lab.labq("requeue 2 1").ok();
    lab.await_reason("2", "job 1 to succeed");
    lab.write("go", "");
    lab.await_state("2", "COMPLETED");
    assert_eq!(lab.read("order"), "first\nsecond\nfirst\nsecond\n");
}

#[test]
fn a_signal_and_an_extension_are_refused_while_the_worker_is_away() {
    let lab = Lab::new();
    let id = lab.submit("-t 10", "echo >began; sleep 600");
    lab.read_when_written("began");
    lab.kill("n1");
    lab.await_reason(&id, "unreachable");
    lab.labq(&format!("signal USR1 {id}"))
        .fails(5, "n1, which is unreachable");
    lab.labq(&format!("update {id} time=20"))
        .fails(5, "nothing was done");
    lab.labq(&format!("update {id} time=1s")).ok();
    lab.start("n1");
    lab.await_state(&id, "TIMEOUT");
}

#[test]
fn a_signal_that_was_lost_on_its_way_is_delivered_once() {
    let lab = Lab::new();
    let traps = "trap 'echo USR1 >>got' USR1; trap 'echo USR2 >>got; exit' USR2";
    let id = lab.submit(
        "",
        &format!("{traps}; echo >began; while :; do sleep 0.05; done"),
    );
    lab.read_when_written("began");
    // The head cannot tell a stopped worker from one that is about to read.
    lab.shell(&format!(
        "kill -STOP {} && labq signal --batch USR1 {id}",
        lab.pid("n1")
    ))
    .ok();
    lab.kill("n1");
    lab.start("n1");
    lab.read_when_written("got");
    lab.kill("n1");
    lab.start("n1");
    lab.labq(&format!("signal --batch USR2 {id}")).ok();
    lab.await_job(&id, |job| !job["ended_at"].is_null());
    assert_eq!(lab.read("got"), "USR1\nUSR2\n");
}

#[test]
fn an_update_leaves_a_finished_tasks_log_and_record_alone() {
    let lab = Lab::new();
    lab.submit("--array 0-1 --hold --mem 100M -o old-%a.out", "echo hello");
    lab.labq("release 1_0").ok();
    lab.await_state("1_0", "COMPLETED");
    let record = || {
        lab.shell("labq sacct -nXP -j 1_0 -o reqmem,timelimit && labq logs 1_0")
            .ok()
    };
    let before = record();
    lab.shell("labq update 1 output=new-%a.out mem=200M time=5 && labq release 1")
        .ok();
    lab.await_state("1", "COMPLETED");
    assert_eq!(record(), before);
    assert_eq!(lab.read("new-1.out"), "hello\n");
}
