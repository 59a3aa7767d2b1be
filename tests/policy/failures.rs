use crate::sim::{Sim, machine};
use labq::{
    cluster::NodeEvent,
    model::{Ending, Exit, Outcome, Settings, State},
};

fn two_nodes() -> Sim {
    Sim::new(&[machine(2, "", 0), machine(2, "", 0)])
}

#[test]
fn a_silent_node_keeps_its_jobs_and_gets_no_more() {
    let mut sim = two_nodes();
    sim.submit("-w n1");
    sim.hear("n1", NodeEvent::Disconnected);
    sim.submit("-w n1");
    sim.pass(30 * 86_400);
    assert_eq!(
        (sim.states("1 2").as_str(), sim.reason("1").code.as_str()),
        ("R PD", "NodeUnreachable")
    );
    sim.connect("n1");
    assert_eq!(
        (sim.states("1 2").as_str(), sim.task("1").attempts),
        ("R R", 1)
    );
}

#[test]
fn a_configured_timeout_gives_a_node_up_until_it_returns() {
    let settings = Settings {
        node_timeout: Some(600),
        ..Settings::default()
    };
    let mut sim = Sim::with_settings(settings, &[machine(1, "", 0), machine(1, "", 0)]);
    sim.submit("");
    sim.hear("n1", NodeEvent::Disconnected);
    sim.pass(599);
    assert_eq!(sim.shares("1")[0].node, "n1");
    sim.pass(1);
    assert_eq!(sim.shares("1")[0].node, "n2");
    sim.connect("n1");
    assert!(sim.live["n1"].is_empty(), "the stale attempt is stopped");
    let next = sim.submit("");
    assert_eq!(sim.shares(&next)[0].node, "n1");
}

#[test]
fn reboots_requeue_a_job_five_times_unless_it_forbids_that() {
    let mut sim = Sim::new(&[machine(2, "", 0)]);
    sim.submit("");
    sim.submit("--no-requeue");
    for _ in 0..5 {
        sim.reboot("n1");
    }
    assert_eq!(
        (sim.states("1 2").as_str(), sim.task("1").attempts),
        ("R NF", 6)
    );
    sim.reboot("n1");
    assert_eq!(sim.states("1"), "NF");
}

#[test]
fn a_nodes_fault_sends_the_job_elsewhere_and_the_users_does_not() {
    let mut sim = two_nodes();
    let fail = |sim: &mut Sim, id: &str, ending: Ending| {
        let attempt = sim.task(id).attempt.unwrap();
        sim.report(
            &attempt.allocation[0].node,
            Outcome::unmeasured(attempt.id, ending),
        );
    };
    sim.submit("");
    fail(&mut sim, "1", Ending::NoAccount("no such user".into()));
    assert_eq!(sim.shares("1")[0].node, "n2");
    fail(&mut sim, "1", Ending::NoAccount("no such user".into()));
    sim.submit("");
    fail(&mut sim, "2", Ending::BadJob("no such folder".into()));
    assert_eq!(sim.states("1 2"), "NF F");
}

#[test]
fn losing_one_node_ends_the_attempt_on_all() {
    let mut sim = two_nodes();
    sim.submit("-N 2 --no-requeue");
    sim.reboot("n2");
    assert_eq!(sim.states("1"), "NF");
    assert!(sim.live["n1"].is_empty());
}

#[test]
fn a_repeated_or_stale_outcome_changes_nothing() {
    let mut sim = two_nodes();
    sim.submit("-w n1");
    let first = sim.task("1").attempt.unwrap().id;
    sim.reboot("n1");
    let second = sim.task("1");
    let exited = |attempt| Outcome {
        exit: Some(Exit::Code(3)),
        ..Outcome::unmeasured(attempt, Ending::Exited)
    };
    sim.report("n1", exited(first));
    sim.report("n2", exited(second.attempt.as_ref().unwrap().id));
    assert_eq!((second.state, &second), (State::Running, &sim.task("1")));
}

#[test]
fn a_job_tries_a_node_that_failed_it_again_after_longer_and_longer_pauses() {
    let mut sim = two_nodes();
    sim.hear("n2", NodeEvent::Disconnected);
    sim.submit("");
    for pause in [5, 20] {
        let attempt = sim.task("1").attempt.unwrap().id;
        sim.report(
            "n1",
            Outcome::unmeasured(attempt, Ending::BadNode("its prolog failed".into())),
        );
        sim.pass(pause - 1);
        assert_eq!(sim.states("1"), "PD");
        sim.pass(1);
        assert_eq!(sim.shares("1")[0].node, "n1");
    }
}
