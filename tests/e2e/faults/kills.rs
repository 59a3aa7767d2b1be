//! Jobs under a hail of `kill -9`. `LABQ_KILL_JOBS` says how many, and there is a kill for every twenty at least.

use crate::lab::{Lab, until};
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use std::time::Duration;

const BATCH: usize = 20;
const SCRIPT: &str = "#!/bin/sh\necho $1 >>ran; sleep 0.0$(($1 % 10)); exit $(($1 % 7))";

#[test]
fn each_job_runs_once_and_keeps_its_exit_code_under_random_kills() {
    let jobs: usize = std::env::var("LABQ_KILL_JOBS").map_or(200, |text| {
        text.parse().expect("LABQ_KILL_JOBS is a number")
    });
    let lab = Lab::with_head("");
    let daemons = ["head", "n1", "n2", "head", "n3"];
    for node in ["n1", "n2", "n3"] {
        lab.add_worker(node, "--cpus 4 --mem 4G");
    }
    lab.write("job", SCRIPT);
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut kills = 0;
    for first in (0..jobs).step_by(BATCH) {
        let submit = |number| {
            lab.labq_command(&format!(
                "sbatch --parsable -o /dev/null -J {number} job {number}"
            ))
        };
        let commands: Vec<_> = (first..first + BATCH).map(submit).collect();
        let submitter = std::thread::spawn(|| {
            for mut command in commands {
                assert!(command.output().unwrap().status.success());
            }
        });
        for _ in 0..2 {
            // Not a wait for anything: it picks the moment of the kill.
            std::thread::sleep(Duration::from_millis(random.next_u64() % 150));
            let victim = daemons[random.next_u32() as usize % daemons.len()];
            lab.kill(victim);
            lab.spawn(victim);
            kills += 1;
        }
        submitter.join().unwrap();
        until("the queue has room", || {
            lab.labq("squeue -h -o %i").stdout.lines().count() < 5 * BATCH
        });
    }
    until("all have ended", || lab.labq("squeue -h").ok().is_empty());

    let mut ran: Vec<usize> = lab
        .read("ran")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    ran.sort();
    let all = 0..jobs.next_multiple_of(BATCH);
    assert_eq!(ran, Vec::from_iter(all.clone()));
    let recorded: Vec<String> = lab
        .labq("sacct -nPXD -S now-1days -o JobName,ExitCode")
        .ok()
        .lines()
        .map(String::from)
        .collect();
    assert_eq!(
        recorded,
        Vec::from_iter(all.map(|number| format!("{number}|{}:0", number % 7)))
    );
    println!("{} jobs, {kills} kills", ran.len());
}
