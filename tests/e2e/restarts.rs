//! Killing daemons disturbs no job.

use crate::lab::{Lab, assert_has, eventually, is_alive, until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use std::{os::unix::net::UnixDatagram, time::Duration};

const SCRIPT: &str = "echo $$ >>starts; sleep 5; exit 7";

fn assert_recorded_once(lab: &Lab) {
    let job = lab.await_state("1", "FAILED");
    assert_eq!((&job["exit_code"], &job["starts"]), (&json!(7), &json!(1)));
    assert_eq!(lab.read("starts").lines().count(), 1);
}

fn restart_while_it_runs(daemon: &str) {
    let lab = Lab::new();
    lab.submit("", SCRIPT);
    lab.read_when_written("starts");
    lab.kill(daemon);
    lab.start(daemon);
    assert_recorded_once(&lab);
}

#[test]
fn the_exit_code_survives_a_kill_of_the_head() {
    restart_while_it_runs("head");
}

#[test]
fn the_exit_code_survives_a_kill_of_the_worker() {
    restart_while_it_runs("n1");
}

#[test]
fn a_job_that_ends_while_both_are_dead_is_recorded() {
    let lab = Lab::new();
    lab.submit("", SCRIPT);
    let pid = lab.read_when_written("starts");
    for daemon in ["head", "n1"].iter() {
        lab.kill(daemon);
    }
    until("the script has ended", || !is_alive(&pid));
    lab.spawn("n1");
    lab.start("head");
    assert_recorded_once(&lab);
}

#[test]
fn an_adopted_job_keeps_its_resources_and_can_be_cancelled() {
    let lab = Lab::new();
    let running = lab.submit("-c 4", "echo $$ >pid; sleep 600");
    let waiting = lab.submit("", "true");
    let pid = lab.read_when_written("pid");
    lab.kill("n1");
    assert_has(
        lab.await_reason(&running, "unreachable"),
        "labq node down n1",
    );
    assert_eq!(lab.job(&waiting)["reason"]["text"], "n1 is not responding");
    lab.labq(&format!("cancel {running}")).ok();
    assert_eq!(lab.job(&running)["state"], "COMPLETING");
    lab.start("n1");
    lab.await_state(&running, "CANCELLED");
    assert!(!is_alive(&pid));
    lab.await_state(&waiting, "COMPLETED");
}

#[test]
fn a_node_declared_down_loses_its_jobs_and_kills_them_if_it_returns() {
    let lab = Lab::new();
    let id = lab.submit(
        "",
        "[ $LABQ_JOB_ATTEMPT = 2 ] || { echo $$ >pid; sleep 600; }",
    );
    let pid = lab.read_when_written("pid");
    lab.kill("n1");
    lab.labq("node remove n1").fails(1, "still runs 1 job");
    lab.labq("node down n1 --reason 'power supply'").ok();
    lab.add_worker("n2", "--cpus 1");
    let attempts = lab.await_state(&id, "COMPLETED")["attempts"].clone();
    assert_eq!(attempts[0]["state"], "NODE_FAIL");
    assert_has(&attempts[0]["cause"], "power supply");
    lab.start("n1");
    until("the stale attempt is killed", || !is_alive(&pid));
    assert_eq!(lab.get("nodes/n1")["state"], "down");
}

#[test]
fn a_killed_supervisor_leaves_a_truthful_record() {
    let lab = Lab::new();
    let id = lab.submit("--no-requeue", "echo $PPID $$ >pids; exec sleep 600");
    let pids = lab.read_when_written("pids");
    let (supervisor, script) = pids.split_once(' ').unwrap();
    kill(Pid::from_raw(supervisor.parse().unwrap()), Signal::SIGKILL).unwrap();
    assert_has(
        &lab.await_state(&id, "NODE_FAIL")["reason"]["text"],
        "supervisor was killed",
    );
    until("the script is gone", || !is_alive(script));
}

#[test]
fn a_supervisor_is_started_ahead_and_its_death_or_its_workers_costs_nothing() {
    let lab = Lab::new();
    let spare = || {
        eventually("one supervisor waits", || {
            let pgrep = format!("pgrep -P {} -f __supervise || true", lab.pid("n1"));
            lab.shell(&pgrep).ok().trim().parse::<i32>().ok()
        })
    };
    let first = spare();
    assert_eq!(lab.output_of("", "echo $PPID"), format!("{first}\n"));
    until("it has been dismissed", || !is_alive(&first.to_string()));

    let second = spare();
    kill(Pid::from_raw(second), Signal::SIGKILL).unwrap();
    until("it is dead", || !is_alive(&second.to_string()));
    let id = lab.submit("", "echo $PPID >parent");
    assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 1);
    until("that one has been dismissed", || {
        !is_alive(&lab.read("parent"))
    });

    let third = spare();
    lab.kill("n1");
    until("it has left with its worker", || {
        !is_alive(&third.to_string())
    });
}

#[test]
fn a_second_head_is_kept_out_of_the_state_folder() {
    let lab = Lab::with_head("");
    crate::lab::Ran::of(&mut lab.daemon_command("head", "--head"))
        .fails(1, "another head is using");
    lab.labq("queue").ok();
}

#[test]
fn a_worker_feeds_the_watchdog_only_while_its_loop_runs() {
    let lab = Lab::with_head("");
    let systemd = UnixDatagram::bind(lab.path("notify")).unwrap();
    systemd
        .set_read_timeout(Some(Duration::from_secs(2)))
        .unwrap();
    let is_fed = || {
        let mut message = [0; 64];
        systemd.recv(&mut message).is_ok() && message.starts_with(b"WATCHDOG=1")
    };
    let worker = lab.worker_command("n1", "--allow-root --cpus 1 --mem 1G");
    let mut command = lab.command("bash");
    command
        .args(["-c", "WATCHDOG_PID=$$ exec labq \"$@\"", "-"])
        .args(worker.get_args());
    command
        .env("NOTIFY_SOCKET", lab.path("notify"))
        .env("WATCHDOG_USEC", "600000");
    lab.add_daemon("n1", command);
    lab.submit("", "echo >began; sleep 600");
    lab.read_when_written("began");
    until("the watchdog is fed", is_fed);

    // The worker reads this file when it connects again, and a pipe blocks it as a hung disk would.
    let outcome = lab.shell("echo -n ../n1/worker/spool-*/1.1/outcome").ok();
    lab.shell(&format!("mv {outcome} outcome; mkfifo {outcome}"))
        .ok();
    lab.kill("head");
    lab.start("head");
    until("it is no longer fed", || !is_fed());
    lab.shell(&format!("mv outcome {outcome} 3>{outcome}")).ok();
    until("it is fed again", is_fed);
}
