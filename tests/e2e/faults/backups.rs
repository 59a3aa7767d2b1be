//! Backups, and databases of other releases.

use crate::lab::{Lab, assert_has};
use serde_json::Value;

fn until_told(name: &str) -> String {
    format!("echo {name} >>ran; echo >{name}.began; until [ -e {name}.go ]; do sleep 0.05; done; exit 3")
}

#[test]
fn a_restored_head_repeats_nothing_and_harms_nothing() {
    let lab = Lab::new();
    let start = |name: &str, options: &str| {
        (lab.submit(options, &until_told(name)), lab.read_when_written(&format!("{name}.began"))).0
    };
    let (lasting, ended) = (start("lasting", ""), start("ended", "-c 3"));
    let waiting = lab.submit("-c 2", &until_told("waiting"));
    lab.labq("backup lab.tar --state-dir ../head").ok();
    assert_eq!(lab.shell("stat -c %a lab.tar").ok(), "600\n");

    lab.write("ended.go", "");
    lab.read_when_written("waiting.began");
    let unknown = start("unknown", "");
    lab.kill("head");
    lab.labq("restore lab.tar --state-dir ../head").fails(1, "has a database already");
    lab.shell("rm -r ../head; head -c 20000 lab.tar >cut.tar").ok();
    lab.labq("restore cut.tar --state-dir ../head").fails(1, "not a whole backup");
    assert_has(lab.labq("restore lab.tar --state-dir ../head").ok(), "1 waiting job");
    lab.start("head");

    assert_has(lab.await_state(&ended, "NODE_FAIL")["reason"]["text"].to_string(), "how is not known");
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
    lab.shell("tar cf other.tar thesis.tex; touch empty; mkdir folder").ok();
    back_up("thesis.tex").fails(1, "is not a backup");
    back_up("other.tar").fails(1, "is not a backup");
    back_up("folder").fails(1, "is a folder; name a file");
    assert_eq!(lab.read("thesis.tex"), "years of work");
    for name in ["empty", "lab.tar", "lab.tar"] {
        back_up(name).ok();
    }
}

#[test]
fn a_newer_database_is_refused_and_left_alone() {
    let lab = Lab::with_head("");
    lab.kill("head");
    rusqlite::Connection::open(lab.dir("head").join("labq.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    let before = lab.shell("cksum ../head/labq.db").ok();
    lab.labq("--head --state-dir ../head").fails(1, "upgrade labq");
    assert_eq!(lab.shell("cksum ../head/labq.db").ok(), before);
}

/// Later releases may add fields, and word their sentences otherwise.
#[track_caller]
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(name, _)| !["text", "advice", "last_lines"].contains(&name.as_str()));
            lasting.for_each(|(name, value)| assert_includes(&now[name], value, &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(at, item)| assert_includes(&now[at], item, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn the_database_of_the_first_release_opens_whole() {
    let (lab, fixture) = (Lab::empty(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1"));
    lab.shell(&format!("mkdir -p ../head && gunzip <'{fixture}.db.gz' >../head/labq.db")).ok();
    let config = lab.write("../labq.toml", "keep_scripts = '3650d'\nkeep_series = '3650d'");
    lab.add_daemon(
        "head",
        lab.daemon_command("head", &format!("--head --listen {} --config {}", lab.http(), config.display())),
    );
    let said: Value = serde_json::from_str(&lab.read(&format!("{fixture}.json"))).unwrap();
    for (command, then) in said.as_object().unwrap() {
        assert_includes(
            &lab.shell(&format!("TZ=UTC {} {command} --json", env!("CARGO_BIN_EXE_labq"))).json(),
            then,
            command,
        );
    }
    assert_has(lab.labq("show 5 --script").ok(), "echo held");
}
