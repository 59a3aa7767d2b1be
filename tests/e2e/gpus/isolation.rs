//! A job can open only the cards that it was given, and runs on cores near them.

use super::mock::*;
use crate::{
    lab::{Lab, Ran, assert_has},
    vm::guest::{Init, in_vm},
};
use nix::sched::{CpuSet, sched_getaffinity};
use std::os::unix::process::CommandExt;

/// Prints the minors that the kernel lets through. With no driver behind them, opening fails with another error.
const TRY_EACH: &str = "for minor in 0 1 2 254 255; do
    (: <$NODES/$minor) 2>&1 | grep -q 'not permitted' || echo -n \"$minor \"; done; echo \"[$CUDA_VISIBLE_DEVICES]\"";

fn jobs_open_only_their_own_cards() {
    let (lab, _driver) = lab_with(&cards(3));
    assert_has(&lab.get("nodes/n1")["enforcement"]["limits"], "gpus");
    // /tmp is often mounted without devices.
    let nodes = tempfile::tempdir_in("/dev").unwrap();
    let script = format!("NODES={}; {TRY_EACH}", nodes.path().display());
    lab.shell(&format!(
        "for n in 0 1 2 254 255; do mknod {}/$n c 195 $n; done",
        nodes.path().display()
    ))
    .ok();
    assert_eq!(lab.shell(&script).ok(), "0 1 2 254 255 []\n");
    assert_eq!(lab.output_of("", &script), "254 255 []\n");

    // Card 0 has the minor 2.
    lab.submit(
        "--gpus 1",
        &format!("{}; ({script}) >later; sleep 600", wait_for("restarted")),
    );
    await_states(&lab, "held free free");
    assert_eq!(lab.output_of("--gpus 2", &script), "0 1 254 255 [0,1]\n");
    assert_eq!(lab.output_of("--gpu-mem 1G", &script), "1 254 255 [0]\n");
    lab.write("try", &script);
    assert_eq!(
        lab.labq("run --gpus 2 bash try").ok(),
        "0 1 254 255 [0,1]\n"
    );
    assert_eq!(lab.labq("shell 2 -- bash try").ok(), "2 254 255 [0]\n");
    lab.kill("n1");
    lab.write("restarted", "");
    assert_eq!(lab.read_when_written("later"), "2 254 255 [0]\n");
    lab.start("n1");
}

#[test]
#[ignore = "needs root"]
fn on_this_kernel_jobs_open_only_their_own_cards() {
    jobs_open_only_their_own_cards();
}

#[test]
#[ignore = "needs the VM"]
fn on_cgroup_v2_jobs_open_only_their_own_cards() {
    in_vm(Init::Bare, jobs_open_only_their_own_cards);
}

#[test]
#[ignore = "needs root"]
fn without_a_filter_jobs_get_the_drivers_numbers() {
    let lab = Lab::empty();
    let driver = Driver::install(&lab, "n1", &cards(3));
    let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap();
    // The build folder may be closed to others.
    std::fs::remove_file(lab.dir("bin/labq")).unwrap();
    // In another process: a child that another test forks meanwhile would keep the file open, and so unable to run.
    lab.shell(&format!("install -m 755 {} ../bin/labq", crate::lab::LABQ))
        .ok();
    std::fs::create_dir(lab.dir("head")).unwrap();
    std::os::unix::fs::chown(lab.dir("head"), Some(nobody.uid.as_raw()), None).unwrap();
    let mut both = lab.daemon_command(
        "head",
        &format!(
            "--head --worker --name n1 --cpus 4 --mem 4G --listen {}",
            lab.http()
        ),
    );
    driver.use_in(both.uid(nobody.uid.as_raw()));
    lab.add_daemon("head", both);
    await_nodes_saying(&lab, "gpus");
    assert_has(
        lab.labq("doctor").stdout,
        "only CUDA_VISIBLE_DEVICES keeps a job off other GPUs",
    );
    let _outsider = driver.run_outside("python", 0, 100, 'C');
    await_states(&lab, "outside free free");
    let mut submit = lab.labq_command(
        "submit --gpus 2 --wrap 'echo $CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES >seen'",
    );
    Ran::of(submit.uid(nobody.uid.as_raw())).ok();
    assert_eq!(lab.read_when_written("seen"), "PCI_BUS_ID 1,2\n");
}

#[test]
fn a_job_is_pinned_near_its_card() {
    let allowed = sched_getaffinity(nix::unistd::Pid::from_raw(0)).unwrap();
    let last = (0..CpuSet::count().min(64))
        .rfind(|&cpu| allowed.is_set(cpu).unwrap())
        .unwrap();
    let lab = head();
    let mut all = cards(1);
    all[0].near_cores = 1 << last;
    Driver::install(&lab, "n1", &all).start_worker(&lab, "n1", "--mem 1G");
    assert_eq!(
        lab.output_of(
            "--gpus 1 -c 1",
            "awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status"
        ),
        format!("{last}\n")
    );
}
