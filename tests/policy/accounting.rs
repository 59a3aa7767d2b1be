//! Reports against the attempts that they add up, retention, series and advice.

use crate::{
    random_days::seeded,
    sim::{START, Sim},
    story::lab,
};
use labq::{cluster::Action, model::*};
use proptest::prelude::*;

const GROUPINGS: [Grouping; 6] = [
    Grouping::User,
    Grouping::Account,
    Grouping::Partition,
    Grouping::Node,
    Grouping::GpuType,
    Grouping::Job,
];
const REQUESTS: [&str; 6] = [
    "-c 3",
    "--gpus 2 -A grant",
    "--gpu-mem 3G -w n4",
    "--gpu-mem 6G -w n4",
    "-N 3 --gpus-per-node 1",
    "--array 1-2",
];

fn total(sim: &Sim, by: Grouping, from: Time, to: Time) -> Sums {
    let mut sums = Sums::default();
    for row in sim
        .store
        .totals(by, (None, Site::Lab), from, to, &sim.cluster.open_charges())
        .unwrap()
        .rows
        .values()
    {
        sums.add(row);
    }
    sums
}

fn end(sim: &mut Sim, attempt: &Attempt, choice: u64) {
    for share in &attempt.allocation {
        let card = |&index: &u32| GpuUse {
            index,
            measured_ms: 4,
            busy_ms: 1,
            energy_millijoules: Some(choice),
            ..GpuUse::default()
        };
        let usage = Usage {
            user_cpu_ms: Some(choice),
            gpus: share.gpus.iter().map(card).collect(),
            ..Usage::default()
        };
        let exit = Some(Exit::Code(choice as i32 % 2));
        sim.report(
            &share.node,
            Outcome {
                exit,
                usage,
                ..Outcome::unmeasured(attempt.id, Ending::Exited)
            },
        );
    }
}

fn play(events: Vec<(u8, u64)>) -> Sim {
    let mut sim = lab("");
    for (kind, choice) in events {
        let running: Vec<Task> = sim
            .tasks("")
            .into_iter()
            .filter(|task| task.state == State::Running)
            .collect();
        match (kind, running.get(choice as usize % running.len().max(1))) {
            (0..3, _) => {
                _ = sim
                    .try_submit(
                        ["ada", "bob"][usize::from(kind) % 2],
                        REQUESTS[choice as usize % REQUESTS.len()],
                    )
                    .unwrap()
            }
            (3, Some(task)) => {
                _ = sim.act(
                    "admin",
                    &task.label().to_string(),
                    Action::Requeue {
                        hold: false,
                        from: None,
                    },
                )
            }
            (4..7, Some(task)) => end(&mut sim, task.attempt.as_ref().unwrap(), choice),
            _ => sim.leap(choice),
        }
    }
    sim.leap(1);
    sim
}

fn events() -> impl Strategy<Value = Vec<(u8, u64)>> {
    prop::collection::vec((0..10u8, 0..150_000u64), 40)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn totals_equal_the_sum_of_their_attempts(events in events(), cuts in [0.0..1.0f64, 0.0..1.0f64]) {
        let sim = play(events);
        let now = sim.cluster.now();
        let [from, to] = [cuts[0].min(cuts[1]), cuts[0].max(cuts[1])].map(|cut| START.plus_millis((now.millis_since(START) as f64 * cut) as u64));
        let attempts: Vec<Attempt> = sim.tasks("").iter().flat_map(|task| sim.store.attempts(task.id).unwrap()).collect();
        let sum = |figure: &dyn Fn(&Attempt) -> u64| attempts.iter().map(figure).sum::<u64>() as i64;
        let overlap = |one: &Attempt| one.ended_at.unwrap_or(now).min(to).millis_since(one.started_at.max(from));
        let cpus = |one: &Attempt| one.allocation.iter().map(|share| u64::from(share.cpus)).sum::<u64>();
        // In thousandths of a card. The slices are of 12G.
        let cards = |share: &NodeAllocation| share.gpu_memory_mib.map_or(share.gpus.len() as u64 * 1000, |mib| mib * 1000 / 12_288);

        let whole = total(&sim, Grouping::User, START, now);
        let middle = total(&sim, Grouping::User, from, to);
        prop_assert_eq!(middle[Measure::CpuHeld], sum(&|one| overlap(one) * cpus(one)));
        prop_assert_eq!(middle[Measure::GpuHeld], sum(&|one| overlap(one) * one.allocation.iter().map(cards).sum::<u64>()));
        prop_assert_eq!(middle[Measure::Started], sum(&|one| u64::from((from..to).contains(&one.started_at))));
        prop_assert_eq!(whole[Measure::CpuUsed], sum(&|one| one.usage.cpu_ms().unwrap_or(0)));
        prop_assert_eq!(whole[Measure::Millijoules], sum(&|one| one.usage.energy_millijoules().unwrap_or(0)));
        prop_assert_eq!(whole[Measure::WaitedMs], sum(&|one| one.started_at.millis_since(one.queued_at)));
        prop_assert_eq!(whole[Measure::Failed], sum(&|one| u64::from(one.state == State::Failed)));
        let length = |one: &Attempt| one.ended_at.unwrap_or(now).millis_since(one.started_at);
        prop_assert_eq!(whole[Measure::GpuUsed], sum(&|one| length(one) * 250 * one.usage.gpus.len() as u64));
        for by in GROUPINGS {
            let mut parts = total(&sim, by, START, from);
            parts.add(&total(&sim, by, from, to));
            parts.add(&total(&sim, by, to, now));
            prop_assert_eq!(parts, whole, "by {:?}", by);
        }
    }

    #[test]
    fn forgetting_old_jobs_leaves_the_totals_right(events in events()) {
        let mut sim = play(events);
        sim.leap(86_400);
        let now = sim.cluster.now();
        let everything = |sim: &Sim| total(sim, Grouping::Node, Time(0), Time(START.0 * 2));
        let before = everything(&sim);
        while sim.store.forget_jobs(now, now).unwrap() {}
        prop_assert_eq!(everything(&sim), before);
        prop_assert!(sim.tasks("").iter().all(|task| sim.cluster.job(task.job).is_some()));
        let widened = sim.store.totals(Grouping::User, (None, Site::Lab), START, now, &[]).unwrap();
        prop_assert_eq!((widened.from, widened.to), (Period::Day.around(START).0, now));
    }

    #[test]
    fn a_thinned_series_keeps_its_mean_and_its_peak(samples in prop::collection::vec((1..5000u64, 0..64u8), 1..3000)) {
        let mut series = Series::default();
        let mut until_ms = 0;
        for &(millis, level) in &samples {
            until_ms += millis;
            series.add(Point { until_ms, cpus: Some(level.into()), memory_mib: Some(level.into()), ..Point::default() });
        }
        let starts = [0].into_iter().chain(series.points.iter().map(|point| point.until_ms));
        let area: f64 = series.points.iter().zip(starts).map(|(point, start)| f64::from(point.cpus.unwrap()) * (point.until_ms - start) as f64).sum();
        let exact: u64 = samples.iter().map(|&(millis, level)| millis * u64::from(level)).sum();
        prop_assert!((area - exact as f64).abs() <= exact as f64 * 1e-4);
        prop_assert!((samples.len().min(MAX_POINTS / 4)..=MAX_POINTS).contains(&series.points.len()));
        let peak = series.points.iter().filter_map(|point| point.memory_mib).max();
        prop_assert_eq!(peak, samples.iter().map(|&(_, level)| level.into()).max());
    }
}

#[test]
fn advice_comes_where_the_gap_is_large() {
    let fine = || Efficiency {
        seconds: 3600,
        cpus: 8,
        cpu: Some(0.7),
        memory_mib: 65_536,
        peak_memory_mib: Some(40_000),
        gpus: 4,
        gpu: Some(0.9),
        ..Efficiency::default()
    };
    for (efficiency, state, advice) in [
        (fine(), State::Completed, ""),
        (
            Efficiency {
                peak_memory_mib: Some(6144),
                ..fine()
            },
            State::Completed,
            "had 64G, peaked at 6G: try --mem 8G",
        ),
        (
            Efficiency {
                peak_memory_mib: Some(6144),
                ..fine()
            },
            State::Failed,
            "",
        ),
        (fine(), State::OutOfMemory, ""),
        (
            Efficiency {
                gpu: Some(0.2),
                unused_gpus: 3,
                ..fine()
            },
            State::Running,
            "4 GPUs, 3 never used: try --gpus 1",
        ),
        (
            Efficiency {
                gpu: Some(0.2),
                cpu: Some(0.97),
                ..fine()
            },
            State::Completed,
            "GPU at 20% with every core busy: ask for more cores",
        ),
        (
            Efficiency {
                cpu: Some(0.125),
                ..fine()
            },
            State::Completed,
            "8 CPUs, 1.0 busy on average: try 2 in all",
        ),
        (
            Efficiency {
                time_limit: Some(172_800),
                ..fine()
            },
            State::Completed,
            "allowed 2d, took 1h: with --time 2:00:00 it may start sooner",
        ),
        (
            Efficiency {
                cpu: None,
                gpu: None,
                peak_memory_mib: None,
                ..fine()
            },
            State::Completed,
            "",
        ),
    ] {
        assert_eq!(labq::explain::advice(&efficiency, state).join("; "), advice);
    }
}
