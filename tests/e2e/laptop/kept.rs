//! `labq run --keep` and `labq attach`, and a job of one process.

use super::lab;
use crate::lab::{Screen, assert_has, is_alive, until};
use nix::sys::signal::Signal;

#[test]
fn a_kept_shell_outlives_its_client_and_the_daemons_and_returns_with_its_screen() {
    let lab = lab();
    let mut first = Screen::open(&lab, "labq run --keep -J dev --gpus 1 bash --norc");
    first.answers(
        "kept=$((6 * 7)); echo set-$kept-$CUDA_VISIBLE_DEVICES",
        "set-42-0",
    );
    first.press("nohup sleep 600 & echo $! >pid\n");
    let pid = lab.read_when_written("pid");
    first.command.signal(Signal::SIGKILL);

    // A job that is not kept shows that the grace for lost clients has passed.
    let mut plain = Screen::open(&lab, "labq run bash --norc");
    plain.answers("echo $((6 * 7))", "42");
    drop(plain);
    lab.await_state("2", "CANCELLED");
    for name in ["head", "n2"] {
        lab.kill(name);
    }
    for name in ["head", "n2"] {
        lab.start(name);
    }

    let through_n1 = format!("env LABQ_URL=unix:{} labq attach dev", lab.socket("n1"));
    let mut second = Screen::open(&lab, &through_n1);
    second.shows("set-42-0");
    second.answers("echo again-$kept", "again-42");
    assert!(is_alive(&pid));
    second.press("\x1c");
    second.shows("job 1 runs on");
    assert_eq!(second.command.status(), 0);
    assert!(second.echoes());

    let mut third = Screen::open(&lab, "labq attach dev");
    third.shows("again-42");
    third.press("exit 7\n");
    assert_eq!(third.command.status(), 7);
    let job = lab.await_state("1", "FAILED");
    assert_eq!((&job["exit_code"], &job["starts"]), (&7.into(), &1.into()));
    assert!(!is_alive(&pid));
}

#[test]
fn a_kept_program_prints_on_while_nobody_reads_and_the_screen_shows_the_end() {
    let lab = lab();
    let mut screen = Screen::open(&lab, "labq run --keep bash --norc");
    lab.write(
        "chatter",
        "echo waiting; until [ -e go ]; do sleep 0.05; done
         printf '%08000000d' 0; echo; echo last-$((1))-line; echo >printed",
    );
    screen.answers("sh chatter", "waiting");
    // As a laptop does that has gone to sleep.
    screen.command.signal(Signal::SIGSTOP);
    lab.write("go", "");
    lab.read_when_written("printed");
    Screen::open(&lab, "labq attach last").shows("last-1-line");
}

#[test]
fn a_kept_job_that_waits_starts_without_its_client_and_only_ctrl_c_cancels_it() {
    let lab = lab();
    let blocker = lab.submit("--gpus 2", "sleep 600");
    let mut left = Screen::open(
        &lab,
        "labq run --keep --gpus 1 sh -c 'echo $HOME >started; sleep 600'",
    );
    left.shows("job 2 waits: ");
    drop(left.master);
    left.command.status();
    let mut interrupted = Screen::open(&lab, "labq run --keep --gpus 1 bash");
    interrupted.shows("job 3 waits: ");
    interrupted.press("\x03");
    lab.await_state("3", "CANCELLED");

    lab.labq(&format!("cancel {blocker}")).ok();
    assert_eq!(
        lab.read_when_written("started").trim(),
        lab.path("").to_str().unwrap()
    );
    assert_eq!(lab.job("2")["time_limit"], 12 * 3600);
}

#[test]
fn keep_works_without_a_terminal_and_refuses_what_needs_a_client() {
    let lab = lab();
    let ran = lab.labq("run --keep sh -c 'test -t 0 && echo terminal; exit 3'");
    assert_eq!((ran.status, ran.stdout.trim()), (3, "terminal"));
    lab.labq("run --keep -o out bash")
        .fails(2, "does not apply");
    lab.labq("srun --keep bash").fails(255, "--keep");

    // The end of the input leaves the shell running.
    let client = lab.background("labq run --keep -J dev bash --norc");
    until("the shell runs", || {
        lab.labq("shell dev -- true").status == 0
    });
    drop(client);
    Screen::open(&lab, "labq attach dev").answers("echo $((6 * 7))", "42");
}

#[test]
fn a_run_of_one_process_has_no_variable_that_speaks_of_launched_tasks() {
    let lab = lab();
    let of_launcher = [
        "SLURM_NTASKS=",
        "SLURM_NPROCS=",
        "SLURM_PROCID=",
        "SLURM_LOCALID=",
        "PMI_RANK=",
    ];
    for line in ["run --gpus 2 env", "run --keep --gpus 2 env"] {
        let variables = lab.labq(line).ok();
        assert_has(&variables, "SLURM_JOB_ID=");
        assert_has(&variables, "CUDA_VISIBLE_DEVICES=0,1");
        for name in of_launcher {
            assert!(!variables.contains(name), "{line}: {name}");
        }
    }
    for line in ["run -n2 --gpus 2 env", "srun --gpus 2 env"] {
        let variables = lab.labq(line).ok();
        for name in of_launcher {
            assert_has(&variables, name);
        }
    }
}
