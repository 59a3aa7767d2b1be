//! Cards that fail: only their own jobs end, and they come back unaided.

use super::mock::*;
use crate::lab::{Lab, assert_has, is_alive, until};

/// A job that stays on its first card, and completes on any later one.
fn start_job(lab: &Lab) -> (String, String) {
    let id = lab.submit(
        "--gpus 1",
        "[ -e pid ] || { echo $$ >pid; exec sleep 600; }; echo $LABQ_GPU_UUIDS >second",
    );
    (id, lab.read_when_written("pid"))
}

#[test]
fn a_card_that_falls_off_the_bus_takes_only_its_own_job_which_runs_again() {
    let mut all = cards(3);
    let (lab, driver) = lab_with(&all);
    let (id, pid) = start_job(&lab);
    let neighbour = lab.submit("--gpus 1", &wait_for("done"));
    await_states(&lab, "held held free");
    all[0].error = GPU_IS_LOST;
    driver.set(&all);
    assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 2);
    assert!(!is_alive(&pid));
    assert_eq!(lab.read("second"), "GPU-2\n");
    assert_has(
        lab.labq(&format!("show {id}")).ok(),
        "on n1, GPU 0 has fallen off the bus",
    );
    await_states(&lab, "faulty held free");
    lab.write("done", "");
    assert_eq!(lab.await_state(&neighbour, "COMPLETED")["starts"], 1);

    driver.set(&cards(3));
    await_states(&lab, "free free free");
}

#[test]
fn a_fatal_xid_withholds_a_card_until_an_admin_clears_it() {
    let (lab, driver) = lab_with(&cards(2));
    let (id, _) = start_job(&lab);
    // These are one program's fault.
    for xid in [13, 31, 43] {
        driver.raise_xid(1, xid);
    }
    driver.raise_xid(0, 48);
    lab.await_state(&id, "COMPLETED");
    assert_has(
        lab.labq(&format!("show {id}")).ok(),
        "GPU 0 reported Xid 48 (a double-bit memory error)",
    );
    for daemon in ["n1", "head"] {
        lab.kill(daemon);
    }
    lab.start("head");
    lab.labq("node resume n1 --gpu 0")
        .fails(5, "n1 is not connected");
    lab.start("n1");
    let both = lab.submit("--gpus 2", "true");
    await_states(&lab, "faulty free");
    lab.await_reason(&both, "Xid 48");
    assert_has(lab.labq("doctor n1").stdout, "labq node resume n1 --gpu 0");
    lab.labq("node resume n1 --gpu 0").ok();
    lab.await_state(&both, "COMPLETED");
}

#[test]
fn a_job_that_dies_of_its_card_before_labq_notices_is_not_blamed() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(2));
    let mut worker = lab.worker_command("n1", "--allow-root --cpus 4 --mem 4G");
    driver.use_in(&mut worker);
    worker.env("LABQ_PROBE_INTERVAL_MS", "60000");
    lab.add_daemon("n1", worker);
    let id = lab.submit(
        "--gpus 1 --no-requeue",
        &format!("echo >began; {}; exit 1", wait_for("crash")),
    );
    lab.read_when_written("began");
    driver.raise_xid(0, 79);
    lab.write("crash", "");
    assert_has(
        &lab.await_state(&id, "NODE_FAIL")["reason"]["text"],
        "Xid 79",
    );
}

#[test]
fn a_card_is_watched_while_the_head_is_away() {
    let (lab, driver) = lab_with(&cards(2));
    let (id, pid) = start_job(&lab);
    lab.kill("head");
    driver.raise_xid(0, 119);
    until("the job is ended", || !is_alive(&pid));
    lab.start("head");
    assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 2);
}

#[test]
fn a_card_that_hangs_or_crashes_the_library_ends_no_job() {
    let mut all = cards(2);
    let (lab, driver) = lab_with(&all);
    let (id, pid) = start_job(&lab);
    all[0].error = HANGS;
    driver.set(&all);
    await_nodes_saying(&lab, "GPU 0 does not answer");
    assert_eq!(lab.output_of("--gpus 1", "echo $LABQ_GPU_UUIDS"), "GPU-1\n");
    all[0].error = CRASHES;
    driver.set(&all);
    await_nodes_saying(&lab, "it crashes the process that asks it");
    assert_eq!(lab.output_of("", "echo fine"), "fine\n");
    driver.set(&cards(2));
    await_states(&lab, "held free");
    assert!(is_alive(&pid) && lab.job(&id)["starts"] == 1);
}

#[test]
fn a_card_that_is_gone_for_good_can_be_forgotten() {
    let (lab, driver) = lab_with(&cards(2));
    lab.kill("n1");
    driver.set(&cards(2)[1..]);
    lab.start("n1");
    await_states(&lab, "faulty free");
    lab.labq("node resume n1 --gpu 0").ok();
    assert_eq!(await_states(&lab, "free")[0]["index"], 1);
    assert_eq!(
        lab.output_of("--gpus 1", "echo $CUDA_VISIBLE_DEVICES"),
        "0\n"
    );
}

#[test]
fn a_drained_card_stays_out_with_its_reason_across_restarts() {
    let (lab, _driver) = lab_with(&cards(2));
    lab.labq("node drain n1 --gpu 0 --reason 'the fan rattles'")
        .ok();
    lab.labq("node drain n1 --gpu 5")
        .fails(3, "n1 has no GPU 5");
    lab.call("POST", "nodes/n1/down?gpu=0", "")
        .refused(400, "drain the card");
    for daemon in ["n1", "head"] {
        lab.kill(daemon);
    }
    for daemon in ["head", "n1"] {
        lab.start(daemon);
    }
    await_states(&lab, "drained free");
    assert_has(lab.labq("gpus").ok(), "the fan rattles");
    assert_eq!(lab.output_of("--gpus 1", "echo $LABQ_GPU_UUIDS"), "GPU-1\n");
    lab.labq("node resume n1 --gpu 0").ok();
    await_states(&lab, "free free");
}

#[test]
fn a_node_that_cannot_launch_does_not_eat_the_queue() {
    let lab = head();
    lab.add_worker("n1", "--cpus 1 --mem 1G");
    let entries = std::fs::read_dir(lab.dir("n1").join("worker"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let spool = entries.into_iter().find(|path| path.is_dir()).unwrap();
    std::fs::remove_dir(&spool).unwrap();
    let id = lab.submit("--array 1-20", "true");
    lab.await_reason(&id, "failed 3 launches in a row");
    std::fs::create_dir(&spool).unwrap();
    lab.labq("node resume n1").ok();
    lab.await_state(&id, "COMPLETED");
}
