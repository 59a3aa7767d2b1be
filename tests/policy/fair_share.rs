//! Who goes first.

use crate::{
    sim::{Sim, machine},
    story::tell,
};

#[test]
fn the_next_card_goes_to_whoever_has_used_least() {
    tell(&[
        (
            "one job passes a hundred",
            "",
            "a = ada --array 1-100 --gpus 1; runs a*7; b = bob --gpus 1; waits b; end a; runs b a*6",
        ),
        (
            "two sweeps share evenly",
            "",
            "a = ada --array 1-100 --gpus 1; b = bob --array 1-100 --gpus 1; end a a a; runs a*4 b*3; end b;
             runs a*4 b*3",
        ),
        (
            "past use counts",
            "",
            "p = ada -w n7 --gpus 1; pass 5h; end p; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1;
             b = bob -w n7 --gpus 1; end x; runs b; waits a",
        ),
        (
            "and survives a restart",
            "",
            "p = ada -w n7 --gpus 1; pass 5h; end p; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1;
             b = bob -w n7 --gpus 1; restart; end x; runs b",
        ),
        (
            "running jobs count",
            "",
            "r = ada --gpus 1 -w n4; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; end x;
             runs b",
        ),
        (
            "a GPU outweighs sixteen cores",
            "",
            "p = ada --gpus 1 -c 1; q = bob -c 16; pass 1h; end p q; x = cy -w n7 --gpus 1;
             a = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; end x; runs b",
        ),
        (
            "old use fades",
            "scheduling.half_life = '1h'",
            "p = ada -w n7 --gpus 1; pass 5h; end p; pass 10h; q = bob -w n7 --gpus 1; pass 1h; end q;
             x = cy -w n7 --gpus 1; b = bob -w n7 --gpus 1; a = ada -w n7 --gpus 1; end x; runs a",
        ),
        (
            "but not within a day",
            "",
            "p = ada -w n7 --gpus 1; pass 5h; end p; pass 10h; q = bob -w n7 --gpus 1; pass 1h; end q;
             x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; end x; runs b",
        ),
        (
            "equals go in order of arrival",
            "",
            "x = cy -w n7 --gpus 1; b = bob -w n7 --gpus 1; a = ada -w n7 --gpus 1; end x; runs b",
        ),
    ]);
}

#[test]
fn weights_nice_and_boosts_adjust_the_order() {
    tell(&[
        (
            "a user's weight",
            "users.bob.weight = 2.5",
            "x = cy --array 1-7 --gpus 1; a = ada --array 1-50 --gpus 1 -c 1; b = bob --array 1-50 --gpus 1 -c 1;
             end x x x x x x x; runs a*2 b*5",
        ),
        (
            "a group's weight",
            "groups.vision = { members = ['bob'], weight = 2 }",
            "x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; end x; runs b",
        ),
        (
            "nice orders one's own jobs",
            "",
            "x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 --nice=10; b = ada -w n7 --gpus 1; end x; runs b",
        ),
        (
            "nice lets others pass",
            "",
            "x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 --nice=100; b = bob -w n7 --gpus 1; end x; runs b",
        ),
        (
            "a boost passes everyone",
            "",
            "x = admin -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 25h; b = admin -w n7 --gpus 1 --nice=-1000000;
             end x; runs b",
        ),
        ("only an admin boosts", "", "refused ada --nice=-1 => admin"),
        (
            "a partition's priority comes before use",
            "partitions.all.default = true\npartitions.urgent.priority = 1",
            "x = bob -w n7 --gpus 1; a = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1 -p urgent; pass 1h; end x;
             runs b",
        ),
    ]);
}

#[test]
fn a_long_wait_beats_heavy_use() {
    tell(&[
        (
            "after a day",
            "",
            "p = ada -c 80; pass 1h; end p; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 25h;
             b = bob -w n7 --gpus 1; end x; runs a",
        ),
        (
            "not before",
            "",
            "p = ada -c 80; pass 1h; end p; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 23h;
             b = bob -w n7 --gpus 1; end x; runs b",
        ),
        (
            "a sweep that keeps starting is not starving",
            "",
            "a = ada --array 1-100 --gpus 1; pass 20h; end a; pass 10h; b = bob --gpus 1; end a; runs b",
        ),
    ]);
}

#[test]
fn waiting_makes_use_count_less_but_not_in_a_sweep() {
    tell(&[
        (
            "twice the use, and over four hours earlier",
            "",
            "p = ada -c 40; q = bob -c 20; pass 9h; end p q; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 5h;
             b = bob -w n7 --gpus 1; why b => it has waited 5h; end x; runs a",
        ),
        (
            "a hundred jobs",
            "",
            "p = ada -c 40; q = bob -c 20; pass 9h; end p q; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 --array 1-100;
             pass 20h; b = bob -w n7 --gpus 1; end x; runs b",
        ),
    ]);
}

#[test]
fn only_time_in_which_a_job_could_have_started_counts_as_waiting() {
    let steps = |waiting: &str| {
        format!("p = ada -c 80; pass 1h; end p; {waiting}; b = bob -w n7 --gpus 1; end x; runs b")
    };
    tell(&[
        ("a dependency", "", &steps("d = cy; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 -d afterany:2; pass 30h; end d")),
        ("a singleton", "", &steps("d = ada; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 -d singleton; pass 30h; end d")),
        (
            "a begin time that is moved",
            "",
            &steps("x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 --begin now+9days; pass 30h; update a --begin 2001-01-01"),
        ),
        ("a limit", "", &steps("limit ada 0 30h; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 31h")),
        ("maintenance", "", &steps("x = cy -w n7 --gpus 1; reserve n7 - - 0s 30h; a = ada -w n7 --gpus 1; pass 31h")),
        (
            "a short break takes nothing away",
            "",
            "p = ada -c 80; pass 1h; end p; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; pass 23h; limit ada 0 1h; pass 3h;
             b = bob -w n7 --gpus 1; end x; runs a",
        ),
    ]);
}

#[test]
fn a_job_pays_for_the_cards_that_it_strands() {
    let use_after = |jobs: &[&str]| {
        let mut sim = Sim::new(&[machine(32, "a100", 4)]);
        for options in jobs {
            sim.submit(options);
        }
        sim.cluster.view().recent_use("ada").round()
    };
    assert_eq!(use_after(&["-c 4"]), 4.0);
    assert_eq!(use_after(&["--gpus 1", "--gpus 1"]), 2.0 * (7.0 + 32.0));
    assert_eq!(use_after(&["--mem 0"]), 16.0 + 4.0 * 32.0);
    assert_eq!(use_after(&["--gpus 1 -c 32"]), 32.0 + 4.0 * 32.0);
    assert!(
        use_after(&["-c 4"; 8]) >= 32.0 + 3.9 * 32.0,
        "nor does it help to take them bit by bit"
    );
}
