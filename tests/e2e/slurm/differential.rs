//! The same command lines on a real Slurm and on labq must give the same output and exit status.

use super::reference::{Reference, in_tests};
use crate::lab::Ran;
use std::{fs, thread};

/// Later ones build on the jobs of earlier ones.
const SCENARIOS: [&str; 5] = [
    "1-jobs.txt",
    "2-arrays.txt",
    "3-scripts.txt",
    "4-refusals.txt",
    "5-steps.txt",
];
/// The status of `await` when it gives up, after which the two clusters are no longer in step.
const GAVE_UP: i32 = 99;
const NO_SUCH_COMMAND: i32 = 127;

fn play(scheduler: &str, port: u16, lines: &[&str]) -> Vec<Ran> {
    let cluster = Reference::up(scheduler, port);
    let prelude = in_tests("e2e/slurm/scenarios/prelude.sh");
    let mut answers = Vec::new();
    for line in lines {
        // Slurm gives root's jobs this account unasked.
        answers.push(cluster.shell(&format!(
            "export SBATCH_ACCOUNT=root; . '{}'; {line}",
            prelude.display()
        )));
        if answers.last().is_some_and(|ran| ran.status == GAVE_UP) {
            break;
        }
    }
    answers
}

/// The lines that the other side does not have in the same place.
fn only_in(own: &str, other: &str) -> String {
    let differs = |(at, line): &(usize, &str)| other.lines().nth(*at) != Some(line);
    own.lines()
        .enumerate()
        .filter(differs)
        .map(|(at, line)| format!("{at:3} {line}$\n"))
        .collect()
}

#[test]
#[ignore = "needs root and Slurm"]
fn slurm_and_labq_answer_alike() {
    let read = |name| fs::read_to_string(in_tests("e2e/slurm/scenarios").join(name)).unwrap();
    let text = SCENARIOS.map(read).concat();
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let (slurm, labq) = thread::scope(|scope| {
        let slurm = scope.spawn(|| play("slurm", 16910, &lines));
        let labq = play("labq", 17270, &lines);
        (slurm.join().unwrap(), labq)
    });
    let differs = |(_, (slurm, labq)): &(_, (&Ran, &Ran))| {
        [GAVE_UP, NO_SUCH_COMMAND].contains(&slurm.status)
            || (slurm.status, &slurm.stdout) != (labq.status, &labq.stdout)
    };
    let describe = |(line, (slurm, labq)): (&&str, (&Ran, &Ran))| {
        let side = |name, own: &Ran, other: &Ran| {
            format!(
                "{name}, status {}:\n{}{}",
                own.status,
                only_in(&own.stdout, &other.stdout),
                own.stderr
            )
        };
        format!(
            "$ {line}\n{}{}",
            side("Slurm", slurm, labq),
            side("labq", labq, slurm)
        )
    };
    let differences: Vec<String> = lines
        .iter()
        .zip(slurm.iter().zip(&labq))
        .filter(differs)
        .map(describe)
        .collect();
    assert!(
        differences.is_empty(),
        "{} of {} differ:\n{}",
        differences.len(),
        lines.len(),
        differences.join("\n")
    );
}
