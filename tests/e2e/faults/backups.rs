//! Backups, and a database that is lost.

use crate::lab::{Lab, assert_has};

fn until_told(name: &str) -> String {
    format!(
        "echo {name} >>ran; echo >{name}.began; until [ -e {name}.go ]; do sleep 0.05; done; exit 3"
    )
}

#[test]
fn a_restored_head_repeats_nothing_and_harms_nothing() {
    let lab = Lab::new();
    let start = |name: &str, options: &str| {
        let id = lab.submit(options, &until_told(name));
        lab.read_when_written(&format!("{name}.began"));
        id
    };
    let lasting = start("lasting", "");
    let ended = start("ended", "-c 3");
    let waiting = lab.submit("-c 2", &until_told("waiting"));
    lab.labq("backup lab.tar --state-dir ../head").ok();
    assert_eq!(lab.shell("stat -c %a lab.tar").ok(), "600\n");

    lab.write("ended.go", "");
    lab.read_when_written("waiting.began");
    let unknown = start("unknown", "");
    lab.kill("head");
    lab.labq("restore lab.tar --state-dir ../head")
        .fails(1, "has a database already");
    lab.shell("rm -r ../head; head -c 20000 lab.tar >cut.tar")
        .ok();
    lab.labq("restore cut.tar --state-dir ../head")
        .fails(1, "not a whole backup");
    assert_has(
        lab.shell("cd ..; labq restore \"$OLDPWD/lab.tar\" --state-dir head")
            .ok(),
        "1 waiting job",
    );
    lab.start("head");

    assert_has(
        lab.await_state(&ended, "NODE_FAIL")["reason"]["text"].to_string(),
        "how is not known",
    );
    lab.await_reason(&waiting, "may have run meanwhile");
    let new = lab.submit("", "echo new >>ran");
    assert!(new.parse::<u64>().unwrap() > unknown.parse::<u64>().unwrap() + 1_000_000);
    lab.await_reason(&new, "still runs 2 jobs");
    lab.write("unknown.go", "");
    lab.await_state(&new, "COMPLETED");
    lab.write("lasting.go", "");
    assert_eq!(lab.await_state(&lasting, "FAILED")["exit_code"], 3);
    assert_eq!(lab.read("ran"), "lasting\nended\nwaiting\nunknown\nnew\n");

    lab.labq(&format!("release {waiting}")).ok();
    lab.await_state(&waiting, "RUNNING");
    lab.write("waiting.go", "");
    lab.await_state(&waiting, "FAILED");
    assert_eq!(lab.read("ran").matches("waiting").count(), 2);
}

#[test]
fn a_backup_replaces_only_a_backup() {
    let lab = Lab::with_head("");
    let back_up = |to: &str| lab.labq(&format!("backup {to} --state-dir ../head"));
    lab.write("thesis.tex", "years of work");
    lab.shell("tar cf other.tar thesis.tex; touch empty; mkdir folder")
        .ok();
    back_up("thesis.tex").fails(1, "is not a backup");
    back_up("other.tar").fails(1, "is not a backup");
    back_up("folder").fails(1, "is a folder; name a file");
    assert_eq!(lab.read("thesis.tex"), "years of work");
    for name in ["empty", "lab.tar", "lab.tar"] {
        back_up(name).ok();
    }
}

#[test]
fn a_backup_has_the_snapshots_of_unfinished_jobs() {
    let lab = Lab::new();
    lab.shell("mkdir code; echo frozen >code/data").ok();
    let id = lab.submit("--hold --snapshot -D code", "cat data");
    lab.labq("backup lab.tar --state-dir ../head").ok();
    lab.kill("head");
    lab.shell("rm -r ../head code; labq restore lab.tar --state-dir ../head")
        .ok();
    lab.start("head");
    lab.labq(&format!("release {id}")).ok();
    lab.await_state(&id, "COMPLETED");
    assert_eq!(lab.labq(&format!("logs {id}")).ok(), "frozen\n");
}

#[test]
fn a_head_does_not_begin_anew_in_a_folder_that_has_lost_its_database() {
    let lab = Lab::with_head("");
    lab.submit("--hold", "true");
    lab.labq("backup lab.tar --state-dir ../head").ok();
    lab.kill("head");
    for loss in ["rm ../head/labq.db*", ": >../head/labq.db"] {
        lab.shell(loss).ok();
        lab.labq("--head --state-dir ../head")
            .fails(1, "labq restore BACKUP");
    }
    lab.labq("backup lab.tar --state-dir ../head")
        .fails(1, "nothing to back up");
    lab.labq("restore lab.tar --state-dir ../head").ok();
    lab.start("head");
    assert_eq!(lab.job("1")["state"], "PENDING");
}
