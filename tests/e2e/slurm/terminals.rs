//! Shells in jobs, through a real pseudo-terminal.

use super::{lab, lab_with_short_reattach_grace};
use crate::lab::{Screen, assert_has, is_alive, until};

#[test]
fn a_shell_on_a_gpu_can_be_resized_interrupted_and_suspends_its_jobs() {
    let lab = lab();
    let mut screen = Screen::open(&lab, "labq run --gpus 1 bash --norc");
    screen.answers(
        "echo $SLURM_JOB_NAME-$CUDA_VISIBLE_DEVICES-$(stty size)",
        "bash-0-30 100",
    );
    assert!(!screen.echoes());
    lab.shell(&format!("stty -F {} rows 41 cols 133", screen.path))
        .ok();
    screen.answers(
        "until [ \"$(stty size)\" = '41 133' ]; do sleep 0.02; done; echo re$((1))sized",
        "re1sized",
    );

    screen.answers(
        "sh -c 'echo asleep $((6 * 7)); exec sleep 1000'",
        "asleep 42",
    );
    screen.press("\x1a");
    screen.shows("Stopped");
    screen.answers(
        "kill -9 %1; sh -c 'echo again $((6 * 7)); exec sleep 1000'",
        "again 42",
    );
    screen.press("\x03");
    screen.shows("^C");
    screen.answers("echo status-$?", "status-130");

    screen.press("exit 7\n");
    assert_eq!(screen.command.status(), 7);
    assert!(screen.echoes(), "the terminal is left as it was found");
    assert_eq!(lab.await_state("1", "FAILED")["exit_code"], 7);
}

#[test]
fn salloc_says_why_it_waits_and_then_gives_a_shell_that_reaches_every_node() {
    let lab = lab();
    lab.shell("salloc --no-shell --exclusive -w n2").ok();
    let mut screen = Screen::open(&lab, "salloc -N2");
    screen.shows("salloc: job 2 waits: ");
    lab.shell("scancel 1").ok();
    screen.shows("Granted job allocation 2");
    screen.answers(
        "echo $SLURM_JOB_NAME-${SLURM_NTASKS:-uncounted}-$SLURMD_NODENAME",
        "interactive-uncounted-n1",
    );
    screen.answers(
        "srun -i none printenv SLURMD_NODENAME | sort | xargs",
        "n1 n2",
    );
    screen.answers(
        "srun -w n2 --pty sh -c 'test -t 0 && echo terminal-on-$SLURMD_NODENAME'; exit",
        "terminal-on-n2",
    );
    assert_eq!(screen.command.status(), 0);
    lab.await_state("2", "COMPLETED");
}

#[test]
fn ctrl_c_reaches_ranks_that_have_no_terminal_and_a_second_kills_them() {
    let lab = lab();
    let mut screen = Screen::open(
        &lab,
        "srun -N2 bash -c 'trap \"\" INT; echo up $SLURM_PROCID >>up; sleep 1000'",
    );
    lab.await_output("cat up 2>/dev/null | wc -l", "2\n");
    until("srun ends", || {
        screen.press("\x03");
        screen.command.0.try_wait().unwrap().is_some()
    });
    assert_eq!(screen.command.status(), 137);
}

#[test]
fn a_shell_in_a_running_job_is_under_its_limits_and_leaves_it_running() {
    let lab = lab();
    let id = lab.submit(
        "-N2 --export=ALL,COLOUR=teal",
        "cat /proc/self/cgroup >own; srun sleep 1000",
    );
    lab.read_when_written("own");
    let mut screen = Screen::open(&lab, &format!("labq shell {id}"));
    screen.answers(
        "cmp own /proc/self/cgroup && echo $COLOUR-$SLURM_JOB_ID-$SLURMD_NODENAME",
        "teal-1-n1",
    );
    screen.press("exit\n");
    assert_eq!(screen.command.status(), 0);
    lab.assert_prints("labq shell 1 --node n2 -- printenv SLURMD_NODENAME", "n2\n");
    assert_eq!(lab.job(&id)["state"], "RUNNING");
}

#[test]
fn a_terminal_outlives_the_daemons_and_a_hang_up_and_moves_to_whoever_attaches() {
    let lab = lab();
    let mut first = Screen::open(&lab, "srun -w n1 --pty bash --norc");
    first.answers("kept=$((6 * 7)); echo set-$kept", "set-42");
    for name in ["head", "n1"] {
        lab.kill(name);
    }
    first.press("echo typed-$kept\n");
    first.shows("n1 is out of reach");
    for name in ["head", "n1"] {
        lab.start(name);
    }
    first.shows("typed-42");

    drop(first.master);
    assert_eq!(first.command.status(), 129);
    let mut second = Screen::open(&lab, "labq attach 1");
    second.shows("typed-42");
    second.answers("echo second-$kept", "second-42");

    let mut third = Screen::open(&lab, "sattach 1.0");
    second.shows("has been attached elsewhere");
    third.answers("echo third-$kept; exit 5", "third-42");
    assert_eq!([second.command.status(), third.command.status()], [1, 5]);
    lab.await_state("1", "FAILED");
}

#[test]
fn a_terminal_that_nobody_takes_up_again_frees_its_gpu() {
    let lab = lab_with_short_reattach_grace();
    let mut screen = Screen::open(&lab, "labq run --gpus 2 bash --norc");
    screen.press("echo $$ >pid\n");
    let pid = lab.read_when_written("pid");
    let next = lab.submit("--gpus 2", "true");
    drop(screen.master);
    lab.await_state(&next, "COMPLETED");
    assert!(!is_alive(&pid));
    assert_has(
        &lab.await_state("1", "CANCELLED")["reason"]["text"],
        "its client was gone",
    );
}

#[test]
fn cancelling_gives_a_shells_program_its_grace_and_does_not_wait_for_the_shell() {
    let lab = super::lab_with(&super::CONFIG.replace("'1s'", "'10m'"));
    lab.write(
        "train",
        "trap 'echo saving; until [ -e saved ]; do sleep 0.02; done; echo done; exit' TERM; echo up; sleep 1000 & wait",
    );
    let mut screen = Screen::open(&lab, "labq run bash --norc");
    screen.answers("bash train", "up");
    lab.labq("cancel 1").ok();
    screen.shows("saving");
    lab.write("saved", "");
    screen.shows("done");
    screen.shows("job 1 is CANCELLED");
    assert_eq!(screen.command.status(), 129);
}
