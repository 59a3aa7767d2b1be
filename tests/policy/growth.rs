//! The shortcuts that keep a long queue and a large cluster cheap.

use crate::sim::{Sim, machine, submission, submit_command};
use labq::{model::Time, store::blob};

#[test]
fn only_a_job_that_could_be_next_has_the_scheduler_plan() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    for options in ["-c 4", "-c 4"] {
        sim.submit(options);
    }
    let mut plans_after = |options: &str| {
        let new = submission(options, sim.cluster.now()).unwrap();
        sim.apply(submit_command("ada", new)).unwrap();
        sim.cluster.schedule()
    };
    assert_eq!(
        ["-c 4", "--hold", "-c 2"].map(&mut plans_after),
        [false, false, true]
    );
}

#[test]
fn the_first_24_blocked_jobs_claim_nodes_and_the_rest_stay_open() {
    let mut sim = Sim::new(&vec![machine(4, "", 0); 30]);
    for node in 1..=30 {
        sim.submit(&format!("-w n{node} -c 3 -t {node}"));
    }
    let large: Vec<String> = (0..30)
        .map(|user| sim.try_submit(&format!("user{user}"), "-c 4").unwrap())
        .collect();
    let small: Vec<String> = (0..7).map(|_| sim.submit("-c 1 -t 1000")).collect();
    let mut nodes: Vec<String> = small[..6]
        .iter()
        .map(|id| sim.shares(id)[0].node.clone())
        .collect();
    nodes.sort();
    assert_eq!(nodes, ["n25", "n26", "n27", "n28", "n29", "n30"]);
    assert_eq!(sim.reason(&small[6]).code, "Priority");

    sim.exit("1", 0);
    assert_eq!(sim.shares(&large[0])[0].node, "n1");
}

#[test]
fn a_script_that_is_submitted_again_during_its_expiry_is_kept() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    let wanted = blob(b"wanted".to_vec());
    let other = blob(b"other".to_vec());
    sim.store.put_blob(&wanted).unwrap();
    sim.store.put_blob(&other).unwrap();
    let began: Time = sim.cluster.now();
    let unused = sim.store.unused_blobs(began).unwrap();
    assert!(unused.contains(&wanted.digest));

    let new = labq::cluster::Submission {
        script: wanted.clone(),
        ..submission("", began).unwrap()
    };
    sim.apply(submit_command("ada", new)).unwrap();
    sim.settle();
    sim.store.forget_blobs(&unused, began).unwrap();
    assert_eq!(
        [&wanted, &other].map(|one| sim.store.blob(&one.digest).unwrap().is_some()),
        [true, false]
    );
}

#[test]
fn a_long_series_of_starts_is_spread_over_passes_that_follow_at_once() {
    let mut sim = Sim::new(&vec![machine(1, "", 0); 100]);
    sim.apply(submit_command(
        "ada",
        submission("--array 1-20", sim.cluster.now()).unwrap(),
    ))
    .unwrap();
    let cluster = &mut sim.cluster;
    let mut starts = Vec::new();
    while cluster.next_timer() == Some(cluster.now()) {
        cluster.schedule_briefly();
        starts.push(cluster.take_orders().len());
    }
    assert_eq!(starts, [8, 8, 4]);
}

#[test]
fn a_copy_of_the_cluster_stays_as_it_was_while_the_cluster_goes_on() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    for options in ["-t 10", "--array 1-3", "-d afterok:1"] {
        sim.submit(options);
    }
    let copy = sim.cluster.clone();
    let state = copy.stored_state();
    let reasons = labq::explain::reasons(copy.view(), &[2, 3]);
    sim.exit("1", 0);
    sim.pass(60);
    assert_ne!(sim.cluster.stored_state(), state);
    assert_eq!(copy.stored_state(), state);
    assert_eq!(labq::explain::reasons(copy.view(), &[2, 3]), reasons);
}
