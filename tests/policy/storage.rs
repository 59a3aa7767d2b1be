use crate::sim::{Sim, machine};
use labq::model::{Ending, Outcome};

fn lack_folder(sim: &mut Sim, id: &str) {
    let attempt = sim.task(id).attempt.unwrap();
    sim.report(
        &attempt.allocation[0].node,
        Outcome::unmeasured(attempt.id, Ending::NoFolder("/code".into())),
    );
}

#[test]
fn an_array_learns_from_one_task_where_its_folder_is_missing() {
    let mut sim = Sim::new(&[machine(1, "", 0), machine(1, "", 0)]);
    sim.submit("--array 0-99 --no-requeue");
    assert_eq!(sim.shares("1_0")[0].node, "n1");
    lack_folder(&mut sim, "1_0");
    assert!(sim.live["n1"].is_empty());
    sim.exit("1_1", 0);
    assert_eq!(sim.shares("1_0")[0].node, "n2");
}

#[test]
fn a_folder_that_no_node_has_fails_the_job_and_pauses_no_node() {
    let mut sim = Sim::new(&[machine(1, "", 0), machine(1, "", 0)]);
    for _ in 0..4 {
        let id = sim.submit("");
        for _ in 0..2 {
            lack_folder(&mut sim, &id);
        }
        assert_eq!(sim.states(&id), "F");
        assert!(
            sim.task(&id)
                .end
                .unwrap()
                .cause
                .to_string()
                .ends_with("a copy of it with --snapshot")
        );
    }
}
