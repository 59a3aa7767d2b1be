//! Commands that meet a job as it ends, and requeues.

use crate::sim::{Sim, control_command, machine, submit_command};
use labq::{
    cluster::{Action, NodeEvent},
    model::{Code, Ending, Exit, Outcome, Refusal, SignalTarget, State},
};

const REQUEUE: Action = Action::Requeue {
    hold: false,
    from: None,
};

/// The command is acknowledged, and has not reached the node yet.
fn send(sim: &mut Sim, id: &str, action: Action) -> Result<u64, Refusal> {
    let answer = sim.apply(control_command("ada", id.parse().unwrap(), action));
    hold_back_orders(sim);
    Ok(answer?.tasks)
}

fn hold_back_orders(sim: &mut Sim) {
    sim.cluster.schedule();
    sim.store.write(&sim.cluster.take_changes()).unwrap();
    sim.cluster.take_orders();
}

fn attempt_states(sim: &Sim, id: &str) -> Vec<State> {
    sim.store
        .attempts(sim.task(id).id)
        .unwrap()
        .iter()
        .map(|attempt| attempt.state)
        .collect()
}

fn own_requeue(sim: &Sim, id: &str) -> Action {
    Action::Requeue {
        hold: false,
        from: sim.task(id).attempt.map(|attempt| attempt.id),
    }
}

#[test]
fn a_script_that_exited_before_the_cancellation_came_keeps_its_outcome() {
    for (code, state) in [(0, "CD"), (3, "F")] {
        let mut sim = Sim::new(&[machine(1, "", 0)]);
        sim.submit("");
        send(&mut sim, "1", Action::Cancel).unwrap();
        sim.exit("1", code);
        assert_eq!(sim.states("1"), state);
    }
}

#[test]
fn a_script_that_exited_before_the_preemption_came_does_not_run_again() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("--preemptible");
    let ordinary = crate::sim::submission("", sim.cluster.now()).unwrap();
    sim.apply(submit_command("bob", ordinary)).unwrap();
    hold_back_orders(&mut sim);
    assert_eq!(sim.states("1"), "CG");
    sim.exit("1", 0);
    assert_eq!(sim.states("1 2"), "CD R");
}

#[test]
fn a_person_can_requeue_a_script_that_has_just_exited_and_its_record_stays_true() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    send(&mut sim, "1", REQUEUE).unwrap();
    sim.exit("1", 3);
    assert_eq!(attempt_states(&sim, "1"), [State::Failed, State::Running]);
}

#[test]
fn an_outcome_that_the_head_has_heard_of_survives_a_reboot_during_the_clean_up() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    let attempt = sim.task("1").attempt.unwrap().id;
    let exited = Outcome {
        exit: Some(Exit::Code(0)),
        ..Outcome::unmeasured(attempt, Ending::Exited)
    };
    sim.hear("n1", NodeEvent::Ending(exited));
    hold_back_orders(&mut sim);
    sim.reboot("n1");
    assert_eq!(attempt_states(&sim, "1"), [State::Completed]);
}

#[test]
fn nobody_can_requeue_a_job_while_it_is_being_cancelled() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    send(&mut sim, "1", Action::Cancel).unwrap();
    for action in [own_requeue(&sim, "1"), REQUEUE] {
        assert_eq!(
            send(&mut sim, "1", action).unwrap_err().code,
            Code::Conflict
        );
    }
    sim.connect("n1");
    assert_eq!(attempt_states(&sim, "1"), [State::Cancelled]);
    sim.act("ada", "1", REQUEUE).unwrap();
    assert_eq!(sim.states("1"), "R");
}

#[test]
fn a_job_that_keeps_requeueing_itself_waits_longer_each_time() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    let pause_after = |sim: &mut Sim, seconds_run| {
        sim.pass(seconds_run);
        sim.act("ada", "1", own_requeue(sim, "1")).unwrap();
        let mut waited = 0;
        while sim.states("1") == "PD" {
            assert_eq!(sim.reason("1").code, "BeginTime");
            sim.pass(1);
            waited += 1;
        }
        waited
    };
    let pauses = [1, 1, 1, 1, 1, 3600, 1].map(|seconds_run| pause_after(&mut sim, seconds_run));
    assert_eq!(pauses, [0, 0, 2, 4, 8, 0, 0]);
}

#[test]
fn a_requeued_pipeline_runs_in_order_again() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    for options in ["", "-d afterok:1", "-d afterok:2"] {
        let id = sim.submit(options);
        sim.exit(&id, 0);
    }
    for id in ["1", "2", "3"] {
        sim.act("ada", id, REQUEUE).unwrap();
    }
    assert_eq!(sim.states("1 2 3"), "R PD PD");
    sim.exit("1", 0);
    assert_eq!(sim.states("1 2 3"), "CD R PD");
}

#[test]
fn a_signal_is_refused_while_the_node_is_away_and_a_cancellation_waits_for_it() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("");
    sim.hear("n1", NodeEvent::Disconnected);
    let refusal = sim
        .act(
            "ada",
            "1",
            Action::Signal {
                signal: 10,
                target: SignalTarget::All,
            },
        )
        .unwrap_err();
    assert!(
        refusal.code == Code::Unavailable && refusal.detail.contains("n1, which is unreachable"),
        "{refusal}"
    );
    sim.act("ada", "1", Action::Cancel).unwrap();
    sim.restart_head();
    assert_eq!(sim.states("1"), "CA");
}
