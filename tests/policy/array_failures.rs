//! A broken node or card must not eat an array, and a broken script must not cost anyone a node.

use crate::sim::{Sim, machine, service_command};
use labq::{
    cluster::{Action, Service},
    explain,
    model::{EventKind, NodeAllocation, State},
};

/// n1 has four GPUs, and n2 has two.
fn lab() -> Sim {
    Sim::new(&[machine(16, "a100", 4), machine(16, "a100", 2)])
}

/// The index and the share of each running task of job 1.
fn running(sim: &Sim) -> Vec<(u32, NodeAllocation)> {
    let tasks = sim.cluster.tasks_of(1, None);
    tasks
        .filter_map(|task| Some((task.index()?, task.running_attempt()?.allocation[0].clone())))
        .collect()
}

/// Fails those of job 1's tasks that `fails` picks, as soon as they start.
fn fail_at_once(sim: &mut Sim, fails: impl Fn(u32, &NodeAllocation) -> bool) {
    while let Some((index, _)) = running(sim)
        .into_iter()
        .find(|(index, share)| fails(*index, share))
    {
        sim.exit(&format!("1_{index}"), 9);
    }
}

/// Runs job 1 until nothing of it runs. The tasks that do not fail at once succeed after ten seconds.
fn run(sim: &mut Sim, fails: impl Fn(u32, &NodeAllocation) -> bool) {
    while !running(sim).is_empty() {
        fail_at_once(sim, &fails);
        let good = running(sim);
        sim.pass(10);
        for (index, _) in good {
            fail_at_once(sim, &fails);
            sim.exit(&format!("1_{index}"), 0);
        }
    }
}

fn count(sim: &Sim, state: State) -> u64 {
    sim.store.find_job(1).unwrap().unwrap().counts.of(state)
}

fn reports(sim: &Sim) -> Vec<String> {
    let events = sim.store.events(1, None, 10_000).unwrap();
    events
        .iter()
        .filter(|event| matches!(event.kind, EventKind::FailsAt { .. }))
        .map(|event| explain::event_detail(&event.kind))
        .collect()
}

fn on_n2(_: u32, share: &NodeAllocation) -> bool {
    share.node == "n2"
}

#[test]
fn a_broken_node_costs_a_handful_of_tasks_and_is_reported_once() {
    for (options, lost, place) in [
        ("--gpus 1", 5, "on GPU 0,1 of n2"),
        ("-c 8", 5, "on n2"),
        ("--gpus 2", 4, "on GPU 0,1 of n2"),
    ] {
        let mut sim = lab();
        sim.submit(&format!("--array 1-60 {options}"));
        run(&mut sim, on_n2);
        assert!(count(&sim, State::Failed) <= lost, "{options}");
        assert_eq!(count(&sim, State::Pending), 0, "{options}");
        let [report] = &reports(&sim)[..] else {
            panic!("{options}: {:?}", reports(&sim));
        };
        assert!(report.contains(place), "{report}");
    }
}

#[test]
fn a_broken_card_is_avoided_and_its_neighbours_are_not() {
    let mut sim = lab();
    sim.submit("--array 1-60 --gpus 1");
    let on_the_card = |_, share: &NodeAllocation| share.node == "n1" && share.gpus == [2];
    fail_at_once(&mut sim, on_the_card);
    assert_eq!((count(&sim, State::Failed), running(&sim).len()), (3, 5));
    let reason = sim.reason("1_60").text;
    assert!(reason.contains("keeps off GPU 2 of n1"), "{reason}");

    let other = sim.try_submit("bob", "--gpus 1").unwrap();
    assert_eq!(sim.shares(&other)[0].gpus, [2]);
    sim.exit(&other, 0);
    run(&mut sim, on_the_card);
    // One more has tried the card again.
    assert_eq!(count(&sim, State::Completed), 56);
}

#[test]
fn while_the_good_tasks_take_a_day_single_tasks_try_the_broken_node_ever_more_seldom() {
    let mut sim = lab();
    sim.submit("--array 1-60 --gpus 1");
    for minute in 0..24 * 60 {
        fail_at_once(&mut sim, on_n2);
        sim.leap(60);
        if minute == 100 {
            sim.restart_head();
        }
    }
    assert!((5..=10).contains(&count(&sim, State::Failed)));
}

#[test]
fn an_array_that_has_only_the_broken_node_free_waits_for_another() {
    let mut sim = lab();
    sim.submit("--array 1-60 --gpus 1 --hold");
    let other = sim.try_submit("bob", "--gpus 4").unwrap();
    sim.act("ada", "1", Action::Release).unwrap();
    fail_at_once(&mut sim, on_n2);
    assert_eq!((count(&sim, State::Failed), running(&sim).len()), (4, 0));
    sim.exit(&other, 0);
    run(&mut sim, on_n2);
    assert_eq!(count(&sim, State::Completed), 55);
}

#[test]
fn a_wrong_script_fails_to_its_end_and_blames_no_node() {
    for machines in [1, 2, 5] {
        let mut sim = Sim::new(&vec![machine(16, "a100", 2); machines]);
        sim.submit("--array 1-100 --gpus 1");
        fail_at_once(&mut sim, |_, _| true);
        assert_eq!(count(&sim, State::Failed), 100, "{machines} nodes");
        assert!(reports(&sim).is_empty());
    }
}

#[test]
fn tasks_that_fail_by_their_parameters_blame_no_node() {
    for period in [2, 3, 7] {
        let mut sim = lab();
        sim.submit("--array 1-126 --gpus 1");
        run(&mut sim, |index, _| index % period == 1);
        assert_eq!(count(&sim, State::Failed), u64::from(126 / period));
        assert_eq!(count(&sim, State::Pending), 0);
        assert_eq!(reports(&sim), [""; 0], "one in {period}");
    }
}

#[test]
fn an_array_whose_first_tasks_are_wrong_soon_has_all_cards_again() {
    let mut sim = Sim::new(&[machine(16, "a100", 4)]);
    sim.submit("--array 1-20 --gpus 1");
    fail_at_once(&mut sim, |index, _| index <= 3);
    assert!(running(&sim).len() < 4);
    sim.pass(120);
    assert_eq!(running(&sim).len(), 4);
}

#[test]
fn a_release_a_resume_or_a_reboot_gives_the_node_back() {
    let mends: [fn(&mut Sim); 3] = [
        |sim| _ = sim.act("ada", "1", Action::Release).unwrap(),
        |sim| _ = sim.apply(service_command("n2", None, Service::Resume)),
        |sim| sim.reboot("n2"),
    ];
    for mend in mends {
        let mut sim = lab();
        sim.submit("--array 1-60 --gpus 1");
        fail_at_once(&mut sim, on_n2);
        mend(&mut sim);
        sim.settle();
        assert_eq!(running(&sim).len(), 6);
        // The guard is as quick as before if the node is still broken.
        fail_at_once(&mut sim, on_n2);
        assert_eq!(count(&sim, State::Failed), 8);
    }
}

#[test]
fn two_broken_nodes_do_not_eat_an_array_whose_good_node_is_busy() {
    let mut sim = Sim::new(&vec![machine(16, "a100", 1); 3]);
    sim.submit("--array 1-60 --gpus 1 --hold");
    let other = sim.try_submit("bob", "--gpus 1 -w n3").unwrap();
    sim.act("ada", "1", Action::Release).unwrap();
    let is_broken = |_, share: &NodeAllocation| share.node != "n3";
    fail_at_once(&mut sim, is_broken);
    assert_eq!(count(&sim, State::Failed), 6);
    sim.exit(&other, 0);
    run(&mut sim, is_broken);
    assert!(count(&sim, State::Completed) >= 52);
}

#[test]
fn a_scripts_own_failures_neither_spread_nor_end_the_avoidance_of_a_broken_card() {
    let mut sim = Sim::new(&[machine(16, "a100", 4)]);
    sim.submit("--array 1-80 --gpus 1");
    run(&mut sim, |index, share| share.gpus == [1] || index % 5 == 0);
    assert_eq!(count(&sim, State::Pending), 0);
    assert!(count(&sim, State::Failed) <= 16 + 5);
    let [report] = &reports(&sim)[..] else {
        panic!("{:?}", reports(&sim));
    };
    assert!(report.contains("on GPU 1 of n1"), "{report}");
}

#[test]
fn a_card_that_met_a_few_wrong_indices_is_back_after_a_minute() {
    let mut sim = lab();
    sim.submit("--array 1-200 --gpus 1");
    for _ in 0..8 {
        fail_at_once(&mut sim, |index, _| (7..=9).contains(&index));
        sim.pass(10);
        for (index, _) in running(&sim) {
            fail_at_once(&mut sim, |index, _| (7..=9).contains(&index));
            sim.exit(&format!("1_{index}"), 0);
        }
    }
    assert_eq!((count(&sim, State::Failed), running(&sim).len()), (3, 6));
}

#[test]
fn failures_while_the_good_node_was_drained_do_not_weaken_the_guard() {
    let mut sim = lab();
    sim.apply(service_command("n1", None, Service::Drain))
        .unwrap();
    sim.submit("--array 1-100 --gpus 1");
    fail_at_once(&mut sim, |index, _| index <= 30);
    sim.apply(service_command("n1", None, Service::Resume))
        .unwrap();
    sim.settle();
    fail_at_once(&mut sim, on_n2);
    assert!(count(&sim, State::Failed) <= 34);
}
