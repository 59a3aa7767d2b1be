//! `labq simulate`, on logs small enough to work out by hand.

use crate::lab::Lab;
use serde_json::Value;

/// Each job is (submitted, run time, processors, limit, user).
fn log(jobs: &[(i64, i64, i64, i64, i64)]) -> String {
    let line = |(id, (at, run, size, limit, user)): (i64, &(i64, i64, i64, i64, i64))| {
        format!("{id} {at} -1 {run} {size} -1 -1 {size} {limit} -1 1 {user} -1 -1 -1 -1 -1 -1\n")
    };
    "; MaxProcs: 4\n".to_string() + &(1..).zip(jobs).map(line).collect::<String>()
}

fn figures(result: &Value) -> String {
    let names = [
        "jobs",
        "mean_wait_minutes",
        "mean_bounded_slowdown",
        "max_wait_hours",
        "utilization",
    ];
    names
        .map(|name| format!("{:.2}", result[name].as_f64().unwrap()))
        .join(" ")
}

#[test]
fn each_policy_gives_the_figures_worked_out_by_hand() {
    let lab = Lab::empty();
    // The fourth is cut to its limit. The last two are too large and without a run time, so they are left out.
    let jobs = [
        (0, 3600, 3, 3600, 1),
        (0, 3600, 4, 3600, 1),
        (0, 1800, 1, 1800, 2),
        (0, 9999, 4, 1800, 3),
    ];
    lab.write(
        "log",
        &(log(&jobs) + &log(&[(5, 60, 5, 60, 1), (5, -1, 1, 60, 1)])),
    );
    lab.shell("gzip -k log; sed 's/$/\\r/; s/ /\\t/g' log >dos")
        .ok();
    for (policy, expected) in [
        // Starts, in minutes: 0, 60, 120, 150.
        ("fifo", "4.00 82.50 3.50 2.50 0.79"),
        // 0, 60, 0, 120.
        ("easy", "4.00 45.00 2.25 2.00 0.95"),
        // 0, 90, 0, 60: the third user has had nothing yet.
        ("default", "4.00 37.50 1.88 1.50 0.95"),
    ] {
        for source in ["log --cpus 4", "log.gz", "dos"] {
            let result = lab
                .labq(&format!("simulate --swf {source} --policy {policy} --json"))
                .json();
            assert_eq!(figures(&result), expected, "{policy} on {source}");
        }
    }
}

#[test]
fn a_file_that_is_no_log_is_refused_with_its_line() {
    let lab = Lab::empty();
    lab.write("short", &(log(&[(0, 60, 1, 60, 1)]) + "2 0 -1 60\n"));
    lab.labq("simulate --swf short").fails(2, "line 3");
    lab.write("empty", "");
    lab.labq("simulate --swf empty --cpus 4").fails(2, "no job");
    lab.labq("simulate --swf absent --cpus 4")
        .fails(2, "absent");
}

#[test]
fn the_labs_history_shows_what_another_box_would_buy() {
    let lab = Lab::new();
    let id = lab.submit("-c 4 --array 1-3", "true");
    lab.await_state(&id, "COMPLETED");
    let before = lab.labq("simulate --json").json();
    let after = lab
        .labq("simulate --add-node like=n1 --add-node cpus=4,mem=4G --json")
        .json();
    assert_eq!([&before["jobs"], &after["jobs"]], [3, 3]);
    assert!(before["mean_wait_minutes"].as_f64().unwrap() > 0.0);
    assert_eq!(after["mean_wait_minutes"], 0.0);
    lab.labq("simulate --add-node like=n7").fails(2, "n7");
}

#[test]
fn a_table_and_the_output_of_sacct_give_the_same_figures() {
    let lab = Lab::empty();
    lab.write(
        "log.csv",
        "user,submit_s,duration_s,gpus\nada,0,3600,12\nada,0,1800,16\nbob,0,1800,2\n",
    );
    lab.write(
        "sacct",
        "JobID|User|JobName|Submit|End|Elapsed|Timelimit|AllocTRES
1|ada|a,\"b|2026-01-01T00:00:00|2026-01-01T05:00:00|01:00:00|UNLIMITED|billing=9,cpu=2,gres/gpu:a100=12,gres/gpu=12,mem=2G,node=3
1.batch||batch|2026-01-01T00:00:00|2026-01-01T05:00:00|01:00:00||cpu=2,gres/gpu=4,mem=2G,node=1
2_7|ada|b|2026-01-01T00:00:00|2026-01-01T05:00:00|00:30:00|1-00:00:00|cpu=2,gres/gpu=16,gres/gpumem=0,mem=2000M,node=2
3|bob|c|2026-01-01T00:00:00|2026-01-01T05:00:00|00:30:00|00:30:00|cpu=1,gres/gpu=2,mem=1G,node=1
4|bob|runs|2026-01-01T00:00:00|Unknown|00:30:00|Partition_Limit|cpu=1,gres/gpu=2,mem=1G,node=1
",
    );
    lab.shell(r"gzip -k log.csv; (printf '\xef\xbb\xbf'; sed 's/,/; /g; s/$/;\r/; s/user/User/' log.csv; echo ';;;') >excel").ok();
    for (source, dropped) in [
        ("log.csv", 0),
        ("log.csv.gz", 0),
        ("excel", 0),
        ("sacct", 1),
    ] {
        let line =
            format!("simulate --csv {source} --boxes 2 --gpus-per-box 8 --json --policy fifo");
        let result = lab.labq(&line).json();
        assert_eq!(result["dropped"], dropped, "{source}");
        // Starts, in minutes: 0, 60, 90.
        assert!(
            figures(&result).starts_with("3.00 50.00 2.67 1.50 "),
            "{source}: {result}"
        );
    }
    for (text, message) in [
        (
            "user,submit_s,duration_s,gpus\nada,0,soon,1\n",
            "line 2: duration_s: \"soon\"",
        ),
        ("user,submit_s,gpus\nada,0,1\n", "no column duration_s"),
        (
            "user,submit_s,duration_s,gpus\nada,0,1,5,1\n",
            "line 2 has 5 cells",
        ),
    ] {
        lab.write("bad", text);
        lab.labq("simulate --csv bad --boxes 2 --gpus-per-box 8")
            .fails(2, message);
    }
}
