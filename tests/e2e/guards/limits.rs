//! At a limit all is well, past it comes a clear refusal, and nobody else is held up.

use super::{
    after, token_of,
    wire::{self, Wire, bearer},
};
use crate::lab::{Lab, assert_has, eventually, own_user, until};
use serde_json::json;

/// With this many descriptors a daemon takes [`MAX_CONNECTIONS`] connections of each user, and as many that are unauthenticated.
const FEW_FILES: &str = "ulimit -n 256";
const MAX_CONNECTIONS: usize = 32;

fn lab_with_few_files() -> Lab {
    let lab = Lab::empty();
    let head = lab.daemon_command(
        "head",
        &format!("--head --listen {} --listen {}", lab.http(), lab.https()),
    );
    lab.add_daemon("head", after(&lab, FEW_FILES, &head));
    lab
}

fn peak_mib(lab: &Lab) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", lab.pid("head"))).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    peak.split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

#[test]
fn a_submission_is_taken_at_each_limit_and_refused_just_past_it() {
    let lab = Lab::with_head("");
    lab.submit("--hold", "true");
    let text = |bytes: usize| "x".repeat(bytes);
    let with =
        |name: &str, value: serde_json::Value| json!({ "script": "true", name: value }).to_string();
    let variables = |last: usize| {
        let sizes = [(1 << 16) - 1; 15]
            .into_iter()
            .chain([last - (15 << 16) - 1]);
        ('A'..)
            .zip(sizes)
            .map(|(name, size)| (name.to_string(), json!(text(size))))
            .collect()
    };
    type OfSize<'a> = &'a dyn Fn(usize) -> String;
    let cases: [(usize, OfSize, u16, &str); 12] = [
        (4 << 20, &text, 413, "over 4 MiB"),
        (
            1 << 20,
            &|bytes| with("env", serde_json::Value::Object(variables(bytes))),
            413,
            "the most is 1048576",
        ),
        (
            (128 << 10) - 1,
            &|bytes| with("env", json!({ "A": text(bytes - 1) })),
            413,
            "131072 a variable",
        ),
        (
            128 << 10,
            &|bytes| with("args", json!([text(bytes - 1)])),
            400,
            "more than 131072 bytes",
        ),
        (1024, &|bytes| with("name", json!(text(bytes))), 400, "1024"),
        (
            1000,
            &|lines| "#SBATCH -c1\n".repeat(lines) + "true",
            413,
            "over 1000 options",
        ),
        (
            1_000_001,
            &|tasks| with("array", json!(format!("1-{tasks}"))),
            400,
            "at most 1000001",
        ),
        (
            i32::MAX as usize,
            &|index| with("array", json!(index)),
            400,
            "above the largest",
        ),
        (
            4096,
            &|names| with("exclude", json!(format!("n[1-{names}]"))),
            400,
            "at most 4096 nodes",
        ),
        (
            10_000,
            &|jobs| {
                with(
                    "dependency",
                    json!("afterok".to_string() + &":1".repeat(jobs)),
                )
            },
            400,
            "at most 10000",
        ),
        (
            1_000_000,
            &|ranks| with("ntasks", json!(ranks)),
            400,
            "1000000",
        ),
        (
            100_000,
            &|values| with("args", json!(vec![""; values - 2])),
            413,
            "over 100000 JSON values",
        ),
    ];
    for (most, body, status, saying) in cases {
        let taken = lab.call("POST", "jobs", body(most));
        assert_eq!(taken.status, 201, "{saying}: {:.300}", taken.body);
        lab.call("POST", "jobs", body(most + 1))
            .refused(status, saying);
    }
    assert_eq!(lab.submit("", "true"), (cases.len() + 2).to_string());
}

#[test]
fn small_requests_that_ask_for_much_are_refused_in_little_memory() {
    let lab = Lab::with_head("");
    let ada = token_of(&lab, "ada");
    let numbers = format!("{{\"args\": [{}0]}}", "0,".repeat(5 << 20));
    let cases = [
        ("POST jobs".to_string(), numbers, 413, "JSON values"),
        (
            "POST jobs".into(),
            "#SBATCH -x n[1-4000]\n".repeat(190_000),
            413,
            "over 1000 options",
        ),
        (
            "POST jobs?exclude=n[0-9999]m[0-9999]k[0-9999]".into(),
            "true".into(),
            400,
            "more than 65536",
        ),
        (
            "GET jobs?node=n[0-4294967295]".into(),
            String::new(),
            400,
            "more than 65536",
        ),
        (
            format!("GET jobs?id={}", "1_[0-999999],".repeat(4000)),
            String::new(),
            400,
            "over 2000000 tasks",
        ),
        (
            "GET jobs/1_[0-2147483647]".into(),
            String::new(),
            400,
            "not a job id",
        ),
        (
            "GET jobs?limit=10001".into(),
            String::new(),
            400,
            "1 to 10000 rows",
        ),
        ("POST link/join".into(), " ".repeat(2000), 413, "too long"),
    ];
    for (line, body, status, saying) in cases {
        wire::call(&lab, &ada, &line, &body).refused(status, saying);
    }
    let mut announcing = Wire::tcp(&lab);
    announcing.send(&format!(
        "POST /api/v1/jobs HTTP/1.1\r\n{ada}Content-Length: 9999999999\r\n\r\n"
    ));
    announcing.answer().unwrap().refused(413, "over 12 MiB");
    assert_eq!(
        wire::call(
            &lab,
            &format!("X: {}\r\n", "x".repeat(300 << 10)),
            "GET jobs",
            ""
        )
        .status,
        431
    );
    assert!(peak_mib(&lab) < 120, "{} MiB", peak_mib(&lab));
}

#[test]
fn a_user_has_only_so_many_unfinished_jobs_and_tokens() {
    let lab = Lab::with_head("max_jobs_per_user = 3");
    let [ada, bob] = ["ada", "bob"].map(|user| token_of(&lab, user));
    let submit = |headers: &str| wire::call(&lab, headers, "POST jobs?array=1-100", "true");
    let keyed = format!("{ada}Idempotency-Key: third\r\n");
    let third = [&ada, &ada, &keyed].map(|headers| submit(headers).json()["id"].clone())[2].clone();
    wire::call(&lab, &ada, "PATCH jobs/1", r#"{"name": "changed"}"#).json();
    lab.kill("head");
    lab.start("head");
    submit(&ada).refused(429, "ada has 3 unfinished jobs");
    assert_eq!(submit(&keyed).json()["id"], third, "a retry is no new job");
    submit(&bob).json();
    wire::call(&lab, &ada, "PATCH jobs/2", r#"{"name": "changed"}"#).json();
    lab.labq("cancel 2").ok();
    submit(&ada).json();
    submit(&ada).refused(429, "max_jobs_per_user");

    let mut wire = Wire::tcp(&lab);
    let mut another = |headers: &str| wire.call(headers, "POST tokens", r#"{"kind": "personal"}"#);
    for _ in 1..1000 {
        another(&ada).json();
    }
    another(&ada).refused(429, "ada has 1000 tokens");
    another(&bob).json();
    wire.call(&ada, "POST session", "")
        .refused(429, "ada has 1000 tokens");
}

#[test]
fn one_users_connections_leave_room_for_the_others() {
    let lab = lab_with_few_files();
    let [ada, bob] = ["ada", "bob"].map(|user| token_of(&lab, user));
    let listen = |_| {
        let mut wire = Wire::tcp(&lab);
        assert_eq!(wire.call(&ada, "GET changes", "").status, 200);
        wire
    };
    let mut held: Vec<Wire> = (0..MAX_CONNECTIONS).map(listen).collect();
    // These stay open too, and are more than the head has descriptors.
    let refused = (0..300).map(|_| {
        let mut wire = Wire::tcp(&lab);
        wire.call(&ada, "GET changes", "")
            .refused(429, "ada has 32 connections open");
        wire
    });
    let _refused: Vec<Wire> = refused.collect();
    wire::call(&lab, &bob, "POST jobs", "true").json();
    held.pop();
    until("a connection is free again", || {
        wire::call(&lab, &ada, "GET jobs", "").status == 200
    });
}

#[test]
fn idle_connections_give_way_to_callers_and_to_nodes() {
    let lab = lab_with_few_files();
    let bob = token_of(&lab, "bob");
    let mut known = Wire::tcp(&lab);
    let mut elsewhere = Wire::unix(&lab, "head");
    known.call(&bob, "GET jobs", "").json();
    let mut idle: Vec<Wire> = (0..300).map(|_| Wire::tcp(&lab)).collect();
    wire::call(&lab, &bob, "GET jobs", "").json();
    idle.remove(0).await_close();
    known.call(&bob, "GET jobs", "").json();
    elsewhere.call("", "GET jobs", "").json();

    lab.add_daemon(
        "n1",
        after(
            &lab,
            FEW_FILES,
            &lab.worker_command("n1", "--allow-root --cpus 1 --mem 4G"),
        ),
    );
    let _idle_at_the_worker: Vec<Wire> = (0..300).map(|_| Wire::unix(&lab, "n1")).collect();
    assert_eq!(lab.output_of("", "echo served"), "served\n");
}

#[test]
fn readers_that_stall_hold_up_nobody_and_are_limited() {
    let lab = Lab::with_head("admins = ['alice']\n[defaults]\nkill_grace = '1s'");
    lab.add_worker("n1", "--cpus 2 --mem 4G");
    let [reader, alice] = [&own_user(), "alice"].map(|user| token_of(&lab, user));
    lab.submit("", "truncate -s 10G slurm-1.out; echo >begun; sleep 600");
    lab.read_when_written("begun");
    // The first few have gigabytes waiting for them.
    let follow = |number| {
        let mut wire = Wire::tcp(&lab);
        let offset = if number < 4 { 0 } else { -1 };
        assert_eq!(
            wire.call(
                &reader,
                &format!("GET jobs/1/log?follow=true&offset={offset}"),
                ""
            )
            .status,
            200
        );
        wire
    };
    let mut stalled: Vec<Wire> = (0..256).map(follow).collect();
    lab.labq("logs 1").fails(1, "following 256 logs");
    assert_eq!(
        wire::call(&lab, &alice, "GET jobs/1/log?limit=2", "").body,
        "\0\0"
    );
    lab.await_state(&lab.submit("", "echo served"), "COMPLETED");
    assert!(peak_mib(&lab) < 200, "{} MiB", peak_mib(&lab));
    stalled.remove(0);
    assert_eq!(
        eventually("a log is free again", || Some(lab.labq("logs 2").stdout)
            .filter(|log| !log.is_empty())),
        "served\n"
    );
}

#[test]
fn one_users_flood_queues_behind_itself() {
    let lab = Lab::with_head("");
    let [ada, bob] = ["ada", "bob"].map(|user| token_of(&lab, user));
    // Each of these is costly to read, and is refused in the end.
    let script = "#SBATCH -x n[1-4000]\n".repeat(3) + "#SBATCH -t soon\ntrue";
    let mut flood: Vec<Wire> = (0..200).map(|_| Wire::unix(&lab, "head")).collect();
    for wire in flood.iter_mut() {
        wire.call(&ada, "GET cluster", "").json();
    }
    let request = format!(
        "POST /api/v1/jobs HTTP/1.1\r\n{ada}Content-Length: {}\r\n\r\n{script}",
        script.len()
    );
    let began = std::time::Instant::now();
    for wire in flood.iter_mut() {
        wire.send(&request);
    }
    wire::call(&lab, &bob, "POST jobs", "true").json();
    let bobs_wait = began.elapsed();
    for wire in flood.iter_mut() {
        wire.answer().unwrap().refused(400, "soon");
    }
    assert!(
        bobs_wait < began.elapsed() / 2,
        "{bobs_wait:?} of {:?}",
        began.elapsed()
    );
}

#[test]
fn repeated_wrong_tokens_are_reported_and_lock_nobody_out() {
    let lab = Lab::with_head("");
    let ada = token_of(&lab, "ada");
    let wrong = bearer("labq_wrong.token");
    let mut wire = Wire::tcp(&lab);
    for _ in 0..100 {
        wire.call(&wrong, "GET jobs", "").refused(401, "unknown");
    }
    wire.call(&wrong, "GET jobs", "")
        .refused(429, "over 100 wrong tokens");
    wire.call("", "GET /login?code=wrong", "")
        .refused(429, "over 100 wrong tokens");
    wire.call(&ada, "GET jobs", "").json();
    Wire::unix(&lab, "head")
        .call(&wrong, "GET jobs", "")
        .refused(401, "unknown");
    assert_has(lab.log("head"), "over 100 wrong tokens have come from 127.");
    assert_eq!(lab.log("head").matches("wrong tokens").count(), 1);
}

#[test]
fn uploads_that_stall_block_no_submission() {
    let lab = Lab::with_head("");
    let framings = [
        "transfer-encoding: chunked\r\n\r\n1\r\na\r\n",
        "content-length: 12000000\r\n\r\na",
    ];
    let mut stalled = Vec::new();
    for path in ["jobs", "snapshots"].repeat(20) {
        for framing in framings {
            let mut wire = Wire::unix(&lab, "head");
            wire.send(&format!(
                "POST /api/v1/{path} HTTP/1.1\r\nhost: labq\r\n{framing}"
            ));
            stalled.push(wire);
        }
    }
    assert_eq!(
        Wire::unix(&lab, "head")
            .call("", "POST jobs", "true")
            .status,
        201
    );
}
