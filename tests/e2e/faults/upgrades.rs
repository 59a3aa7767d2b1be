//! State folders of other releases.

use crate::lab::{LABQ, Lab, Ran, assert_has, until};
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

#[test]
fn a_spool_of_a_later_format_is_refused_and_left_alone() {
    let lab = Lab::new();
    let script = "echo >>began; until [ -e go ]; do sleep 0.05; done; exit 3";
    let id = lab.submit("", script);
    lab.read_when_written("began");
    lab.kill("n1");
    let file = lab.shell("echo -n ../n1/worker/spool-*/1.1/spec").ok();
    let spec = lab.read(&file);
    let mut same_fields: Value = serde_json::from_str(&spec).unwrap();
    same_fields["format"] = 2.into();
    let files = || {
        lab.shell("find ../n1/worker ../n1/tmp-* -type f -exec cksum {} + -o -print | sort")
            .ok()
    };
    let assert_refused = || {
        for later in [same_fields.to_string(), r#"{"format": 2}"#.to_string()] {
            lab.write(&file, later);
            let before = files();
            lab.labq("--worker --state-dir ../n1 --cpus 4 --mem 4G")
                .fails(
                    1,
                    "in format 2, and this one reads up to format 1; upgrade labq",
                );
            assert_eq!(files(), before);
        }
    };
    assert_refused();
    lab.write("go", "");
    until("the outcome is written", || {
        lab.shell("grep -qs '^{.attempt' ../n1/worker/spool-*/1.1/outcome")
            .status
            == 0
    });
    assert_refused();
    assert_eq!(lab.job(&id)["state"], "RUNNING");

    // This stands for the upgrade, after which the worker can read the spec.
    lab.write(&file, spec);
    lab.start("n1");
    assert_eq!(lab.await_state(&id, "FAILED")["exit_code"], 3);
    assert_eq!(lab.read("began"), "\n");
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
