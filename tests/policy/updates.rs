//! An update changes what it names, where that can take effect, and nothing else.

use crate::sim::{Sim, machine};
use labq::{
    cluster::{Action, NodeEvent},
    model::Code,
};

#[test]
fn updating_a_running_job_does_not_release_its_singleton_successor() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    sim.submit("-J train -t 60");
    sim.submit("-J train -d singleton");
    for options in ["-t 120", "--comment note", "-J train"] {
        sim.update("1", options).unwrap();
        sim.update("2", options).unwrap();
        assert_eq!(sim.states("1 2"), "R PD", "{options}");
    }
    sim.update("1", "-J other").unwrap();
    assert_eq!(sim.states("2"), "R");
}

#[test]
fn finished_tasks_and_attempts_keep_the_request_that_they_ran_with() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("--array 0-2 --mem 100M -o old-%a");
    sim.exit("1_0", 1);
    let finished = sim.task("1_0");
    let updated = sim.update("1", "--mem 1G -o new-%a").unwrap();
    assert!(
        updated.tasks == 1
            && labq::explain::update_notices(&updated)[0].contains("leaves out 1 running task"),
        "{updated:?}"
    );
    sim.restart_head();
    assert_eq!(sim.task("1_0"), finished);
    let output = |sim: &Sim, id: &str| sim.task(id).request.output.clone().unwrap();
    assert_eq!(
        [output(&sim, "1_1"), output(&sim, "1_2")],
        ["old-%a", "new-%a"]
    );

    sim.act(
        "ada",
        "1_0",
        Action::Requeue {
            hold: false,
            from: None,
        },
    )
    .unwrap();
    assert_eq!(output(&sim, "1_0"), "new-%a");
    let first_attempt = sim.store.attempts(finished.id).unwrap().remove(0);
    assert_eq!(
        sim.task("1_0").request_of(&first_attempt),
        &finished.request
    );
}

#[test]
fn a_running_job_refuses_what_it_could_not_act_on() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    sim.submit("-o %x.out");
    let before = sim.task("1");
    for options in [
        "--mem 1G",
        "-o other",
        "--signal USR1@60",
        "--nice=5",
        "-d singleton",
        "-b now+60",
        "-J other",
    ] {
        assert_eq!(
            sim.update("1", options).unwrap_err().code,
            Code::Conflict,
            "{options}"
        );
    }
    assert_eq!(sim.task("1"), before);
}

#[test]
fn a_new_deadline_shortens_a_running_jobs_time() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    sim.pass(100);
    sim.update("1", "--deadline now+60").unwrap();
    assert_eq!(sim.task("1").attempt.unwrap().time_limit, Some(160));
}

#[test]
fn while_its_node_is_away_a_job_can_be_shortened_and_not_extended() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("-t 10");
    sim.hear("n1", NodeEvent::Disconnected);
    assert_eq!(
        sim.update("1", "-t 20").unwrap_err().code,
        Code::Unavailable
    );
    sim.update("1", "-t 5").unwrap();
    assert_eq!(sim.task("1").attempt.unwrap().time_limit, Some(300));
}
