//! Seeded days of random events. The simulation checks its invariants after each.

use crate::sim::{Sim, machine, service_command};
use labq::cluster::{Action, NodeEvent, Service};
use proptest::{prelude::*, test_runner::RngSeed};

pub const REQUESTS: [&str; 15] = [
    "",
    "-c 3",
    "--gpus 1",
    "--gpus 2 --mem 9G",
    "-N 2 -n 3",
    "--exclusive",
    "--gpus 1 --preemptible",
    "-c 2 --array 0-2 --preemptible --no-requeue",
    "-c 2 -t 2",
    "--array 0-4",
    "--array 1-9:2%2 --gpus 1",
    "--array 0-2 -d aftercorr:ID",
    "-d afterok:ID --kill-on-invalid-dep yes",
    "-d singleton --no-requeue",
    "--begin now+100 --deadline now+500",
];

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn happen(sim: &mut Sim, kind: u8, choice: usize) {
    let tasks = sim.tasks("");
    let task = tasks.get(choice % tasks.len().max(1));
    let id = task.map_or("1".to_string(), |task| {
        match task.indices.as_ref().and_then(|set| set.last()) {
            Some(index) if !choice.is_multiple_of(3) => format!("{}_{index}", task.job),
            _ => task.job.to_string(),
        }
    });
    let node = format!("n{}", 1 + choice % 3);
    let user = ["ada", "bob"][choice / 64 % 2];
    let actions = [
        Action::Cancel,
        Action::Hold { for_owner: true },
        Action::Release,
        Action::Requeue {
            hold: false,
            from: None,
        },
    ];
    match kind {
        0..6 => {
            _ = sim.try_submit(
                user,
                &REQUESTS[choice % REQUESTS.len()].replace("ID", id.split('_').next().unwrap()),
            )
        }
        6..10 => _ = sim.act("admin", &id, actions[usize::from(kind) - 6]),
        10 => sim.reboot(&node),
        11 => sim.hear(&node, NodeEvent::Disconnected),
        12 => sim.restart_head(),
        13 => sim.pass(choice as u64 % 300),
        14 => {
            let service = if choice.is_multiple_of(4) {
                Service::Resume
            } else {
                Service::Down
            };
            sim.apply(service_command(&node, None, service)).unwrap();
            sim.settle();
        }
        _ => {
            let running: Vec<_> = tasks
                .iter()
                .filter(|task| task.state.holds_allocation())
                .collect();
            if let Some(task) = running.get(choice % running.len().max(1)) {
                sim.exit(&task.label().to_string(), choice as i32 % 2);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn nothing_is_lost_and_everything_ends(events in prop::collection::vec((0..19u8, 0..10_000usize), 60)) {
        let mut sim = Sim::new(&[machine(4, "a100", 2), machine(4, "a100", 1), machine(2, "", 0)]);
        for (kind, choice) in events { happen(&mut sim, kind, choice); }

        for node in ["n1", "n2", "n3"] {
            sim.apply(service_command(node, None, Service::Resume)).unwrap();
        }
        sim.settle();
        sim.restart_head();
        sim.pass(600);
        while let Some(oldest) = sim.cluster.stored_state().tasks.into_iter().min_by_key(|task| (task.attempt.is_none(), task.job)) {
            let id = oldest.label().to_string();
            match (&oldest.attempt, &oldest.hold) {
                (Some(_), _) => sim.exit(&id, 0),
                (None, Some(_)) => _ = sim.act("admin", &id, Action::Release).unwrap(),
                (None, None) => {
                    // On an idle cluster nothing else can keep the oldest job waiting.
                    prop_assert_eq!(sim.reason(&id).code, "DependencyNeverSatisfied");
                    sim.act("admin", &id, Action::Cancel).unwrap();
                }
            }
        }
        prop_assert!(sim.live.values().all(|attempts| attempts.is_empty()));
        for first in sim.tasks("").iter().filter(|task| task.id == task.job) {
            let job = sim.store.find_job(first.job).unwrap().unwrap();
            let tasks = sim.tasks(&first.job.to_string());
            let count = job.request.array.as_ref().map_or(1, |indices| indices.len());
            prop_assert_eq!([tasks.iter().map(|task| task.count()).sum(), job.counts.count(|state| state.is_final())], [count; 2]);
        }
    }
}
