//! A step's input and output.

use super::lab;
use crate::lab::{Ran, assert_has, eventually, until};
use std::{fs, io::Read, process::Stdio};

#[test]
fn lines_of_several_ranks_are_labelled_and_never_mixed() {
    let lab = lab();
    lab.write(
        "chatter",
        "for n in $(seq 200); do printf $SLURM_PROCID; printf -- -$n; echo -end; done; printf last >&2",
    );
    let ran = lab.shell("srun -N2 -n4 --label bash chatter");
    for rank in 0..4 {
        let lines: Vec<&str> = ran
            .stdout
            .lines()
            .filter(|line| line.starts_with(&format!("{rank}: ")))
            .collect();
        assert_eq!(
            lines,
            (1..=200)
                .map(|n| format!("{rank}: {rank}-{n}-end"))
                .collect::<Vec<_>>()
        );
    }
    assert_eq!(ran.stderr, "0: last\n1: last\n2: last\n3: last\n");
    lab.assert_prints("srun printf 'no end'", "no end");
}

#[test]
fn output_goes_to_the_files_that_the_patterns_name() {
    let lab = lab();
    lab.write("both", "echo out $SLURM_PROCID; echo err $SLURM_PROCID >&2");
    lab.write("n2.log", "stale\n");
    let steps = "srun -o 'logs/%J-%2t.out' -e %j_%t.err sh both; srun -o %N.log sh both; srun -o joint sh both
        srun -l -o labelled%t sh both; srun --open-mode=append -n1 -o joint sh both; srun -o 3 -e none sh both";
    assert_eq!(lab.in_job("-N2 -n4", steps), "out 3\n");
    lab.assert_prints(
        "cat logs/1.0-03.out 1_2.err; sort n2.log labelled1 | xargs",
        "out 3\nerr 2\n1: err 1 1: out 1 err 2 err 3 out 2 out 3\n",
    );
    lab.assert_prints(
        "sort joint | xargs",
        "err 0 err 0 err 1 err 2 err 3 out 0 out 0 out 1 out 2 out 3\n",
    );
}

#[test]
fn input_reaches_every_rank_or_the_one_that_is_named() {
    let lab = lab();
    let sum = lab.shell("seq 500000 | cksum").ok();
    lab.assert_prints("seq 500000 | srun -N2 -n3 cksum", &sum.repeat(3));
    lab.assert_prints(
        "echo one | srun -N2 -l -i 1 cat; echo two | srun -i none cat",
        "1: one\n",
    );
    lab.assert_prints(
        "echo a >in0; echo b >in1; srun -N2 -l -i in%t cat | sort; srun -N2 -i in0 cat",
        "0: a\n1: b\na\na\n",
    );
    let bytes: Vec<u8> = (0..=255).collect();
    Ran::with_input(lab.command("bash").args(["-c", "srun cat >copy"]), &bytes).ok();
    assert_eq!(fs::read(lab.path("copy")).unwrap(), bytes);
}

#[test]
fn a_rank_that_prints_without_end_waits_for_its_reader() {
    let lab = lab();
    let mut command = lab.command("srun");
    command.args(["bash", "-c", "echo $$ >pid; exec head -c 200M /dev/zero"]);
    let mut srun = crate::lab::Background(
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let pid = lab.read_when_written("pid");
    let written = || {
        let counts = fs::read_to_string(format!("/proc/{}/io", pid.trim())).unwrap();
        counts
            .lines()
            .find_map(|line| line.strip_prefix("wchar: ")?.parse::<u64>().ok())
            .unwrap()
    };
    let mut last = 0;
    let mut unchanged = 0;
    let stalled_at = eventually("the rank stalls", || {
        let now = written();
        unchanged = if now == last { unchanged + 1 } else { 0 };
        last = now;
        (now > 4 << 20 && unchanged >= 5).then_some(now)
    });
    assert!(stalled_at < 8 << 20, "{stalled_at} bytes are buffered");

    let copied = std::io::copy(
        &mut srun.0.stdout.take().unwrap().by_ref(),
        &mut std::io::sink(),
    )
    .unwrap();
    assert_eq!((copied, srun.status()), (200 << 20, 0));
}

#[test]
fn a_reader_that_goes_away_ends_the_step() {
    let lab = lab();
    lab.assert_prints("srun -N2 yes | head -1; echo ${PIPESTATUS[0]}", "y\n141\n");
    lab.await_output("squeue -h", "");
}

#[test]
fn attaching_shows_recent_and_further_output_and_takes_nothing_from_srun() {
    let lab = lab();
    lab.write(
        "talk",
        "echo early $SLURM_PROCID; until [ -e go ]; do sleep 0.02; done; echo late $SLURM_PROCID; exit 3",
    );
    let mut srun = lab.background("srun -N2 sh talk >own 2>/dev/null");
    until("both ranks have begun", || {
        fs::read_to_string(lab.path("own")).is_ok_and(|text| text.lines().count() == 2)
    });
    assert_has(
        lab.shell("sattach --layout 1.0").ok(),
        "Node 1 (n2), 1 task(s): 1",
    );
    let mut watchers = [
        lab.background("sattach -l --output-filter=1 1.0 >one 2>/dev/null"),
        lab.background("labq attach 1 >all 2>/dev/null"),
    ];
    lab.await_output("cat one all 2>/dev/null | wc -l", "3\n");
    lab.write("go", "");
    assert_eq!(
        [srun.status(), watchers[0].status(), watchers[1].status()],
        [3; 3]
    );
    lab.assert_prints(
        "cat one; sort own | xargs; sort all | xargs",
        &format!(
            "1: early 1\n1: late 1\n{}",
            "early 0 early 1 late 0 late 1\n".repeat(2)
        ),
    );
}
