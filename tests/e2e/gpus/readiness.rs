//! A box on which a new CUDA program would fail, although the open library works, gets no GPU jobs.

use super::mock::*;
use crate::{
    lab::{Lab, assert_has, is_alive, until},
    notify::{
        servers::{web, webhook_table},
        support::configure,
    },
};
use std::fs;

fn failed_tasks(lab: &Lab, id: &str) -> u64 {
    lab.job(id)["array"]["states"]["FAILED"]
        .as_u64()
        .unwrap_or(0)
}

#[test]
fn a_failed_job_has_the_driver_tried_afresh_before_the_next_starts() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(2));
    let mut worker = lab.worker_command("n1", "--allow-root --cpus 4 --mem 4G");
    driver.use_in(&mut worker);
    // So rarely that only a failure can bring a fresh probe.
    worker.env("LABQ_PROBE_INTERVAL_MS", "60000");
    lab.add_daemon("n1", worker);
    driver.fail_with(VERSION_MISMATCH);
    let id = lab.submit("--gpus 1 --array 1-50", "exit 9");
    await_nodes_saying(&lab, "no longer matches");
    await_states(&lab, "faulty faulty");
    lab.await_job(&id, |job| job["array"]["states"]["RUNNING"].is_null());
    assert!((1..=2).contains(&failed_tasks(&lab, &id)));
}

#[test]
fn a_card_in_a_mode_that_allows_no_context_gets_no_job_and_one_that_allows_one_is_not_shared() {
    let (lab, driver) = lab_with(&cards(2));
    driver.set_value(0, "compute_mode", 2);
    driver.set_value(1, "compute_mode", 3);
    await_states(&lab, "faulty free");
    until("the mode is seen", || gpus(&lab)[1]["slices"] == "none");
    assert_has(lab.labq("doctor n1").stdout, "nvidia-smi -i 0 -c DEFAULT");
    lab.submit("--gpu-mem 1G", "sleep 600");
    await_states(&lab, "faulty held");
    let second = lab.submit("--gpu-mem 1G", "true");
    lab.await_reason(&second, "compute mode Prohibited");
    driver.set_value(0, "compute_mode", 0);
    lab.await_state(&second, "COMPLETED");
}

#[test]
fn a_card_that_must_be_drained_keeps_its_job_and_one_that_needs_a_reboot_gives_it_up() {
    let (lab, driver) = lab_with(&cards(1));
    let id = lab.submit(
        "--gpus 1",
        "[ -e pid ] || { echo $$ >pid; exec sleep 600; }",
    );
    let pid = lab.read_when_written("pid");
    driver.set_value(0, "recovery", 4);
    await_nodes_saying(&lab, "GPU 0 must be drained and reset");
    assert!(is_alive(&pid) && gpus(&lab)[0]["utilization"] == 0);
    driver.set_value(0, "recovery", 2);
    lab.await_reason(&id, "GPU 0 on n1 needs a reboot");
    driver.set_value(0, "recovery", 0);
    assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 2);
}

#[test]
fn a_card_that_needs_a_reset_when_it_is_first_seen_is_named() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(2));
    driver.set_value(1, "recovery", 1);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    await_nodes_saying(&lab, "the driver's card 1 needs a reset");
}

#[test]
fn cards_wait_for_the_fabric_manager() {
    let (lab, driver) = lab_with(&cards(1));
    driver.set_value(0, "fabric_state", 2);
    await_nodes_saying(&lab, "waits for the fabric manager");
    driver.set_value(0, "fabric_status", 999);
    driver.set_value(0, "fabric_state", 3);
    await_nodes_saying(&lab, "was refused by the fabric manager");
    driver.set_value(0, "fabric_status", 0);
    await_states(&lab, "free");
}

#[test]
#[ignore = "needs root"]
fn older_cards_behind_switches_wait_for_the_fabric_managers_process() {
    let (lab, driver) = lab_with(&cards(1));
    driver.plug_in("0000:c4:00.0", "0x10de", "0x068000");
    await_nodes_saying(&lab, "waits for the fabric manager");
    lab.shell("cp /bin/sleep nv-fabricmanager").ok();
    lab.submit("", "exec ./nv-fabricmanager 600");
    await_states(&lab, "free");
}

#[test]
#[ignore = "needs root"]
fn uvm_is_loaded_if_it_is_missing_and_must_open() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    driver.put("module/nvidia/version", "580.1\n");
    let uvm = lab.path("uvm");
    let mounts = format!(
        "mkdir upper work; ln -s {} upper/nvidia-uvm; mount -t overlay -o lowerdir=/dev,upperdir=upper,workdir=work none /dev",
        uvm.display()
    );
    driver.start_worker_with_mounts(&lab, "n1", &mounts);
    await_states(&lab, "faulty");
    assert_has(lab.labq("doctor n1").stdout, "Install nvidia-modprobe");

    lab.write(
        "loader",
        format!("#!/bin/sh\necho \"$*\" >{}\n", uvm.display()),
    );
    lab.shell("install loader ../bin/nvidia-modprobe").ok();
    await_states(&lab, "free");
    assert_eq!(lab.read("uvm"), "-u -c 0\n");

    // A folder cannot be opened for writing, and the loader cannot mend that.
    fs::remove_file(lab.dir("bin/nvidia-modprobe")).unwrap();
    lab.shell("rm uvm; mkdir uvm").ok();
    await_nodes_saying(
        &lab,
        "cannot run CUDA, since /dev/nvidia-uvm does not open: Is a directory",
    );
}

#[test]
fn each_fatal_xid_withholds_its_own_card_whichever_listener_hears_it() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(7));
    driver.set_value(0, "hears_all", 1);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    for (card, xid) in (1..).zip([109, 110, 136, 155, 156, 158]) {
        driver.raise_xid(card, xid);
    }
    await_states(&lab, "free free faulty faulty faulty faulty faulty");
}

#[test]
fn an_array_that_fails_on_one_box_keeps_off_it_and_the_admins_hear_of_it() {
    let (lab, _driver) = lab_with(&cards(2));
    Driver::install(&lab, "n2", &cards(1)).start_worker(&lab, "n2", "--cpus 2 --mem 2G");
    let hooks = web(&lab, None);
    configure(&lab, &webhook_table(&lab, "ops"));
    let script = format!("[ $SLURMD_NODENAME = n1 ] || exit 9; {}", wait_for("go"));
    let id = lab.submit("--gpus 1 --array 1-14", &script);
    lab.await_reason(&format!("{id}_14"), "it keeps off GPU 0 of n2");
    assert_eq!(lab.output_of("--gpus 1", "echo $SLURMD_NODENAME"), "n2\n");
    lab.write("go", "");
    let notice = hooks.next().body;
    assert_eq!([&notice["event"], &notice["node"]], ["node_sick", "n2"]);
    lab.await_state(&id, "FAILED");
    assert_eq!(failed_tasks(&lab, &id), 3);
    assert_has(
        lab.labq(&format!("show {id}")).ok(),
        "3 tasks in a row failed within 1m on GPU 0 of n2",
    );
}
