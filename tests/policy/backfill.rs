//! A blocked job claims nodes, and others fill the gaps.

use crate::{
    sim::{Sim, machine, submission, submit_command},
    story::tell,
};

#[test]
fn small_jobs_fill_gaps_without_delaying_the_claim() {
    tell(&[
        (
            "one that ends in time passes",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1 -t 1:00:00;
             runs s; waits big",
        ),
        (
            "one that ends later does not",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1 -t 3:00:00;
             waits s; reason s Priority; end x; runs big",
        ),
        (
            "nor one of which nothing is known",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1; waits s",
        ),
        (
            "other nodes stay open",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -c 80; on s n3",
        ),
        (
            "so does what the claim leaves over",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 70; s = bob -w n1 -c 10; runs s;
             t = bob -w n1 -c 1; waits t; end x; runs big",
        ),
        (
            "cards are claimed as cores are",
            "",
            "r = bob -w n4 --gpus 1; x = cy -w n8 --gpus 1 -t 2:00:00; big = ada --gpus 3;
             long = bob -w n8 --gpus 1 -t 3:00:00; short = bob -w n8 --gpus 1 -t 1:00:00; waits long; runs short;
             end x short; runs big",
        ),
        (
            "the shortest is tried first",
            "",
            "r = bob -w n2; y = dee -w n1 -c 20 -t 10; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80;
             s = bob -w n1 -c 20 -t 90; t = bob -w n1 -c 20 -t 30; end y; runs t; waits s",
        ),
    ]);
}

#[test]
fn history_stands_in_for_limits() {
    tell(&[
        (
            "short runs before",
            "",
            "p = bob; pass 10m; end p; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1;
             runs s",
        ),
        (
            "long runs before",
            "",
            "p = bob; pass 3h; end p; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1;
             waits s",
        ),
        (
            "a careless limit",
            "",
            "p = bob -t 2-0; pass 10m; end p; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80;
             s = bob -w n1 -t 2-0; runs s",
        ),
        (
            "runs of the same name first",
            "",
            "p = bob -J train; q = bob -J test; pass 5m; end q; pass 9h; end p; x = cy -w n1 -c 60 -t 2:00:00;
             big = ada -w n1 -c 80; t = bob -w n1 -J test; s = bob -w n1 -J train; waits s; runs t",
        ),
        (
            "an array's own tasks above all",
            "",
            "p = bob --array 1-2; x = cy -w n1 -c 60 -t 11:00:00; pass 8h; s = bob -w n1 -c 18 --array 1-3;
             big = ada -w n1 -c 80; pass 10m; end p p; waits big; end s; runs s",
        ),
        (
            "a prediction kills nothing",
            "",
            "p = bob; pass 10m; end p; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1;
             pass 2h; end x; pass 5h; runs s; waits big; end s; runs big",
        ),
        (
            "after a long wait only limits count",
            "",
            "p = bob; pass 10m; end p; x = cy -w n1 -c 60 -t 30:00:00; big = ada -w n1 -c 80; pass 25h;
             s = bob -w n1; t = bob -w n1 -t 4:00:00; waits s; runs t",
        ),
    ]);
}

#[test]
fn placement_keeps_the_best_free() {
    tell(&[
        (
            "CPU jobs pack onto one CPU node",
            "",
            "a = ada -c 20; b = bob -c 20; on a n1; on b n1",
        ),
        (
            "the fullest that fits",
            "",
            "x = ada -w n2 -c 70; y = ada -w n3 -c 40; a = bob -c 10; b = bob -c 30; on a n2; on b n3",
        ),
        (
            "or spread",
            "scheduling.placement = 'spread'",
            "a = ada -c 20; b = bob -c 20; on a n1; on b n2",
        ),
        (
            "the commonest small cards go first",
            "",
            "a = ada --gpus 1 --array 1-5; on a n4 n5 n6 n7 n8",
        ),
        (
            "the large box stays whole",
            "",
            "a = ada --gpus a100:1; on a n7; b = bob --gpus 3; runs b",
        ),
        (
            "slices share a card",
            "",
            "a = ada --gpu-mem 4G; b = bob --gpu-mem 4G; on a n4; on b n4",
        ),
        (
            "large cards are for those who need them",
            "",
            "a = ada --gpu-mem 30G; b = bob --gpu-mem 50G; on a n7; on b n8",
        ),
    ]);
}

#[test]
fn a_crash_predicts_nothing() {
    tell(&[(
        "two of them",
        "",
        "p = bob --array 1-2; pass 1s; fail p p; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1; waits s",
    )]);
}

#[test]
fn a_sweep_is_no_shorter_than_its_task_that_still_runs() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("--array 1-3");
    sim.pass(60);
    sim.exit("1_1", 0);
    let predicted = |sim: &Sim| sim.cluster.view().predict(&sim.task("1_3"), None);
    assert_eq!(predicted(&sim), Some(60));
    sim.pass(3600);
    assert_eq!(predicted(&sim), Some(3600));
}

#[test]
fn a_job_that_waits_for_one_without_a_limit_does_not_idle_the_lab() {
    tell(&[
        (
            "short jobs pass, for as long as that one runs",
            "",
            "x = cy -w n8 --gpus 1; boost ada 99h; big = ada --gpus 3; s = bob -w n8 --gpus 1 -t 30 --array 1-9;
             long = bob -w n8 --gpus 1 -t 31; runs s*2; pass 10m; end s s; runs s*2; pass 1s; end x; end s; runs s*1;
             end s; runs big; waits long",
        ),
        (
            "so do those that end before a limit that it waits for too",
            "",
            "x = cy -w n8 --gpus 1; y = cy -w n8 --gpus 1 -t 5:00:00; boost ada 99h; big = ada --gpus 3;
             long = bob -w n8 --gpus 1 -t 6:00:00; waits long; s = bob -w n8 --gpus 1 -t 4:00:00; runs s",
        ),
        (
            "a limit on another node proves nothing",
            "",
            "y = cy -w n1 -t 30-0; x = cy -w n8 --gpus 1; boost ada 99h; big = ada --gpus 3; s = bob -w n8 --gpus 1 -t 60; waits s",
        ),
        (
            "it claims one more place each day",
            "",
            "x = cy -w n1; y = cy -w n2; z = cy -w n3; big = ada -c 80; pass 25h; s = bob -w n2; runs s; pass 24h;
             t = bob -w n3; waits t; u = bob -w n2; runs u",
        ),
    ]);
}

#[test]
fn a_gpu_job_joins_those_that_have_run_longest() {
    let mut sim = Sim::new(&[machine(32, "a100", 8), machine(32, "a100", 8)]);
    sim.submit("-w n2 --gpus 1");
    sim.pass(5 * 3600);
    sim.submit("-w n1 --gpus 5");
    let nodes = ["--gpus 1", "--gpus 3"].map(|options| {
        let id = sim.submit(options);
        sim.shares(&id).remove(0).node
    });
    assert_eq!(nodes, ["n2", "n1"], "unless it fills a node");
}

#[test]
fn any_number_of_blocked_jobs_hides_no_later_one() {
    let mut sim = Sim::new(&[machine(8, "", 0)]);
    sim.submit("-c 4 -t 60");
    for mib in 1..=520 {
        let blocked = submission(
            &format!("-c {} -t 1-0 --mem {mib}M", if mib == 1 { 8 } else { 1 }),
            sim.cluster.now(),
        );
        sim.apply(submit_command("ada", blocked.unwrap())).unwrap();
    }
    let [long, short] =
        ["-c 4 -t 1-0 --nice=10000", "-c 4 -t 1 --nice=10000"].map(|options| sim.submit(options));
    assert_eq!(sim.states(&format!("{long} {short}")), "PD R");
}
