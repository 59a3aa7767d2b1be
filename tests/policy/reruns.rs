//! `--retries` and `--requeue-on-timeout`.

use crate::{
    sim::{Sim, control_command, machine},
    story::tell,
};
use labq::{
    cluster::{Action, NodeEvent},
    model::{Ending, Outcome},
};

#[test]
fn a_failed_task_is_retried_after_a_pause_and_elsewhere_if_it_can() {
    tell(&[
        (
            "it runs again so often, and the pause doubles",
            "",
            "a = ada --retries 2 -w n1; fail a; why a => retry 1 of 2 follows in 2s; pass 2s; runs a; restart; \
             fail a; pass 3s; waits a; pass 1s; runs a; fail a; state a F",
        ),
        (
            "it goes to another node",
            "",
            "a = ada --retries 1 --gpus a2000:1; on a n4; fail a; pass 2s; on a n5",
        ),
        (
            "it takes the same node when the others stay busy",
            "",
            "b = bob --gpus 3 -w n8; a = ada --retries 1 --gpus a100:1; on a n7; fail a; pass 2s; \
             why a => keeps away from n7, where it failed; pass 10s; on a n7",
        ),
        (
            "a job that depends on it waits for the last attempt",
            "",
            "a = ada --retries 1; b = ada -d afterok:1; c = ada -d afternotok:1; fail a; waits b c; pass 2s; end a; runs b; waits c",
        ),
        (
            "--no-requeue forbids it",
            "",
            "refused ada --retries 1 --no-requeue => remove one",
        ),
    ]);
}

#[test]
fn a_task_that_fails_as_it_is_cancelled_is_not_retried() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    sim.submit("--retries 3");
    sim.apply(control_command("ada", 1.into(), Action::Cancel))
        .unwrap();
    sim.cluster.take_orders();
    sim.exit("1", 1);
    assert_eq!(sim.states("1"), "F");
}

#[test]
fn each_option_counts_only_its_own_kind_of_end() {
    let mut sim = Sim::new(&[machine(2, "", 0)]);
    sim.submit("-t 1 --requeue-on-timeout=2");
    sim.submit("-t 1 --retries 5");
    let time_out = |sim: &mut Sim, id: &str| {
        let attempt = sim.task(id).attempt.unwrap().id;
        sim.hear(
            "n1",
            NodeEvent::Ended(Outcome::unmeasured(attempt, Ending::TimedOut)),
        );
        sim.settle();
        sim.states(id)
    };
    assert_eq!([0; 3].map(|_| time_out(&mut sim, "1")), ["R", "R", "TO"]);
    assert_eq!(time_out(&mut sim, "2"), "TO");

    sim.act(
        "ada",
        "1",
        Action::Requeue {
            hold: false,
            from: None,
        },
    )
    .unwrap();
    assert_eq!(
        time_out(&mut sim, "1"),
        "R",
        "a person's requeue begins the count anew"
    );
    sim.exit("1", 1);
    assert_eq!(sim.states("1"), "F");
}
