//! Job arrays: each task runs once, and tasks can be changed one by one.

use crate::lab::{Lab, assert_has};
use serde_json::json;
use std::collections::BTreeSet;

#[test]
fn a_thousand_tasks_sent_by_curl_each_run_once_on_two_workers() {
    let lab = Lab::new();
    lab.add_worker("n2", "--cpus 4 --mem 4G");
    let script = "#!/bin/sh\n#SBATCH --array=0-999\n#SBATCH -o out/%a\n\
        echo $LABQ_ARRAY_INDEX $LABQ_JOB_NODE >>starts\necho $((LABQ_ARRAY_INDEX * LABQ_ARRAY_INDEX))\n";
    let job = json!({ "script": script, "chdir": lab.path(""), "env": { "PATH": "/bin" } });
    let reply = lab.call("POST", "jobs", job.to_string());
    assert_eq!((reply.status, reply.json()["id"].clone()), (201, json!(1)));

    let job = lab.get("jobs/1?wait=300");
    assert_eq!(job["array"]["states"], json!({ "COMPLETED": 1000 }));
    let starts = lab.read("starts");
    let (mut indices, nodes): (Vec<u32>, BTreeSet<&str>) = starts
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(i, node)| (i.parse::<u32>().unwrap(), node))
        .unzip();
    indices.sort_unstable();
    assert_eq!(indices, (0..1000).collect::<Vec<_>>());
    assert_eq!(nodes, ["n1", "n2"].into());
    for index in 0..1000 {
        assert_eq!(
            lab.read(&format!("out/{index}")),
            format!("{}\n", index * index)
        );
    }
    let tasks = lab.labq("queue --json 1").json();
    let ids: BTreeSet<u64> = tasks
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["id"].as_u64().unwrap())
        .collect();
    assert_eq!(ids, (1..=1000).collect());
}

#[test]
fn a_million_tasks_are_one_row_until_some_are_changed() {
    let lab = Lab::new();
    let id = lab.submit("--hold --array 1-1000000", "true");
    assert_eq!(
        lab.labq(&format!("cancel {id}_7 {id}_[10-19]")).ok(),
        "Cancelled job 1_7\nCancelled job 1_[10-19] (10 tasks)\n"
    );
    assert_eq!(
        lab.job(&id)["array"]["states"],
        json!({ "PENDING": 999_989, "CANCELLED": 11 })
    );
    let rows = lab.get("tasks")["jobs"].clone();
    let labels: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["label"].as_str().unwrap())
        .collect();
    assert_eq!(labels, ["1_[1-6,8-9,20-1000000]", "1_7", "1_[10-19]"]);

    lab.labq("release 1_999999").ok();
    lab.await_state("1_999999", "COMPLETED");
    assert_eq!(lab.job(&id)["array"]["states"]["PENDING"], 999_988);
}

#[test]
fn only_the_failed_tasks_run_again() {
    let lab = Lab::new();
    let script =
        "echo run >>ran-$LABQ_ARRAY_INDEX; [ -e mended ] || exit $((LABQ_ARRAY_INDEX % 4))";
    lab.write("job.sh", script);
    let waited = lab.labq("submit --wait --array 0-6:2,7 job.sh");
    assert_has(&waited.stderr, "2 done, 3 failed, 0 running of 5");
    assert_eq!(waited.status, 3, "the worst exit status");

    lab.write("mended", "");
    assert_eq!(
        lab.labq("requeue --failed 1").ok(),
        "Requeued job 1 (3 tasks)\n"
    );
    lab.await_state("1", "COMPLETED");
    let runs = [0, 2, 4, 6, 7].map(|index| lab.read(&format!("ran-{index}")).lines().count());
    assert_eq!(runs, [1, 2, 1, 2, 2]);
    lab.labq("requeue --failed 1").fails(1, "nothing was done");
}

#[test]
fn a_throttle_typed_into_a_url_holds_and_can_be_raised() {
    let lab = Lab::new();
    lab.call(
        "POST",
        "jobs?array=0-9%2&output=/dev/null&chdir=/",
        "sleep 600",
    )
    .json();
    assert_eq!(
        lab.job("1")["array"]["states"],
        json!({ "PENDING": 8, "RUNNING": 2 })
    );
    assert_eq!(lab.job("1_5")["reason"]["code"], "JobArrayTaskLimit");
    lab.labq("update 1 throttle=3").ok();
    assert_eq!(
        lab.job("1")["array"]["states"],
        json!({ "PENDING": 7, "RUNNING": 3 })
    );
}
