//! Steps across the death of daemons, nodes and their own clients.

use super::{lab, lab_with_short_reattach_grace};
use crate::lab::{Lab, assert_has, is_alive, until};
use nix::sys::signal::Signal;
use std::fs;

const DAEMONS: [&str; 3] = ["head", "n1", "n2"];
/// Counts without pause until the file `stop` appears, notes how far it got, and fails.
const COUNTER: &str = "echo >>starts; n=0; until [ -e stop ]; do seq $((n + 1)) $((n += 200)); echo $n >at$SLURM_PROCID; sleep 0.005; done
    echo $$ >done$SLURM_PROCID; exit $((5 + SLURM_PROCID))";

fn progress(lab: &Lab, file: &str) -> u64 {
    fs::read_to_string(lab.path(file))
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(0)
}

fn await_counting(lab: &Lab) {
    for file in ["at0", "at1"] {
        let before = progress(lab, file);
        until("the ranks count on", || progress(lab, file) > before + 1000);
    }
}

fn await_more_output(lab: &Lab) {
    let lines = |rank| {
        fs::read_to_string(lab.path("out"))
            .unwrap_or_default()
            .matches(rank)
            .count()
    };
    for rank in ["0: ", "1: "] {
        let before = lines(rank);
        until("more output arrives", || lines(rank) > before);
    }
}

/// Kills every daemon in mid-stream, and once more for the ranks to end while none is up.
fn count_through_outages(lab: &Lab) {
    for victims in [&DAEMONS[..1], &DAEMONS[1..], &DAEMONS[..]] {
        await_more_output(lab);
        for name in victims {
            lab.kill(name);
        }
        await_counting(lab);
        for name in victims {
            lab.start(name);
        }
    }
    await_more_output(lab);
    for name in DAEMONS {
        lab.kill(name);
    }
    await_counting(lab);
    lab.write("stop", "");
    for rank in ["done0", "done1"] {
        let pid = lab.read_when_written(rank);
        until("the rank has ended", || !is_alive(&pid));
    }
    until("the far keeper has left its output in the spool", || {
        !lab.shell("find ../n2 -path '*/unread-*/0'").ok().is_empty()
    });
    for name in DAEMONS {
        lab.start(name);
    }
}

fn assert_counted_once(lab: &Lab) {
    let output = lab.read("out");
    for rank in 0..2 {
        let label = format!("{rank}: ");
        let numbers = output
            .lines()
            .filter_map(|line| line.strip_prefix(&label)?.parse::<u64>().ok());
        assert!(
            numbers.eq(1..=progress(lab, &format!("at{rank}"))),
            "rank {rank} lost or doubled a line"
        );
    }
    assert_eq!(lab.read("starts"), "\n\n");
    lab.await_output(
        "sacct -nPj1 -o jobid,state,exitcode | grep -v batch",
        "1|FAILED|6:0\n1.0|FAILED|6:0\n",
    );
}

#[test]
fn a_two_node_srun_loses_nothing_to_kill_9_of_the_head_and_both_workers() {
    let lab = lab();
    lab.write("counter", COUNTER);
    let mut srun = lab.background("srun -N2 -l bash counter >out 2>err");
    count_through_outages(&lab);
    assert_eq!(srun.status(), 6, "{}", lab.read("err"));
    assert_counted_once(&lab);
}

#[test]
fn an_srun_inside_a_job_loses_nothing_to_kill_9_of_the_daemons() {
    let lab = lab();
    lab.write("counter", COUNTER);
    let id = lab.submit("-N2", "srun -l bash counter >out");
    count_through_outages(&lab);
    lab.await_state(&id, "FAILED");
    assert_counted_once(&lab);
}

#[test]
fn input_survives_a_restart_too() {
    let lab = lab();
    lab.write(
        "feed",
        "seq 300000; until [ -e restarted ]; do sleep 0.02; done; seq 300000",
    );
    lab.write(
        "sum",
        "echo >ready$SLURM_PROCID; until [ -e killed ]; do sleep 0.02; done; cksum",
    );
    let mut srun = lab.background("srun -N2 sh sum >out < <(sh feed)");
    lab.await_output("ls | grep -c ready || true", "2\n");
    for (name, mark) in [("head", "killed"), ("n2", "restarted")] {
        lab.kill(name);
        lab.write(mark, "");
        lab.start(name);
    }
    assert_eq!(srun.status(), 0);
    assert_eq!(lab.read("out"), lab.shell("sh feed | cksum").ok().repeat(2));
}

#[test]
fn ranks_on_the_scripts_own_node_need_no_daemon_and_a_new_step_waits_for_one() {
    let lab = lab();
    lab.write(
        "gate",
        "echo begun; until [ -e go ]; do sleep 0.02; done; echo ended; exit 4",
    );
    let id = lab.submit(
        "-w n1 -o out",
        "srun sh gate 2>/dev/null; echo status $?; srun -Q echo second",
    );
    lab.read_when_written("out");
    for name in ["head", "n1"] {
        lab.kill(name);
    }
    lab.write("go", "");
    lab.await_output("cat out", "begun\nended\nstatus 4\n");
    for name in ["head", "n1"] {
        lab.start(name);
    }
    lab.await_state(&id, "COMPLETED");
    lab.assert_prints(
        "tail -1 out; sacct -nPj1.0,1.1 -o state,exitcode",
        "second\nFAILED|4:0\nCOMPLETED|0:0\n",
    );
}

#[test]
fn a_step_that_is_started_while_a_worker_is_away_runs_when_it_is_back() {
    let lab = lab();
    lab.shell("salloc --no-shell -N2 && srun --jobid=1 true")
        .ok();
    lab.kill("n2");
    let mut srun = lab.background("srun --jobid=1 printenv SLURMD_NODENAME >out");
    assert_eq!(lab.read_when_written("out"), "n1\n");
    lab.kill("head");
    for name in ["head", "n2"] {
        lab.start(name);
    }
    assert_eq!(
        (srun.status(), lab.read("out")),
        (0, "n1\nn2\n".to_string())
    );
}

#[test]
fn output_outlasts_a_job_that_timed_out_while_the_head_was_down() {
    let lab = lab();
    let mut srun = lab.background(
        "srun -w n1 -t 3s bash -c 'trap \"echo last; exit 9\" TERM; echo $$; sleep 1000 & wait' >out 2>err",
    );
    let pid = lab.read_when_written("out");
    lab.kill("head");
    until("the rank has ended", || !is_alive(&pid));
    lab.start("head");
    assert_eq!(
        (srun.status(), lab.read("out")),
        (9, format!("{pid}last\n"))
    );
    assert_has(lab.read("err"), "TIMEOUT");
}

#[test]
fn srun_gives_up_on_a_node_that_is_declared_down() {
    let lab = lab();
    let mut srun =
        lab.background("srun -N2 sh -c 'echo >ready$SLURM_PROCID; exec sleep 1000' 2>err");
    lab.await_output("ls | grep -c ready || true", "2\n");
    lab.kill("n2");
    lab.labq("node down n2 --reason smoke").ok();
    assert_eq!(srun.status(), 143);
    assert_has(lab.read("err"), "job 1 is NODE_FAIL: n2 failed");
    lab.start("n2");
    lab.labq("node resume n2").ok();
    lab.await_node("n2", |node| node["reason"].is_null());
}

#[test]
fn a_job_or_step_whose_client_was_killed_is_ended_after_the_grace_period() {
    let lab = lab_with_short_reattach_grace();
    lab.shell("salloc --no-shell").ok();
    let clients = ["srun --jobid=1", "srun --gpus=2"]
        .map(|srun| lab.background(&format!("{srun} sh -c 'echo $$ >>pids; exec sleep 1000'")));
    lab.await_output("cat pids 2>/dev/null | wc -l", "2\n");
    let waiting = lab.background("srun --hold true 2>/dev/null");
    lab.await_output("squeue -h | wc -l", "3\n");
    for client in clients.iter().chain([&waiting]) {
        client.signal(Signal::SIGKILL);
    }
    for id in ["2", "3"] {
        assert_has(
            &lab.await_state(id, "CANCELLED")["reason"]["text"],
            "its client was gone for 3s",
        );
    }
    lab.await_output("sacct -nPj1 -o state", "RUNNING\nCANCELLED\n");
    assert!(!lab.read("pids").lines().any(is_alive));
}

#[test]
fn a_client_that_is_stopped_or_cut_off_by_its_worker_is_not_taken_for_gone() {
    let lab = lab_with_short_reattach_grace();
    lab.write("gate", "echo >>ready; until [ -e go ]; do sleep 0.02; done");
    let mut stopped = lab.background("srun -w n1 sh gate");
    let mut relayed = lab.background(&format!(
        "env LABQ_URL=unix:{} srun -w n1 sh gate",
        lab.socket("n2")
    ));
    lab.await_output("cat ready 2>/dev/null | wc -l", "2\n");
    stopped.signal(Signal::SIGSTOP);
    lab.kill("n2");
    // A job that nobody ever attends shows when the grace period is over.
    let witness = lab
        .call("POST", "jobs", r#"{"interactive": true, "nodelist": "n1"}"#)
        .json();
    lab.await_state(&witness["id"].to_string(), "CANCELLED");
    stopped.signal(Signal::SIGCONT);
    lab.start("n2");
    lab.write("go", "");
    assert_eq!([stopped.status(), relayed.status()], [0, 0]);
}
