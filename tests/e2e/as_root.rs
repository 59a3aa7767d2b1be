//! What only a worker that is root can do: run other people's jobs, inside limits.

use crate::lab::{LABQ, Lab, Ran, assert_has};
use nix::unistd::User;
use std::{fs, os::unix::process::CommandExt};

/// An account that lives as long as this value.
pub struct Person(pub User);

impl Person {
    pub fn new(lab: &Lab, name: &str) -> Person {
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let name = format!("{name}-{}", lab.dir("").file_name().unwrap().display()).to_lowercase();
        lab.shell(&format!(
            "PATH+=:/usr/sbin; useradd -m -s /bin/bash -d $PWD/{name} -G users {name}"
        ))
        .ok();
        // The build folder may be closed to others.
        if lab.dir("bin/labq").is_symlink() {
            fs::remove_file(lab.dir("bin/labq")).unwrap();
            lab.shell(&format!("install -m 755 {LABQ} ../bin/labq"))
                .ok();
        }
        Person(User::from_name(&name).unwrap().unwrap())
    }

    pub fn shell(&self, lab: &Lab, line: &str) -> Ran {
        let mut shell = lab.command("bash");
        Ran::of(
            shell
                .args(["-c", line])
                .uid(self.0.uid.as_raw())
                .gid(self.0.gid.as_raw())
                .current_dir(&self.0.dir),
        )
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        Ran::of(std::process::Command::new("/usr/sbin/userdel").args(["-f", &self.0.name]));
    }
}

#[test]
#[ignore = "needs root"]
fn the_end_of_a_log_is_read_with_the_rights_of_the_jobs_owner_alone() {
    let lab = Lab::with_head("");
    lab.add_daemon("n1", lab.worker_command("n1", "--cpus 4"));
    let ada = Person::new(&lab, "ada");
    lab.shell("mkdir for-root for-users; echo secret >for-root/log; echo shared >for-users/log; chgrp users for-users/log")
        .ok();
    lab.shell("chmod 755 for-*; chmod 640 for-*/log").ok();
    for folder in ["for-root", "for-users"] {
        let swap = format!("mv {folder} old-{folder}; ln -s ../{folder} {folder}");
        ada.shell(
            &lab,
            &format!("labq submit --wait -o {folder}/log --wrap '{swap}'"),
        )
        .ok();
    }
    lab.kill("n1");
    lab.await_node("n1", |node| !node["silent_since"].is_null());
    assert_eq!(ada.shell(&lab, "labq logs 2").ok(), "shared\n");
    ada.shell(&lab, "labq logs 1").fails(5, "unreachable");
}

#[test]
#[ignore = "needs root"]
fn each_persons_jobs_run_as_them_and_are_closed_to_the_other() {
    let lab = Lab::with_head("");
    lab.add_daemon("n1", lab.worker_command("n1", "--cpus 4"));
    let ada = Person::new(&lab, "ada");
    let bob = Person::new(&lab, "bob");
    ada.shell(
        &lab,
        "chmod 700 .; labq submit --wrap 'echo secret; sleep 600'",
    )
    .ok();
    lab.read_when_written(&format!("{}/slurm-1.out", ada.0.name));

    for socket in ["head", "n1"].map(|daemon| lab.socket(daemon)) {
        let as_bob =
            |line: &str| bob.shell(&lab, &format!("export LABQ_URL=unix:{socket}; {line}"));
        let output = as_bob(
            "labq submit -Q --wait -o new/out --wrap 'id -un; id -Gn'; cat new/out; stat -c %U new",
        )
        .ok();
        assert_eq!(output, format!("{0}\n{0} users\n{0}\n", bob.0.name));
        assert_has(as_bob("labq queue").ok(), &ada.0.name);
        for line in [
            "labq cancel 1",
            "labq signal KILL 1",
            "labq logs 1",
            "labq show --script 1",
        ] {
            as_bob(line).fails(4, "belongs to");
        }
        assert_has(
            as_bob(&format!(
                "curl -s --unix-socket {socket} labq/api/v1/jobs/1/environment"
            ))
            .ok(),
            "403",
        );
    }
    assert_eq!(lab.job("1")["state"], "RUNNING");
    assert_eq!(ada.shell(&lab, "labq logs 1").ok(), "secret\n");

    // Neither naming a file as one's output nor the daemons' folders give a way in.
    let theirs = ada.0.dir.join("slurm-1.out");
    bob.shell(
        &lab,
        &format!("labq submit --wait -o {} --wrap true", theirs.display()),
    )
    .fails(1, "Permission denied");
    bob.shell(&lab, "labq logs 4").fails(1, "Permission denied");
    let private = lab
        .shell("find $(realpath ../head ../n1) -type f -size +0")
        .ok()
        .replace('\n', " ");
    assert_has(&private, "labq.db");
    assert_eq!(
        bob.shell(
            &lab,
            &format!("for f in {private}; do [ ! -r $f ] || echo $f; done")
        )
        .ok(),
        ""
    );

    lab.labq("submit --wrap true").fails(1, "--allow-root");
    lab.shell(&format!("LABQ_URL=unix:{} labq cancel 1", lab.socket("n1")))
        .fails(4, "belongs to");
}

#[test]
#[ignore = "needs root"]
fn a_job_by_curl_has_its_users_home_and_profile() {
    let lab = Lab::new();
    let ada = Person::new(&lab, "ada");
    let curl = format!(
        "curl -sf --unix-socket {} --data-binary 'echo $PWD $EDITOR' labq/api/v1/jobs",
        lab.socket("head")
    );
    ada.shell(
        &lab,
        &format!("echo 'echo hello; export EDITOR=ed' >>.profile; {curl}"),
    )
    .ok();
    lab.await_state("1", "COMPLETED");
    assert_eq!(
        lab.labq("logs 1").ok(),
        format!("{} ed\n", ada.0.dir.display())
    );
}

#[test]
#[ignore = "needs root"]
fn a_job_over_its_memory_is_out_of_memory_even_if_its_script_goes_on() {
    let lab = Lab::new();
    let id = lab.submit("--mem 40M", "head -c 400M /dev/zero | tail; exit 0");
    assert_has(
        &lab.await_state(&id, "OUT_OF_MEMORY")["reason"]["text"],
        "(limit 40M, peak 4",
    );
    lab.output_of("--mem 100M", "head -c 20M /dev/zero | tail >/dev/null");
}

#[test]
#[ignore = "needs root"]
fn jobs_get_cores_of_their_own_and_leave_no_cgroup() {
    let lab = Lab::with_head("");
    lab.add_worker("n1", "");
    let script = "grep Cpus_allowed_list /proc/self/status >cores$LABQ_JOB_ID; sleep 600";
    let ids = [lab.submit("", script), lab.submit("", script)];
    assert_ne!(
        lab.read_when_written("cores1"),
        lab.read_when_written("cores2")
    );
    lab.labq(&format!("cancel {}", ids.join(" "))).ok();

    let output = lab
        .output_of("", "taskset -pc 0-999 $$ >/dev/null; nproc; ulimit -n; grep -om1 'labq-[^/]*$' /proc/self/cgroup");
    let [cores, files, cgroup] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert_eq!(cores, "1");
    assert!(files.parse::<u32>().unwrap() > 4096);
    assert_eq!(
        lab.shell(&format!("find /sys/fs/cgroup -name {cgroup} 2>/dev/null"))
            .stdout,
        ""
    );
}

#[test]
#[ignore = "needs root"]
fn a_persons_steps_run_as_them_and_are_closed_to_the_other() {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
    lab.add_daemon("n1", lab.worker_command("n1", "--cpus 4"));
    let ada = Person::new(&lab, "ada");
    let bob = Person::new(&lab, "bob");
    let own = "labq srun sh -c 'id -un >/dev/stdout'; labq srun --pty sh -c 'stat -c %U $(tty)' </dev/null";
    assert_eq!(
        ada.shell(&lab, own).ok(),
        format!("{0}\n{0}\r\n", ada.0.name)
    );

    ada.shell(
        &lab,
        "labq submit -o out --wrap 'labq srun sh -c \"echo \\$LABQ_JOB_SPOOL; sleep 600\"'",
    )
    .ok();
    let socket = format!(
        "{}/step-0.socket",
        lab.read_when_written(&format!("{}/out", ada.0.name)).trim()
    );
    for line in [
        "labq run --jobid=3 true",
        "labq shell 3 -- true",
        "labq attach 3.0",
    ] {
        bob.shell(&lab, line).fails(4, "belongs to");
    }
    bob.shell(&lab, "labq scancel 3.0").fails(1, "belongs to");
    let open = r#"{"open": {"client": "c", "role": "watch", "next": 0}}"#;
    let watch = format!(
        "/usr/bin/python3 -c 'import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); \
         m = sys.argv[2].encode() + bytes([10]); s.send(len(m).to_bytes(4, \"big\") + m); s.recv(1)[0]' {socket} '{open}'"
    );
    assert_eq!(
        [&ada, &bob].map(|person| person.shell(&lab, &watch).status),
        [0, 1]
    );
}

#[test]
#[ignore = "needs root"]
fn steps_are_held_to_their_jobs_memory_and_to_the_cores_that_they_book() {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
    lab.add_worker("n1", "");
    lab.labq("run --mem 40M sh -c 'head -c 400M /dev/zero | tail; sleep 600'")
        .fails(137, "job 1 is OUT_OF_MEMORY");
    assert_eq!(
        lab.job("1")["attempts"][0]["steps"][0]["state"],
        "OUT_OF_MEMORY"
    );
    assert_eq!(
        lab.output_of("-n2", "labq srun -n1 nproc; labq srun -n1 -c1 nproc"),
        "2\n1\n"
    );
}
