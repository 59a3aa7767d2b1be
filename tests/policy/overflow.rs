//! Tasks that go to another cluster.

use crate::sim::{Sim, machine};
use labq::{
    cluster::{Action, Command},
    model::*,
};

fn full_lab() -> Sim {
    let campus = RemoteCluster {
        overflow_after: 600,
        max_jobs: 10,
        ..RemoteCluster::default()
    };
    let settings = Settings {
        clusters: [("campus".to_string(), campus)].into(),
        ..Settings::default()
    };
    let mut sim = Sim::with_settings(settings, &[machine(1, "", 0)]);
    sim.submit("");
    sim
}

fn forwarded(sim: &Sim, id: &str) -> usize {
    let tasks = sim.tasks(id);
    tasks
        .iter()
        .filter(|task| task.forwarded().is_some())
        .count()
}

#[test]
fn an_array_overflows_when_it_has_waited_and_within_its_throttle() {
    let mut sim = full_lab();
    let array = sim.submit("--overflow campus --array 1-9%3");
    sim.pass(599);
    assert_eq!(forwarded(&sim, &array), 0);
    sim.pass(1);
    assert_eq!(forwarded(&sim, &array), 3);
    sim.exit("1", 0);
    assert!(
        sim.tasks(&array)
            .iter()
            .all(|task| task.state == State::Pending)
    );
}

#[test]
fn a_cancel_does_not_wait_for_a_cluster_that_has_left_the_configuration() {
    let mut sim = full_lab();
    let job = sim.submit("-M campus");
    sim.reboot("n1");
    sim.apply(Command::Reconfigure(Settings::default().into()))
        .unwrap();
    sim.act("ada", &job, Action::Cancel).unwrap();
    assert_eq!(sim.task(&job).state, State::Cancelled);
}
