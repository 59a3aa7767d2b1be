//! Finding cards, and saying what is wrong with a card or its driver.

use super::mock::*;
use crate::lab::{Ran, assert_has};
use serde_json::{Value, json};

#[test]
fn cards_are_found_and_asked_for_by_short_names() {
    let mut all = cards(3);
    all[1].model = "NVIDIA A100-SXM4-80GB";
    all[1].memory_mib = 81920;
    all[2].model = "NVIDIA L4";
    all[2].memory_mib = 23034;
    let (lab, _driver) = lab_with(&all);
    let facts = |gpu: &Value| {
        json!([
            gpu["index"],
            gpu["type"],
            gpu["uuid"],
            gpu["minor"],
            gpu["memory_mib"],
            gpu["pci_address"]
        ])
    };
    let expected = [
        json!([0, "rtx4090", "GPU-0", 2, 24576, "0000:1a:00.0"]),
        json!([1, "a100", "GPU-1", 1, 81920, "0000:1b:00.0"]),
        json!([2, "l4", "GPU-2", 0, 23034, "0000:1c:00.0"]),
    ];
    assert_eq!(
        await_states(&lab, "free free free")
            .iter()
            .map(facts)
            .collect::<Vec<_>>(),
        expected
    );
    for (options, uuid) in [
        ("--gpus a100:1", "GPU-1\n"),
        ("--gpus 1 --gpu-mem 40G", "GPU-1\n"),
        ("--gres gpu:l4 --gpu-mem 24G", "GPU-2\n"),
    ] {
        assert_eq!(lab.output_of(options, "echo $LABQ_GPU_UUIDS"), uuid);
    }
    lab.labq("submit --gpus 2 --gpu-mem 40G --wrap true")
        .fails(1, "40G");
    assert_has(
        lab.labq("doctor n1").stdout,
        "NVIDIA A100-SXM4-80GB with 80G; ask for it as a100",
    );
}

#[test]
fn a_driver_that_loads_late_is_picked_up() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    driver.plug_in("0000:1a:00.0", "0x10de", "0x030000");
    driver.fail_with(DRIVER_NOT_LOADED);
    driver.start_worker(&lab, "n1", "--cpus 4 --mem 4G");
    await_nodes_saying(&lab, "the NVIDIA driver is not loaded");
    driver.fail_with(0);
    await_states(&lab, "free");
    assert_eq!(lab.get("nodes/n1")["notes"], json!([]));

    // Once the card is known, a job for it is taken even while the driver is away.
    lab.kill("n1");
    driver.fail_with(DRIVER_NOT_LOADED);
    lab.start("n1");
    await_states(&lab, "faulty");
    let id = lab.submit("--gpus 1", "true");
    lab.await_reason(&id, "has no working driver");
    driver.fail_with(0);
    lab.await_state(&id, "COMPLETED");
}

#[test]
fn with_seven_of_eight_cards_the_node_serves_seven_and_names_the_other() {
    let mut all = cards(8);
    let (lab, driver) = lab_with(&all);
    lab.kill("n1");
    let mut spare = all.remove(3);
    driver.set(&all);
    lab.start("n1");
    await_states(&lab, "free free free faulty free free free free");
    await_nodes_saying(&lab, "GPU 3 is missing");
    let given = lab.output_of("--gpus 7", "echo $LABQ_GPU_UUIDS $CUDA_VISIBLE_DEVICES");
    assert_eq!(
        given,
        "GPU-0,GPU-1,GPU-2,GPU-4,GPU-5,GPU-6,GPU-7 0,1,2,3,4,5,6\n"
    );
    let eight = lab.submit("--gpus 8", "true");
    lab.await_reason(&eight, "GPU 3");

    spare.uuid = "GPU-replacement".into();
    all.insert(3, spare);
    driver.set(&all);
    lab.await_state(&eight, "COMPLETED");
    assert_eq!(gpus(&lab)[3]["uuid"], "GPU-replacement");
}

#[test]
fn a_card_that_the_driver_never_offered_is_named_by_its_slot() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    for address in ["0000:1a:00.0", "0000:1b:00.0"] {
        driver.plug_in(address, "0x10de", "0x030200");
    }
    driver.start_worker(&lab, "n1", "--cpus 4 --mem 4G");
    await_nodes_saying(&lab, "does not offer the NVIDIA card at 0000:1b:00.0;");
    await_states(&lab, "free");
}

#[test]
fn after_a_driver_upgrade_jobs_run_on_and_new_ones_go_elsewhere() {
    let (lab, driver) = lab_with(&cards(2));
    let running = lab.submit("--gpus 1", &format!("echo >began; {}", wait_for("done")));
    lab.read_when_written("began");
    driver.fail_with(VERSION_MISMATCH);
    await_nodes_saying(&lab, "needs a reboot");
    let next = lab.submit("--gpus 1", "true");
    lab.await_reason(&next, "waits for a reboot");
    assert_eq!(lab.output_of("", "echo fine"), "fine\n");
    lab.kill("n1");
    lab.start("n1");
    Driver::install(&lab, "n2", &cards(1)).start_worker(&lab, "n2", "--cpus 2 --mem 2G");
    assert_eq!(lab.await_state(&next, "COMPLETED")["nodes"], "n2");
    lab.write("done", "");
    assert_eq!(lab.await_state(&running, "COMPLETED")["starts"], 1);
    await_states(&lab, "faulty faulty free");
}

#[test]
fn the_doctor_examines_a_box_that_has_no_worker_and_no_head() {
    let lab = crate::lab::Lab::empty();
    let mut all = cards(2);
    all[1].mig = true;
    let mut doctor = lab.labq_command("doctor");
    Driver::install(&lab, "box", &all).use_in(&mut doctor);
    let ran = Ran::of(&mut doctor);
    assert_eq!(ran.status, 1);
    for part in [
        "labq --worker",
        "RTX 4090 with 24G; ask for it as rtx4090",
        "nvidia-smi -i 1 -mig 0",
        "fork bomb",
    ] {
        assert_has(&ran.stdout, part);
    }
}

#[test]
fn bare_gpu_jobs_split_the_box_and_their_requests_stay_as_they_were() {
    let (lab, _driver) = lab_with(&cards(4));
    for id in [(); 4].map(|()| lab.submit("--gpus 1", "sleep 600")) {
        let job = lab.await_state(&id, "RUNNING");
        // A quarter of 8 CPUs and 8G, once an eighth is set aside.
        assert_eq!(json!([job["cpus"], job["memory_mib"]]), json!([1, 1792]));
        assert_eq!(
            job["request"]["resources"],
            json!({ "partitions": ["main"], "gpus": { "count": 1 } })
        );
    }
    await_states(&lab, "held held held held");
}
