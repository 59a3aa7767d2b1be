//! The memory of cards: what the driver keeps, old drivers, GPUs that use the box's RAM, and limits on slices.

use super::mock::*;
use crate::{
    lab::{Lab, assert_has, until},
    vm::guest::{Init, in_vm},
};

/// Of 24G less 512M, two slices of 12G do not fit, and one of 11.5G fits beside one.
fn slices_leave_the_reserve(lab: &Lab) {
    until("the reserve is seen", || {
        gpus(lab)[0]["reserved_memory_mib"] == 512
    });
    lab.submit("--gpu-mem 12G --mem 1G", "sleep 600");
    let second = lab.submit("--gpu-mem 12G --mem 1G", "true");
    lab.output_of("--gpu-mem 11776M --mem 1G", "true");
    assert_eq!(lab.job(&second)["state"], "PENDING");
}

#[test]
fn slices_leave_what_the_driver_reserves() {
    let (lab, driver) = lab_with(&cards(1));
    driver.set_value(0, "reserved", 512);
    slices_leave_the_reserve(&lab);
}

#[test]
fn an_old_driver_tells_its_memory_and_processes_through_older_calls() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    driver.compile(&lab, "libnvidia-ml.so.1", "-DOLD_DRIVER");
    driver.set_value(0, "reserved", 500);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    let outsider = driver.run_outside("python", 0, 9216, 'C');
    assert_has(&await_states(&lab, "outside")[0]["reason"], "python, 9G");
    drop(outsider);
    slices_leave_the_reserve(&lab);
}

#[test]
fn a_gpu_without_memory_of_its_own_has_the_ram_of_the_box() {
    let lab = head();
    let mut all = cards(1);
    all[0].model = "NVIDIA GB10";
    all[0].memory_mib = -1;
    Driver::install(&lab, "n1", &all).start_worker(&lab, "n1", "--cpus 8 --mem 800M");
    assert_eq!(await_states(&lab, "free")[0]["unified_memory"], true);
    let slice = lab.submit("--gpu-mem 600M", "sleep 600");
    assert_eq!(lab.await_state(&slice, "RUNNING")["memory_mib"], 600);
    let large = lab.submit("--mem 300M", "true");
    lab.output_of("--gpu-mem 100M --mem 100M", "true");
    assert_eq!(lab.job(&large)["state"], "PENDING");
    lab.labq("submit --gpu-mem 2G --wrap true")
        .fails(1, "the most is 800M");
}

#[test]
fn a_node_says_that_slices_are_only_watched() {
    let (lab, _driver) = lab_with(&cards(1));
    assert_eq!(await_states(&lab, "free")[0]["slices"], "watched");
    assert_has(lab.labq("nodes").ok(), "GPU slices watched");
}

#[test]
#[ignore = "needs the VM"]
fn a_driver_that_offers_a_limit_gets_one_for_each_slice_before_the_job_starts() {
    in_vm(Init::Bare, || {
        let lab = head();
        let driver = Driver::install(&lab, "n1", &cards(1));
        driver.set_value(0, "limits", 1);
        driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
        assert_has(lab.labq("nodes").ok(), "GPU slices limited by the driver");
        lab.output_of("--gpus 1", "true");
        let script = "cat ../n1-driver/limits; cut -d: -f3 /proc/self/cgroup";
        let output = lab.output_of("--gpu-mem 6G", script);
        let cgroup = output.lines().last().unwrap();
        let limit = format!("GPU-0 /sys/fs/cgroup{cgroup} 0 {}", 6_u64 << 30);
        assert_eq!(output, format!("{limit}\n{cgroup}\n"));
        assert_has(
            driver.gpu_test(&lab).ok(),
            "the driver refuses a job more than its slice",
        );

        // It offers a limit, and then refuses it.
        driver.set_value(0, "limits", 2);
        lab.output_of("--gpu-mem 6G", "true");
        assert_has(lab.log("n1"), "its slice was only watched");
    });
}
