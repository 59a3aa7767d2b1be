//! The time limits of kept shells and notebooks, and the warning before them.

use crate::{sim::Sim, story::lab};
use labq::explain;

fn warnings(sim: &Sim, id: &str) -> Vec<String> {
    let events = sim.store.events(id.parse().unwrap(), None, 100).unwrap();
    let warnings = events
        .iter()
        .filter(|event| event.kind.name() == "time_warning");
    warnings
        .map(|event| explain::event_detail(&event.kind))
        .collect()
}

#[test]
fn the_default_limit_yields_to_the_request_the_partition_and_the_configuration() {
    for (config, options, hours) in [
        ("", "--comment kept", Some(12)),
        ("", "--comment notebook", Some(12)),
        ("", "--comment interactive", None),
        ("", "--comment kept -t 48h", Some(48)),
        ("", "--comment kept -t unlimited", None),
        (
            "partitions.main = { default = true, max_time = '2h' }",
            "--comment kept",
            Some(2),
        ),
        ("defaults.kept_time = '3h'", "--comment notebook", Some(3)),
        ("defaults.kept_time = 'unlimited'", "--comment kept", None),
    ] {
        let mut sim = lab(config);
        let id = sim.submit(options);
        let limit = sim.task(&id).attempt.unwrap().time_limit;
        assert_eq!(limit, hours.map(|hours| hours * 3600), "{config} {options}");
    }
}

#[test]
fn the_owner_is_warned_once_before_each_limit() {
    let mut sim = lab("");
    let [kept, batch] = ["--comment kept", "-t 12h"].map(|options| sim.submit(options));
    sim.pass(11 * 3600 + 29 * 60);
    sim.restart_head();
    assert_eq!(warnings(&sim, &kept), [""; 0]);
    sim.pass(120);
    sim.restart_head();
    sim.pass(120);
    let first = "it reaches its time limit of 12h in 30m; `labq update 1 time=16h` extends it";
    assert_eq!(warnings(&sim, &kept), [first]);
    assert_eq!(warnings(&sim, &batch), [""; 0]);

    sim.update(&kept, "-t 16h").unwrap();
    sim.pass(4 * 3600);
    assert_eq!(warnings(&sim, &kept).len(), 2);
}

#[test]
fn no_longer_limit_is_suggested_than_the_partition_allows() {
    let mut sim = lab("partitions.main = { default = true, max_time = '2h' }");
    let [short, longest] =
        ["--comment kept -t 1h", "--comment kept"].map(|options| sim.submit(options));
    sim.pass(100 * 60);
    assert!(warnings(&sim, &short)[0].contains("time=2h`"));
    assert!(warnings(&sim, &longest)[0].contains("cannot be extended"));
}
