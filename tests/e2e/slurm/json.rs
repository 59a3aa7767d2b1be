//! `--json`, and what else shows a job's command.

use super::lab;
use crate::{as_root::Person, lab::assert_has};
use serde_json::json;

#[test]
fn each_listing_has_slurms_json() {
    let lab = lab();
    lab.in_job("-J done -c2 --mem 300M", "srun true");
    lab.await_state(&lab.submit("", "exit 3"), "FAILED");
    lab.await_state(
        &lab.submit("-J busy -G1 -c1 --mem 200M -t 10", "sleep 600"),
        "RUNNING",
    );
    lab.submit("--hold -a 1-3%2", "true");
    let set = |number: u64| json!({ "set": true, "infinite": false, "number": number });
    for (line, pointer, expected) in [
        (
            "squeue --json",
            "/meta/plugin/data_parser",
            json!("data_parser/v0.0.44"),
        ),
        (
            "squeue --json -j 3",
            "/jobs/0/job_state",
            json!(["RUNNING"]),
        ),
        ("squeue --json -j 3", "/jobs/0/time_limit", set(10)),
        (
            "squeue --json -j 3",
            "/jobs/0/job_resources/nodes/allocation/0/memory/allocated",
            json!(200),
        ),
        (
            "squeue --json -j 3",
            "/jobs/0/gres_detail",
            json!(["gpu:a100:1(IDX:0)"]),
        ),
        (
            "squeue --json -j 1",
            "/jobs/0/job_state",
            json!(["COMPLETED"]),
        ),
        (
            "squeue --json -t PD",
            "/jobs/0/array_task_string",
            json!("1-3%2"),
        ),
        ("squeue --json -n absent", "/jobs", json!([])),
        ("squeue --json -s", "/steps/0/id", json!("3.batch")),
        (
            "scontrol --json show job 4",
            "/jobs/0/time_limit/infinite",
            json!(true),
        ),
        (
            "scontrol show node n1 --json",
            "/nodes/0/state",
            json!(["MIXED"]),
        ),
        (
            "scontrol show partition short --json",
            "/partitions/0/maximums/time",
            set(10),
        ),
        (
            "scontrol show reservation --json",
            "/reservations",
            json!([]),
        ),
        (
            "sinfo --json -p main",
            "/sinfo/0/gres/used",
            json!("gpu:a100:1(IDX:0)"),
        ),
        ("sinfo --json -p main", "/sinfo/1/cpus/idle", json!(4)),
        ("sacct --json -j 1", "/jobs/0/steps/1/step/id", json!("1.0")),
        (
            "sacct --json -j 1",
            "/jobs/0/tres/allocated/1/count",
            json!(300),
        ),
        ("sacct --json", "/jobs/1/state/current", json!(["FAILED"])),
        ("sacct --json", "/jobs/1/exit_code/return_code", set(3)),
    ] {
        assert_eq!(
            lab.shell(line).json().pointer(pointer),
            Some(&expected),
            "{line}: {pointer}"
        );
    }
    lab.shell("squeue --json=v0.0.38")
        .fails(1, "only the schema v0.0.44");
    lab.assert_prints(
        "squeue -h --running-under=10 -o %i; squeue -h --running-over=10",
        "3\n",
    );
    let fields = format!("0|{}\n", lab.path("slurm-1.out").display());
    lab.assert_prints("sacct -nPX -j 1 -o Restarts,StdOut", &fields);
}

#[test]
#[ignore = "needs root"]
fn a_commands_arguments_are_shown_only_to_its_owner() {
    let lab = lab();
    let bob = Person::new(&lab, "bob");
    lab.write("train.sh", "#!/bin/sh\ntrue");
    lab.shell("sbatch --hold train.sh --key secret").ok();
    for line in [
        "scontrol show job 1",
        "squeue -o %o",
        "squeue --json",
        "sacct -a -j 1 --json",
    ] {
        assert_has(lab.shell(line).ok(), "train.sh --key secret");
        let to_others = bob.shell(&lab, line).ok();
        assert!(
            to_others.contains("train.sh") && !to_others.contains("secret"),
            "{to_others}"
        );
    }
}
