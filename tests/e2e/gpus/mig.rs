//! MIG instances that an admin has made.

use super::mock::*;
use crate::{
    lab::{Lab, assert_has, until},
    vm::guest::{Init, in_vm},
};

const THREE: [(&str, i32); 3] = [("1g.10gb", 9728), ("1g.10gb", 9728), ("3g.40gb", 40192)];

/// Card 0, with the minor 1, is split in three. Card 1 is whole.
fn split_box(lab: &Lab) -> Driver {
    let mut all = cards(2);
    all[0].mig = true;
    let driver = Driver::install(lab, "n1", &all);
    driver.split(&all[0], &THREE);
    driver
}

fn types(lab: &Lab) -> String {
    let types = gpus(lab)
        .into_iter()
        .map(|gpu| format!("{}={}", gpu["index"], gpu["type"].as_str().unwrap()));
    types.collect::<Vec<_>>().join(" ")
}

#[test]
fn instances_are_handed_out_by_type_or_size_one_to_a_job() {
    let lab = head();
    let driver = split_box(&lab);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    assert_eq!(types(&lab), "0=1g.10gb 1=rtx4090 2=1g.10gb 3=3g.40gb");
    assert_eq!(lab.get("nodes/n1")["notes"], serde_json::json!([]));
    for (options, visible) in [
        ("--gpus 1g.10gb:1", "MIG-0\n"),
        ("--gres gpu:3g.40gb", "MIG-2\n"),
        ("--gpu-mem 10G", "MIG-0\n"),
        ("--gpus 1 --gpu-mem 40G", "MIG-2\n"),
    ] {
        assert_eq!(
            lab.output_of(options, "echo $CUDA_VISIBLE_DEVICES"),
            visible
        );
    }
    assert_eq!(lab.output_of("--gpus 1", "echo $LABQ_GPU_UUIDS"), "GPU-1\n");
    lab.labq("submit --gpus 1g.10gb:2 --wrap true")
        .fails(1, "a program can use one");

    let script = format!("{}; sleep 600", driver.allocate(2000));
    for _ in 0..2 {
        lab.submit("--gpu-mem 2G", &script);
    }
    await_states(&lab, "held free held free");
    until("the memory is seen", || {
        gpus(&lab)[2]["jobs"][0]["used_memory_mib"] == 2000
    });
}

#[test]
fn a_fault_of_the_card_is_one_of_all_its_instances_and_a_new_split_is_none() {
    let lab = head();
    let driver = split_box(&lab);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    driver.raise_xid(0, 95);
    await_states(&lab, "faulty free faulty faulty");

    let mut all = cards(2);
    all[0].mig = true;
    driver.split(&all[0], &[]);
    assert_has(
        &await_states(&lab, "unsupported free")[0]["reason"],
        "has no instances",
    );
    lab.labq("submit --gpus 2 --wrap true").fails(1, "GPU");
    driver.set(&cards(2));
    await_states(&lab, "free free");
    assert_eq!(types(&lab), "0=rtx4090 1=rtx4090");
}

fn a_job_opens_only_its_own_instance() {
    let lab = head();
    let driver = split_box(&lab);
    lab.write(
        "devices",
        "Character devices:\n195 nvidia\n239 nvidia-caps\n",
    );
    let mut minors = "config 1\nmonitor 2\n".to_string();
    for instance in 0..3 {
        let first = 138 + 9 * instance;
        minors += &format!(
            "gpu1/gi{instance}/access {first}\ngpu1/gi{instance}/ci0/access {}\n",
            first + 1
        );
    }
    driver.put("proc/nvidia-caps/mig-minors", &minors);
    let mounts = "mount --bind devices /proc/devices; mount --bind ../n1-driver/proc /proc/driver";
    driver.start_worker_with_mounts(&lab, "n1", mounts);
    let files = DeviceFiles::make(
        &lab,
        "195:0 195:1 195:255 239:2 239:138 239:139 239:147 239:156 239:157",
    );
    for (options, opened) in [
        ("--gpus 3g.40gb:1", "195:1 195:255 239:156 239:157 \n"),
        ("--gpus 1", "195:0 195:255 \n"),
        ("", "195:255 \n"),
    ] {
        assert_eq!(lab.output_of(options, &files.try_each()), opened);
    }
}

#[test]
#[ignore = "needs root"]
fn on_this_kernel_a_job_opens_only_its_own_instance() {
    a_job_opens_only_its_own_instance();
}

#[test]
#[ignore = "needs the VM"]
fn on_cgroup_v2_a_job_opens_only_its_own_instance() {
    in_vm(Init::Bare, a_job_opens_only_its_own_instance);
}
