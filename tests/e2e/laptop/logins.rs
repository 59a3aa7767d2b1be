//! `--gpus-only-in-jobs`, under a real systemd.

use crate::{
    lab::{Lab, Ran, assert_has, until},
    vm::guest::{Init, Person, as_root, in_vm, lab_of_units},
};

/// Prints the devices that the kernel lets through. With no driver behind them, opening fails with another error.
const TRY_EACH: &str = "for name in nvidiactl nvidia-uvm kfd; do
    (: </dev/$name) 2>&1 | grep -q 'not permitted' || echo -n \"$name \"; done; echo";

#[test]
#[ignore = "needs the VM"]
fn a_login_cannot_compute_on_the_cards_and_a_job_can() {
    in_vm(Init::Systemd, || {
        as_root("mknod -m 666 /dev/nvidiactl c 195 255; mknod -m 666 /dev/nvidia-uvm c 511 0");
        let alice = Person::add("alice");
        let lab = lab_of_units("--name n1 --gpus-only-in-jobs");
        let script = lab.write("try", TRY_EACH);
        let in_a_login = || {
            as_root(&format!(
                "systemd-run --quiet --scope --slice user-{}.slice --uid alice bash {}",
                alice.0.uid,
                script.display()
            ))
        };
        assert_eq!(in_a_login(), "nvidiactl kfd \n");
        // As when a driver is loaded later.
        as_root("mknod -m 666 /dev/kfd c 510 0");
        until("the new device is closed too", || {
            in_a_login() == "nvidiactl \n"
        });

        let id = alice.submit("--mem 64M", TRY_EACH);
        lab.await_state(&id, "COMPLETED");
        let in_a_job = Ran::of(&mut alice.command(&format!("labq logs {id}"))).ok();
        assert_eq!(in_a_job, "nvidiactl nvidia-uvm kfd \n");
        assert_has(as_root("labq doctor || true"), "--gpus-only-in-jobs is on");
        assert_has(as_root("cat /run/motd.d/labq"), "labq run --keep");

        as_root("labq uninstall; test ! -e /run/motd.d/labq");
        assert_eq!(in_a_login(), in_a_job);
    });
}

#[test]
fn logins_are_left_alone_by_default() {
    assert_has(
        Lab::new().labq("doctor n1").stdout,
        "--gpus-only-in-jobs is off",
    );
}
