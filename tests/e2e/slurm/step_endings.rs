//! How steps end: exit statuses, signals, limits, and what is recorded.

use super::lab;
use crate::lab::{Lab, assert_has, is_alive, until};
use nix::sys::signal::Signal;

/// Notes each signal, until the file `stop` appears.
const LISTENER: &str =
    "for name in USR1 INT TERM; do trap \"echo $name >>got$SLURM_PROCID\" $name; done
    echo >ready$SLURM_PROCID; until [ -e stop ]; do sleep 0.02; done 2>/dev/null; exit 0";

fn await_both(lab: &Lab, file: &str, content: &str) {
    lab.await_output(
        &format!("cat {file}0 {file}1 2>/dev/null || true"),
        &content.repeat(2),
    );
}

#[test]
fn the_exit_status_is_the_worst_and_is_recorded() {
    let lab = lab();
    lab.shell("srun -N2 -n3 bash -c 'exit $((3 - SLURM_PROCID))'")
        .fails(3, "n2: task 2: Exited with exit code 1");
    lab.shell("srun -N2 bash -c '((SLURM_PROCID)) && exit 200; kill $$'")
        .fails(143, "task 0: Ended by SIGTERM");
    lab.shell("salloc -Q srun -J named true; salloc sh -c 'exit 4'")
        .fails(4, "Relinquishing job allocation 4");
    let wanted = "1|bash|FAILED|3:0|n[1-2]\n1.0|bash|FAILED|3:0|n[1-2]\n2|bash|FAILED|0:15|n[1-2]\n2.0|bash|CANCELLED|0:15|n[1-2]\n\
        3|interactive|COMPLETED|0:0|n2\n3.0|named|COMPLETED|0:0|n2\n4|interactive|FAILED|4:0|n2\n";
    lab.assert_prints("sacct -nP -o jobid,jobname,state,exitcode,nodelist", wanted);
    lab.assert_prints(
        "srun sh -c 'seq 3000000 | sort >/dev/null'; sacct -nPj5.0 -o totalcpu,maxrss | grep -vc -e 00:00.000 -e '|$'",
        "1\n",
    );
}

#[test]
fn one_failure_ends_the_others_only_if_asked() {
    let lab = lab();
    lab.write("uneven", "[ $SLURM_PROCID = 0 ] && exit 3; exec sleep 1000");
    lab.shell("srun -N2 --kill-on-bad-exit sh uneven")
        .fails(143, "task 0: Exited with exit code 3");
    lab.shell("srun -N2 --wait=1 sh uneven")
        .fails(143, "as --wait asks");
    lab.write(
        "patient",
        "[ $SLURM_PROCID = 0 ] && exit 3; until grep -q 'code 3' said; do sleep 0.02; done; echo lived",
    );
    lab.assert_prints("srun -N2 sh patient 2>said; echo $?", "lived\n3\n");
}

#[test]
fn signals_to_srun_reach_every_rank() {
    let lab = lab();
    lab.write("listener", LISTENER);
    let mut srun = lab.background("srun -N2 bash listener 2>/dev/null");
    await_both(&lab, "ready", "\n");
    srun.signal(Signal::SIGUSR1);
    await_both(&lab, "got", "USR1\n");
    srun.signal(Signal::SIGINT);
    await_both(&lab, "got", "USR1\nINT\n");
    lab.shell("scancel --signal=USR1 1.0").ok();
    await_both(&lab, "got", "USR1\nINT\nUSR1\n");
    srun.signal(Signal::SIGTERM);
    assert_eq!(
        srun.status(),
        137,
        "ranks that outlast the grace period are killed"
    );
    await_both(&lab, "got", "USR1\nINT\nUSR1\nTERM\n");
}

#[test]
fn a_signal_to_the_job_reaches_each_rank_once() {
    let lab = lab();
    lab.write("listener", LISTENER);
    let id = lab.submit("-N2", "trap 'echo USR1 >>script' USR1; srun bash listener");
    await_both(&lab, "ready", "\n");
    lab.shell(&format!("scancel --signal=INT {id}")).ok();
    await_both(&lab, "got", "INT\n");
    lab.shell(&format!("scancel --full --signal=USR1 {id}"))
        .ok();
    await_both(&lab, "got", "INT\nUSR1\n");
    lab.shell(&format!("scancel {id}")).ok();
    lab.await_state(&id, "CANCELLED");
    await_both(&lab, "got", "INT\nUSR1\nTERM\n");
    lab.assert_prints("sacct -nPj1.0 -o state,exitcode", "CANCELLED|0:9\n");
}

#[test]
fn a_step_can_be_cancelled_or_time_out_while_its_job_goes_on() {
    let lab = lab();
    let id = lab.submit(
        "-N2",
        "srun sleep 1000; echo first $?; srun --time=1s sleep 1000; echo second $?",
    );
    lab.await_output("squeue -hs -o %i | grep -c '1\\.0' || true", "1\n");
    lab.shell("scancel 1.0").ok();
    lab.await_state(&id, "COMPLETED");
    for part in [
        "step 1.0 was ended: cancelled by",
        "first 143",
        "step 1.1 was ended: it reached its time",
        "second 143",
    ] {
        assert_has(lab.read("slurm-1.out"), part);
    }
    lab.assert_prints(
        "scancel 1.0 && sacct -nPj1.0,1.1 -o state",
        "CANCELLED\nCANCELLED\n",
    );
}

#[test]
fn srun_says_why_its_job_ended_and_has_the_last_words() {
    let lab = lab();
    let ran =
        lab.shell("srun --time=1s bash -c 'trap \"echo saved; exit 9\" TERM; sleep 1000 & wait'");
    assert_eq!(ran.stdout, "saved\n");
    ran.fails(9, "job 1 is TIMEOUT: it reached its time limit");
    lab.shell("salloc sh -c 'scancel $SLURM_JOB_ID; exec sleep 1000'")
        .fails(1, "has been revoked: job 2 is CANCELLED");
}

#[test]
fn what_a_step_leaves_behind_ends_with_it() {
    let lab = lab();
    lab.shell("salloc --no-shell; srun --jobid=1 sh -c 'setsid sleep 1000 & echo $! >stray'")
        .ok();
    assert!(!is_alive(&lab.read("stray")));
    assert_eq!(lab.job("1")["state"], "RUNNING");
}

#[test]
fn a_waiting_srun_says_why_and_takes_its_job_along_when_interrupted() {
    let lab = lab();
    lab.shell("salloc --no-shell --gpus=2").ok();
    let [mut first, mut second] = ["first", "second"].map(|name| {
        let srun = lab.background(&format!("srun --gpus=1 echo ran >{name} 2>&1"));
        until("it says why it waits", || {
            std::fs::read_to_string(lab.path(name)).is_ok_and(|text| text.contains("waits:"))
        });
        srun
    });
    assert_has(
        lab.read("first"),
        "srun: job 2 queued and waiting for resources\n",
    );
    assert_has(lab.read("first"), "GPU");
    first.signal(Signal::SIGINT);
    assert_eq!(
        (first.status(), &lab.job("2")["state"]),
        (130, &"CANCELLED".into())
    );
    lab.shell("srun --immediate --gpus=1 true")
        .fails(1, "cannot start at once");
    lab.shell("scancel 1").ok();
    assert_eq!(second.status(), 0);
    assert_has(
        lab.read("second"),
        "job 3 has been allocated resources\nran\n",
    );
}
