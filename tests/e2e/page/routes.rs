//! Tests of the routes that exist for the page. They use curl, and need no browser.

use crate::lab::{Lab, Reply, assert_has, own_user};
use labq::model::Time;
use serde_json::{Value, json};

fn over_tcp(lab: &Lab, path: &str, options: &[&str]) -> Reply {
    Reply::of(
        lab.command("curl")
            .arg(format!("{}{path}", lab.http()))
            .args(options),
        b"",
    )
}

fn names(jobs: &Value) -> Vec<&str> {
    jobs.as_array()
        .unwrap()
        .iter()
        .map(|job| job["name"].as_str().unwrap())
        .collect()
}

fn minutes_until(time: &Value) -> u64 {
    (time
        .as_str()
        .unwrap()
        .parse::<Time>()
        .unwrap()
        .seconds_since(labq::sys::now())
        + 30)
        / 60
}

#[test]
fn the_queue_is_ordered_searched_and_cut_by_the_head() {
    let lab = Lab::new();
    lab.output_of("-J ended -t 5", "true");
    lab.await_state(&lab.submit("-J running -c 4 -t 1h", "sleep 600"), "RUNNING");
    for options in [
        "-J held --hold",
        "-J Polite -c 4 -t 1h --nice=500",
        "-J 50%_first -c 4 -t 1h",
    ] {
        lab.submit(options, "sleep 600");
    }
    let waiting = |query: &str| lab.get(&format!("queue?{query}"))["waiting"].clone();
    assert_eq!(names(&waiting("")["jobs"]), ["50%_first", "Polite", "held"]);
    assert_eq!(
        names(&waiting("sort=name&reverse=true")["jobs"]),
        ["Polite", "held", "50%_first"]
    );
    for (search, found) in [("poL", "Polite"), ("%25_", "50%_first"), ("3", "held")] {
        let is_in_the_owners_name = own_user().to_lowercase().contains(&search.to_lowercase());
        let found = if is_in_the_owners_name {
            vec!["50%_first", "Polite", "held"]
        } else {
            vec![found]
        };
        assert_eq!(names(&waiting(&format!("search={search}"))["jobs"]), found);
    }
    let cut = waiting("limit=1");
    assert_eq!(
        (&cut["total"], names(&cut["jobs"])),
        (&json!(3), vec!["50%_first"])
    );
    assert_eq!(names(&lab.get("queue")["ended"]), ["ended"]);

    let of_another = lab.get("queue?user=ada");
    assert_eq!(
        (&of_another["running"]["total"], &of_another["users"]),
        (&json!(0), &json!([own_user()]))
    );
    assert_eq!(of_another["own_next"]["name"], "50%_first");
    lab.call("GET", "queue?sort=size", "").refused(400, "turn");
    lab.call("GET", "queue?limit=0", "").refused(400, "limit");
}

#[test]
fn a_dry_run_counts_the_jobs_that_would_go_first_and_leaves_no_trace() {
    let lab = Lab::new();
    let start = |options: &str| {
        lab.call("POST", &format!("jobs?test_only=true&{options}"), "true")
            .json()["expected_start"]
            .clone()
    };
    lab.await_state(&lab.submit("-c 3 -t 1h", "sleep 600"), "RUNNING");
    assert_eq!(minutes_until(&start("cpus_per_task=2&time=1h")), 60);
    lab.submit("-c 4 -t 2h", "sleep 600");
    assert_eq!(minutes_until(&start("cpus_per_task=2&time=1h")), 180);
    assert_eq!(minutes_until(&start("time=10")), 0, "it fills the gap");
    assert_eq!(
        [start("hold=true"), start("dependency=afterok:1")],
        [Value::Null, Value::Null]
    );
    assert_eq!(lab.get("standings").as_array().unwrap().len(), 1);
    assert_eq!(lab.submit("--hold", "true"), "3");
}

#[test]
fn the_days_of_a_report_add_up_to_it() {
    let lab = Lab::new();
    lab.output_of("-c 2", "true");
    let days = lab.get("report/days?days=3");
    let hours: Vec<f64> = days
        .as_array()
        .unwrap()
        .iter()
        .map(|day| day["total"]["cpu_hours"].as_f64().unwrap())
        .collect();
    let whole = lab.get("report")["total"]["cpu_hours"].as_f64().unwrap();
    assert!(
        hours.len() == 3 && whole > 0.0 && (hours.iter().sum::<f64>() - whole).abs() < 1e-12,
        "{hours:?}"
    );
    lab.call("GET", "report/days?days=0", "")
        .refused(400, "1 to 366");
}

#[test]
fn only_a_public_queue_shows_without_a_login_and_it_holds_nothing_private() {
    let lab = Lab::new();
    lab.await_state(&lab.submit("--chdir /missing/secret", "true"), "FAILED");
    lab.submit(
        "--hold --comment secret -o secret.out --export KEY=secret",
        "echo secret",
    );
    let public = ["queue", "nodes", "gpus"];
    for path in public {
        over_tcp(&lab, &format!("/api/v1/{path}"), &[]).refused(401, "token");
    }

    lab.write("../labq.toml", "public_queue = true");
    lab.labq("reload").ok();
    let shown = public.map(|path| over_tcp(&lab, &format!("/api/v1/{path}"), &[]).json());
    assert_eq!(shown[0]["waiting"]["total"], 1);
    assert!(!json!(shown).to_string().contains("secret"), "{shown:?}");
    over_tcp(&lab, "/api/v1/queue", &["--oauth2-bearer", "wrong"]).refused(401, "unknown");
    for path in
        "jobs tasks jobs/2 jobs/2/script jobs/2/environment jobs/1/log jobs/1/usage cluster tokens report".split(' ')
    {
        over_tcp(&lab, &format!("/api/v1/{path}"), &[]).refused(401, "token");
    }
    for path in [
        "jobs",
        "jobs/2/release",
        "nodes/n1/drain",
        "tokens",
        "session",
    ] {
        over_tcp(
            &lab,
            &format!("/api/v1/{path}"),
            &["-X", "POST", "-H", "labq-page: 1"],
        )
        .refused(401, "token");
    }
}

#[test]
fn a_session_from_a_token_expires_with_it_and_changes_nothing_for_another_site() {
    let lab = Lab::new();
    let token = lab.labq("token create --valid-for 2h").ok();
    let login = over_tcp(
        &lab,
        "/api/v1/session",
        &["-iX", "POST", "-c", "jar", "--oauth2-bearer", token.trim()],
    );
    assert_eq!(login.status, 204);
    let key = login
        .body
        .lines()
        .find(|line| line.starts_with("labq-page: "))
        .unwrap();
    let id = over_tcp(&lab, "/api/v1/session", &["-b", "jar", "-H", key]).json()["id"].clone();
    let session = lab
        .get("tokens")
        .as_array()
        .unwrap()
        .iter()
        .find(|token| token["id"] == id)
        .cloned()
        .unwrap();
    assert_eq!(minutes_until(&session["expires_at"]), 120);

    over_tcp(&lab, "/api/v1/jobs", &["-b", "jar", "-d", "true"]).refused(401, "needs a token");
    over_tcp(&lab, "/api/v1/session", &["-b", "jar", "-X", "DELETE"]).refused(401, "not logged in");
    let preflight = over_tcp(
        &lab,
        "/api/v1/jobs",
        &["-i", "-X", "OPTIONS", "-H", "Origin: http://other.invalid"],
    );
    assert!(
        !preflight.body.contains("access-control-allow"),
        "{preflight:?}"
    );
    over_tcp(
        &lab,
        "/api/v1/session",
        &["-b", "jar", "-X", "DELETE", "-H", key],
    );
    assert_eq!(
        over_tcp(&lab, "/api/v1/session", &["-b", "jar", "-H", key]).json()["caller"],
        Value::Null
    );
}

#[test]
fn the_whole_page_travels_in_under_150_kb_and_may_load_nothing_else() {
    let lab = Lab::with_head("");
    let sizes = lab.shell(&format!(
        "cd {} && for file in $(find static -type f); do curl -sf --noproxy '*' --compressed -o /dev/null -w '%{{size_download}} ' {}/$file || exit; done",
        env!("CARGO_MANIFEST_DIR"),
        lab.http()
    ));
    let bytes: u32 = sizes
        .ok()
        .split_whitespace()
        .map(|size| size.parse::<u32>().unwrap())
        .sum();
    assert!((10_000..150_000).contains(&bytes), "{bytes}");
    assert_has(
        over_tcp(&lab, "/jobs/7", &["-i"]).body,
        "content-security-policy: default-src 'none'; script-src 'self';",
    );
}
