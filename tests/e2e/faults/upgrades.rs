//! State folders of other releases.

use crate::lab::{LABQ, Lab, Ran, assert_has};
use serde_json::Value;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

#[test]
fn a_newer_database_is_refused_and_left_alone() {
    let lab = Lab::with_head("");
    lab.kill("head");
    rusqlite::Connection::open(lab.dir("head").join("labq.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    let before = lab.shell("cksum ../head/labq.db").ok();
    lab.labq("--head --state-dir ../head")
        .fails(1, "upgrade labq");
    assert_eq!(lab.shell("cksum ../head/labq.db").ok(), before);
}

/// Later releases may add fields, and word their sentences otherwise.
#[track_caller]
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            let lasting = fields
                .iter()
                .filter(|(name, _)| !["text", "advice", "last_lines"].contains(&name.as_str()));
            for (name, value) in lasting {
                assert_includes(&now[name], value, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (at, item) in items.iter().enumerate() {
                assert_includes(&now[at], item, path);
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// The lab of the first release, as `tests/fixtures/make-state-folder` left it.
fn start_first_release(roles: &str) -> Lab {
    let lab = Lab::empty();
    lab.shell(&format!(
        "mkdir ../head && tar -xzf '{FORMAT_1}.tar.gz' --no-same-owner -C ../head"
    ))
    .ok();
    lab.add_daemon(
        "head",
        lab.daemon_command("head", &format!("{roles} --listen {}", lab.http())),
    );
    lab
}

#[test]
fn the_database_of_the_first_release_opens_whole() {
    let lab = start_first_release("--head");
    let said: Value = serde_json::from_str(&lab.read(&format!("{FORMAT_1}.json"))).unwrap();
    for (command, then) in said.as_object().unwrap() {
        assert_includes(
            &lab.shell(&format!("TZ=UTC {LABQ} {command} --json")).json(),
            then,
            command,
        );
    }
    assert_has(lab.labq("show 5 --script").ok(), "echo held");
    assert!(lab.dir("head/labq.format-1.db").exists());
    let token = lab.read("../head/ada.token");
    Ran::of(
        lab.labq_command("queue")
            .env("LABQ_URL", lab.http())
            .env("LABQ_TOKEN", token.trim()),
    )
    .ok();
    // Otherwise the lab's clean-up would wait for the jobs of a worker that never comes.
    lab.labq("node down n1").ok();
}

#[test]
#[ignore = "needs root"]
fn the_spool_and_the_snapshots_of_the_first_release_are_taken_up() {
    let lab = start_first_release(
        "--head --worker --allow-root --name n1 --cpus 4 --mem 4G --gpus a100:2",
    );
    assert_eq!(lab.await_state("9", "FAILED")["exit_code"], 3);
    assert_eq!(lab.await_state("10", "CANCELLED")["starts"], 1);
    lab.shell("labq node resume n1 && labq release 8").ok();
    lab.await_state("8", "COMPLETED");
    assert_eq!(lab.labq("logs 8").ok(), "frozen\n");
}
