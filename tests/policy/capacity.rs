//! Reports on capacity and waits, against figures that are worked out by hand.

use crate::sim::{START, Sim, machine, service_command};
use labq::{api::Report, cluster::Service, head::report::Reporter, model::*};

const HOUR: u64 = 3600;

fn report(sim: &Sim, by: Grouping, since: Time) -> Report {
    let reporter = Reporter::new(&sim.store, &sim.cluster, None);
    reporter.of_lab(by, (since, sim.cluster.now())).unwrap()
}

/// Two boxes of two cards. For two hours ada holds both a100s and bob waits for one. Then he has it for two more,
/// while the other box is drained.
fn four_hours() -> Sim {
    let vision = GroupRules {
        members: vec!["ada".into(), "bob".into()],
        ..GroupRules::default()
    };
    let settings = Settings {
        groups: [("vision".to_string(), vision)].into(),
        ..Settings::default()
    };
    let mut sim = Sim::with_settings(settings, &[machine(8, "a100", 2), machine(8, "t4", 2)]);
    sim.try_submit("ada", "--gpus a100:2").unwrap();
    sim.try_submit("bob", "--gpus a100:1").unwrap();
    sim.try_submit("eve", "").unwrap();
    sim.pass(2 * HOUR);
    sim.exit("1", 0);
    sim.apply(service_command("n2", None, Service::Drain))
        .unwrap();
    sim.pass(2 * HOUR);
    sim
}

#[test]
fn capacity_counts_cards_in_service_and_hours_in_which_fitting_ones_were_taken() {
    let whole = report(&four_hours(), Grouping::User, START);
    let capacity = whole.capacity.unwrap();
    let figures = [
        capacity.gpu_hours,
        capacity.held,
        capacity.waited_for_gpu_hours,
        capacity.hours_all_taken,
    ];
    assert_eq!(
        figures.map(|figure| (figure * 1000.0).round()),
        [12_000.0, 500.0, 2000.0, 2000.0]
    );
    let waits = (
        whole.total.median_wait_minutes,
        whole.total.p95_wait_minutes,
    );
    assert_eq!(waits, (Some(0.0), Some(120.0)));
}

#[test]
fn a_period_before_the_record_has_no_capacity() {
    let sim = four_hours();
    let earlier = START.minus_seconds(70 * 24 * HOUR);
    let by_month = report(&sim, Grouping::Month, earlier);
    assert_eq!(by_month.capacity.unwrap().since, START);
    let (first, last) = (&by_month.rows[0], by_month.rows.last().unwrap());
    assert_eq!((first.capacity_gpu_hours, first.gpu_hours), (None, 0.0));
    assert_eq!(last.gpu_hours, 6.0);
    let known = &report(&sim, Grouping::Month, START).rows[0];
    assert_eq!(known.capacity_gpu_hours.map(f64::round), Some(12.0));
}

#[test]
fn groups_add_up_their_members() {
    let rows = report(&four_hours(), Grouping::Group, START).rows;
    let figures = Vec::from_iter(
        rows.iter()
            .map(|row| (row.key.as_str(), row.gpu_hours, row.started)),
    );
    assert_eq!(figures, [("vision", 6.0, 2), ("", 0.0, 1)]);
}
