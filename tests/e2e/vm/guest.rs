//! Running a test's body as root in a throwaway VM that has pure cgroup v2, and setting that VM up.
//!
//! ```ignore
//! #[test]
//! #[ignore = "needs the VM"]
//! fn my_test() {
//!     in_vm(Init::Bare, || assert_eq!(Lab::new().output_of("", "echo hello"), "hello\n"));
//! }
//! ```

use crate::lab::{LABQ, Lab, Ran, assert_has};
use nix::unistd::User;
use std::{env, os::unix::process::CommandExt, process::Command, sync::Mutex, thread};

const INSIDE: &str = "LABQ_TEST_IN_VM";

#[derive(PartialEq)]
pub enum Init {
    /// The test is alone in the root cgroup.
    Bare,
    Systemd,
}

pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Boots a VM that runs the calling test once more, and there calls `body`. Nothing that it writes reaches this machine.
pub fn in_vm(init: Init, body: impl FnOnce()) {
    if is_inside() {
        return body();
    }
    // Each VM emulates two CPUs, and several at once would starve each other into timeouts.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let test = thread::current()
        .name()
        .expect("a test's thread bears its name")
        .to_string();
    let mut vm = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/vm-run"));
    vm.args((init == Init::Systemd).then_some("--systemd"))
        .args(["env", &format!("{INSIDE}=1")]);
    // A busy machine makes the longest tests several times slower.
    vm.env(
        "VM_TIMEOUT",
        env::var("VM_TIMEOUT").unwrap_or("900".to_string()),
    );
    let ran =
        Ran::of(
            vm.arg(env::current_exe().unwrap())
                .args(["--exact", &test, "--include-ignored"]),
        );
    assert_eq!(ran.status, 0, "in the VM:\n{}{}", ran.stdout, ran.stderr);
    assert_has(ran.stdout, "ok. 1 passed");
}

/// Runs a script as root, with no `LABQ_URL`, and returns its output. It must succeed.
#[track_caller]
pub fn as_root(script: &str) -> String {
    assert!(
        is_inside(),
        "this would change the real machine; call it within `in_vm`"
    );
    let mut bash = Command::new("bash");
    Ran::of(
        bash.args(["-euc", script])
            .current_dir(env!("CARGO_MANIFEST_DIR")),
    )
    .ok()
}

/// Puts the executable where the units expect it, and where every user can run it.
pub fn install_executable() {
    as_root(&format!(
        "install {} /usr/local/bin/labq",
        shlex::try_quote(LABQ).unwrap()
    ));
}

/// Makes the VM both head and worker. The lab's commands talk to those units.
pub fn lab_of_units(worker_flags: &str) -> Lab {
    as_root(&format!(
        "{} install --head --worker {worker_flags}",
        shlex::try_quote(LABQ).unwrap()
    ));
    let lab = Lab::empty();
    std::os::unix::fs::symlink("/run/labq", lab.dir("head")).unwrap();
    lab
}

/// An ordinary user.
pub struct Person(pub User);

impl Person {
    pub fn add(name: &str) -> Person {
        as_root(&format!("useradd --create-home --shell /bin/bash {name}"));
        Person(User::from_name(name).unwrap().unwrap())
    }

    /// With the environment of a login, so labq must find its socket unaided. It needs `install_executable`.
    pub fn command(&self, script: &str) -> Command {
        let mut bash = Command::new("/bin/bash");
        let user = &self.0;
        bash.args(["-euc", script])
            .uid(user.uid.as_raw())
            .gid(user.gid.as_raw())
            .current_dir(&user.dir);
        bash.env_clear()
            .env("HOME", &user.dir)
            .env("PATH", "/usr/local/bin:/usr/bin:/bin");
        bash.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.uid));
        bash
    }

    /// Submits a bash script, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> String {
        let mut submit = self.command(&format!("labq submit --parsable {options}"));
        Ran::with_input(&mut submit, script.as_bytes())
            .ok()
            .trim()
            .to_string()
    }
}
