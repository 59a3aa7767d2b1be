//! Full disks, torn files, and syncs.

use crate::lab::{Lab, assert_has, until};
use std::path::PathBuf;

const UNTIL_TOLD: &str = "echo >>began; until [ -e go ]; do sleep 0.05; done; echo >ended; exit 3";

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn under(lab: &Lab, daemon: &str) -> SmallDisk {
        let dir = lab.dir(daemon);
        lab.shell(&format!(
            "mkdir -p {0} && mount -t tmpfs -o size=8M,mode=755 labq-test {0}",
            dir.display()
        ))
        .ok();
        SmallDisk(dir)
    }

    fn fill(&self) {
        std::fs::write(self.0.join("ballast"), vec![1; 8 << 20]).unwrap_err();
    }

    fn empty(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = std::process::Command::new("umount")
            .arg("--lazy")
            .arg(&self.0)
            .status();
    }
}

#[test]
#[ignore = "needs root"]
fn a_head_with_a_full_disk_refuses_work_and_recovers_by_itself() {
    let lab = Lab::empty();
    let disk = SmallDisk::under(&lab, "head");
    lab.add_daemon(
        "head",
        lab.daemon_command(
            "head",
            &format!("--head --listen {} --listen {}", lab.http(), lab.https()),
        ),
    );
    lab.add_worker("n1", "--cpus 4 --mem 4G");
    let id = lab.submit("", UNTIL_TOLD);
    lab.read_when_written("began");
    disk.fill();
    let reply = lab.call("POST", "jobs", "echo refused >>began");
    reply.refused(503, "disk is full");
    lab.write("go", "");
    lab.read_when_written("ended");
    assert_has(lab.labq("queue").ok(), "RUNNING");
    disk.empty();
    assert_eq!(lab.await_state(&id, "FAILED")["exit_code"], 3);
    lab.await_state(&lab.submit("", "true"), "COMPLETED");
    assert_eq!(lab.read("began"), "\n");
}

#[test]
#[ignore = "needs root"]
fn a_worker_with_a_full_disk_keeps_outcomes_and_new_jobs_go_elsewhere() {
    let lab = Lab::with_head("");
    let disk = SmallDisk::under(&lab, "n1");
    lab.add_worker("n1", "--cpus 4 --mem 4G");
    let id = lab.submit("", UNTIL_TOLD);
    lab.read_when_written("began");
    lab.add_worker("n2", "--cpus 4 --mem 4G");
    disk.fill();
    assert_eq!(
        lab.await_state(&lab.submit("", "true"), "COMPLETED")["nodes"],
        "n2"
    );
    lab.write("go", "");
    assert_eq!(lab.await_state(&id, "FAILED")["exit_code"], 3);
    disk.empty();
    lab.await_state(&lab.submit("-w n1", "true"), "COMPLETED");
    assert_eq!(lab.read("began"), "\n");
}

#[test]
fn torn_spool_files_do_not_stop_a_worker_or_repeat_a_job() {
    for torn in ["spec", "started", "outcome", "meter", "'*'"] {
        let lab = Lab::new();
        let id = lab.submit("--no-requeue", UNTIL_TOLD);
        lab.read_when_written("began");
        lab.kill("n1");
        lab.write("go", "");
        until("the outcome is written", || {
            lab.shell("grep -rqs --include=outcome exited ../n1").status == 0
        });
        let tear = "-exec chmod u+w {} ';' -exec truncate -s 3 {} +";
        lab.shell(&format!(
            "find ../n1/worker/spool-* -type f -name {torn} {tear}"
        ))
        .ok();
        lab.start("n1");
        lab.await_state(
            &id,
            if ["outcome", "'*'"].contains(&torn) {
                "NODE_FAIL"
            } else {
                "FAILED"
            },
        );
        lab.await_state(&lab.submit("", "true"), "COMPLETED");
        assert_eq!(lab.read("began"), "\n", "{torn}");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_sync_comes_between_each_submission_and_its_answer() {
    let lab = Lab::empty();
    let mut traced = lab.command("strace");
    // With -D the head is the process that the lab starts and kills.
    traced.args([
        "-Dfy",
        "-s",
        "24",
        "-o",
        "trace",
        "-e",
        "trace=fsync,fdatasync,read,recvfrom,write,writev,sendto",
    ]);
    traced
        .args([
            env!("CARGO_BIN_EXE_labq"),
            "--head",
            "--listen",
            &lab.http(),
            "--listen",
            &lab.https(),
            "--state-dir",
        ])
        .arg(lab.dir("head"));
    lab.add_daemon("head", traced);
    lab.add_worker("n1", "--cpus 1 --mem 1G");
    for _ in 0..20 {
        lab.submit("--hold", "true");
    }
    let letters = || -> String {
        let letter = |line: &str| match line {
            _ if line.contains("\"POST /api/v1/jobs") => Some('q'),
            _ if line.contains("sync") && line.ends_with("= 0") => Some('s'),
            _ => line.contains("\"HTTP/1.1 20").then_some('a'),
        };
        lab.read("trace").lines().filter_map(letter).collect()
    };
    until("the trace is whole", || {
        letters()
            .split('q')
            .skip(1)
            .filter(|rest| rest.contains('a'))
            .count()
            == 20
    });
    assert!(
        letters()
            .split('q')
            .skip(1)
            .all(|rest| rest.starts_with('s')),
        "{}",
        letters()
    );
}
