//! However busy the lab is kept, every job starts. The simulation checks after each event that nothing is overbooked.

use crate::{
    random_days::seeded,
    sim::{Sim, machine},
    story::lab,
};
use labq::{cluster::Command, model::*};
use proptest::prelude::*;

const HOUR: u64 = 3600;

/// Keeps a job of each kind waiting until `id` starts, and returns how many hours that took. Each job of the feed
/// runs for the next of `lengths`, in hours. A job named `endless` never ends.
fn hours_behind(sim: &mut Sim, id: &str, feed: &[(&str, &str)], lengths: &[u64], most: u64) -> u64 {
    for hours in 0..=most {
        let now = sim.cluster.now();
        let is_over = |task: &Task| {
            let length = lengths[task.id as usize % lengths.len()] * HOUR;
            let length = length.min(task.request.resources.time_limit.unwrap_or(length));
            let has_run_so_long =
                |attempt: &Attempt| now.seconds_since(attempt.started_at) >= length;
            task.request.name != "endless" && task.attempt.as_deref().is_some_and(has_run_so_long)
        };
        while sim.states(id) == "PD" {
            let Some(over) = sim.cluster.stored_state().tasks.into_iter().find(is_over) else {
                break;
            };
            sim.exit(&over.label().to_string(), 0);
        }
        if sim.states(id) != "PD" {
            return hours;
        }
        top_up(sim, feed);
        sim.leap(HOUR);
    }
    panic!(
        "job {id} still waits after {most} hours: {:?}",
        sim.reason(id)
    );
}

fn top_up(sim: &mut Sim, feed: &[(&str, &str)]) {
    for (kind, (user, options)) in feed.iter().enumerate() {
        let name = format!("feed{kind}");
        let waits = |task: &Task| task.request.name == name && task.state == State::Pending;
        while !sim.cluster.stored_state().tasks.iter().any(waits) {
            sim.try_submit(user, &format!("-J {name} {options}"))
                .unwrap();
        }
    }
}

#[test]
fn a_five_node_job_starts_behind_an_endless_feed_without_limits() {
    let mut sim = lab("");
    let feed = [("bob", "--exclusive"), ("cy", "--exclusive")];
    // So much use puts its owner behind the feed for weeks.
    let earlier = sim.submit("-N 8 --exclusive");
    sim.leap(500 * HOUR);
    sim.exit(&earlier, 0);
    top_up(&mut sim, &feed);
    let id = sim.submit("-N 5 --exclusive");
    let hours = hours_behind(&mut sim, &id, &feed, &[2, 7, 3, 5, 1], 24 + 7);
    assert!(hours >= 24, "the feed did not keep it waiting: {hours}");
}

#[test]
fn a_job_that_never_ends_does_not_starve_one_that_another_node_could_take() {
    let mut sim = Sim::new(&[machine(4, "", 0), machine(4, "", 0)]);
    let earlier = sim.submit("-N 2 --exclusive");
    sim.leap(5000 * HOUR);
    sim.exit(&earlier, 0);
    sim.try_submit("cy", "-w n1 -J endless").unwrap();
    let feed = [("bob", "")];
    top_up(&mut sim, &feed);
    let id = sim.submit("-c 4 --nice=10000");
    assert!(hours_behind(&mut sim, &id, &feed, &[2, 7, 3, 5, 1], 48 + 7) >= 24);
}

const SMALL: [&str; 9] = [
    "--gpus 1 -t 20",
    "-c 40",
    "-c 30 -t 6:00:00",
    "--gpus 1",
    "--gpus a100:1 -t 1-0",
    "--gpu-mem 35G",
    "--exclusive",
    "-c 50 --preemptible",
    "--gpus 1 --preemptible",
];
const LARGE: [&str; 6] = [
    "-N 5 --exclusive",
    "-N 8 --exclusive -t 60",
    "--gpus 3",
    "-n 240",
    "-N 5 --gpus-per-node 1",
    "--gpu-mem 80G",
];

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn any_job_starts_behind_any_feed(
        kinds in prop::collection::vec(prop::sample::select(&SMALL[..]), 1..4),
        large in prop::sample::select(&LARGE[..]),
        lengths in prop::collection::vec(1..=6u64, 5),
        boosted_hours in prop::sample::select(&[0, 12][..]),
    ) {
        let mut sim = lab("");
        let boost = TemporaryRule {
            user: "bob".into(),
            kind: RuleKind::Boost,
            max: Quota::default(),
            until: sim.cluster.now().plus_seconds(boosted_hours * HOUR + 1),
            by: "admin".into(),
        };
        sim.apply(Command::SetTemporaryRule(boost)).unwrap();
        let feed = ["bob", "cy", "ada"].into_iter().zip(kinds).collect::<Vec<_>>();
        top_up(&mut sim, &feed);
        let id = sim.submit(&format!("{large} --nice=10000"));
        // A day, then what runs, then a turn for each kind that is older, then limits that it must assume.
        hours_behind(&mut sim, &id, &feed, &lengths, 24 + 6 + 6 * feed.len() as u64 + 24);
    }
}
