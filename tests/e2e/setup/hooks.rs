//! A worker's prolog and epilog, and its log.

use crate::lab::{Lab, Ran, assert_has, is_alive, own_user, until};
use std::{fs, os::unix::fs::PermissionsExt};

/// Returns the flag that names it. It runs in the jobs' folder.
fn hook(lab: &Lab, kind: &str, body: &str) -> String {
    let file = lab.write(
        kind,
        format!("#!/bin/bash\ncd {}\n{body}\n", lab.path("").display()),
    );
    fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
    format!("--{kind} {}", file.display())
}

#[test]
fn hooks_run_around_each_job_and_see_none_of_its_environment() {
    let lab = Lab::with_head("");
    let prolog =
        "echo \"before $SLURM_JOB_ID $SLURM_JOB_USER [$CUDA_VISIBLE_DEVICES] [$MINE]\" >>order
        (until [ -e daemon.go ] || [ ! -e order ]; do sleep 0.1; done) & echo $! >daemon";
    let epilog =
        "echo \"after $SLURM_JOB_ID [$SLURM_JOB_EXIT_CODE]\" >>order; echo no sponge >&2; exit 4";
    let flags = [hook(&lab, "prolog", prolog), hook(&lab, "epilog", epilog)].join(" ");
    lab.add_worker("n1", &format!("--cpus 1 --mem 1G --gpus a100:1 {flags}"));

    let id = lab.submit("--gpus 1 --export ALL,MINE=x", "echo job >>order; exit 3");
    assert_eq!(lab.await_state(&id, "FAILED")["exit_code"], 3);
    assert!(
        is_alive(&lab.read("daemon")),
        "what a prolog leaves running is not the job's"
    );
    lab.write("daemon.go", "");
    lab.labq("run bash -c 'echo step >>order'").ok();
    lab.await_state("2", "COMPLETED");
    until("the second epilog has run", || {
        lab.read("order").contains("after 2")
    });
    let user = own_user();
    let expected = format!(
        "before 1 {user} [0] []\njob\nafter 1 [3]\nbefore 2 {user} [] []\nstep\nafter 2 []\n"
    );
    assert_eq!(lab.read("order"), expected);

    assert_has(
        lab.log("n1"),
        &format!("job 1 of {user} starts with 1 CPU, 1G, GPU 0"),
    );
    assert_has(lab.log("n1"), "job 1 ended with status 3");
    assert_has(lab.log("n1"), "epilog failed (exit status: 4): no sponge");
}

#[test]
fn a_prolog_that_fails_or_hangs_sends_the_job_elsewhere() {
    for (body, timeout, saying) in [
        (
            "echo /data is not mounted; exit 1",
            "1m",
            "prolog failed (exit status: 1): /data is not mounted",
        ),
        ("sleep 600", "1s", "prolog was killed after 1s"),
    ] {
        let lab = Lab::with_head("");
        lab.add_worker(
            "bad",
            &format!(
                "--cpus 1 --mem 1G --hook-timeout {timeout} {}",
                hook(&lab, "prolog", body)
            ),
        );
        lab.add_worker("good", "--cpus 1 --mem 1G");
        let blocker = lab.submit("-w good", "sleep 600");
        lab.await_state(&blocker, "RUNNING");
        let id = lab.submit("", "echo $SLURM_JOB_NODELIST >>ran");
        until("the prolog has failed", || {
            lab.labq(&format!("show {id}")).ok().contains(saying)
        });
        lab.labq(&format!("cancel {blocker}")).ok();
        lab.await_state(&id, "COMPLETED");
        assert_eq!(lab.read("ran"), "good\n");
    }
}

#[test]
fn a_job_that_is_cancelled_during_the_prolog_never_runs() {
    let lab = Lab::with_head("");
    let prolog = hook(
        &lab,
        "prolog",
        "echo >began; until [ -e go ]; do sleep 0.05; done",
    );
    lab.add_worker(
        "n1",
        &format!(
            "--cpus 1 --mem 1G {prolog} {}",
            hook(&lab, "epilog", "echo >cleaned")
        ),
    );
    let id = lab.submit("--output out", "true");
    lab.read_when_written("began");
    lab.labq(&format!("cancel {id}")).ok();
    // The worker answers this after it has heard of the cancellation, which came first on its link.
    lab.labq(&format!("logs {id}"));
    lab.write("go", "");
    lab.read_when_written("cleaned");
    lab.await_state(&id, "CANCELLED");
    assert!(!lab.path("out").exists());
}

#[test]
fn a_hook_that_others_could_change_is_not_run() {
    let lab = Lab::with_head("");
    let prolog = hook(&lab, "prolog", "echo >ran");
    lab.add_worker("n1", &prolog);
    lab.shell("chmod o+w prolog").ok();
    let id = lab.submit("", "true");
    until("the launch has failed", || {
        lab.labq(&format!("show {id}"))
            .ok()
            .contains("its prolog was not run")
    });
    assert!(!lab.path("ran").exists());
    Ran::of(&mut lab.worker_command("n2", &prolog)).fails(2, "chmod go-w");
    Ran::of(&mut lab.worker_command("n2", "--epilog prolog")).fails(2, "whole path");
}

#[test]
fn a_worker_that_restarts_during_an_epilog_still_waits_for_it() {
    let lab = Lab::with_head("");
    let epilog = hook(
        &lab,
        "epilog",
        "echo >began; until [ -e go ]; do sleep 0.05; done; echo epilog >>order",
    );
    lab.add_worker("n1", &format!("--cpus 1 --mem 1G {epilog}"));
    lab.submit("", "true");
    let next = lab.submit("", "echo next >>order");
    lab.read_when_written("began");
    lab.kill("n1");
    lab.start("n1");
    assert_eq!(lab.job(&next)["state"], "PENDING");
    lab.write("go", "");
    lab.await_state(&next, "COMPLETED");
    assert!(lab.read("order").starts_with("epilog\nnext\n"));
}
