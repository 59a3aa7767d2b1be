//! Recorded use against jobs whose use is known.

use crate::lab::{Lab, assert_has, eventually, is_alive, until};
use serde_json::Value;

/// Until the shell has had two seconds of CPU time, however busy the machine is.
const SPIN: &str =
    "until read -ra stat </proc/$$/stat && ((stat[13] + stat[14] >= 200)); do :; done";
/// `dd` keeps its one block in memory.
const ALLOCATE: &str = "dd if=/dev/zero of=/dev/null bs=200M count=1";

fn finish(lab: &Lab, options: &str, script: &str) -> (String, Value) {
    let id = lab.submit(options, &format!("#!/bin/bash\n{script}"));
    lab.await_state(&id, "COMPLETED");
    let shown = lab.labq(&format!("show {id} --json")).json();
    (id, shown)
}

fn cpu_ms(usage: &Value) -> u64 {
    usage["user_cpu_ms"].as_u64().unwrap() + usage["system_cpu_ms"].as_u64().unwrap()
}

#[track_caller]
fn assert_within(figure: u64, range: std::ops::Range<u64>) {
    assert!(range.contains(&figure), "{figure} is not in {range:?}");
}

#[test]
fn a_spin_an_allocation_and_a_write_are_recorded_as_they_were() {
    let lab = Lab::new();
    let (id, spun) = finish(&lab, "", SPIN);
    assert_within(cpu_ms(&spun["usage"]), 1990..2200);
    assert_has(
        lab.labq(&format!("seff {id}")).ok(),
        "CPU Utilized: 00:00:02",
    );
    let points = spun["series"]["n1"]["points"].as_array().unwrap();
    assert!(
        points
            .iter()
            .any(|point| point["cpus"].as_f64().unwrap_or(0.0) > 0.05),
        "{points:?}"
    );

    let (id, allocated) = finish(&lab, "--mem 4G", ALLOCATE);
    assert_within(
        allocated["usage"]["peak_memory_kib"].as_u64().unwrap() >> 10,
        190..225,
    );
    assert_has(lab.labq(&format!("show {id}")).ok(), "try --mem 256M");

    // Not in the lab's folder, which may be in memory.
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (_, wrote) = finish(
        &lab,
        "",
        &format!(
            "dd if=/dev/zero of={} bs=1M count=100",
            file.path().display()
        ),
    );
    assert_within(
        wrote["usage"]["written_bytes"].as_u64().unwrap() >> 20,
        100..105,
    );
    assert_within(
        wrote["usage"]["peak_memory_kib"].as_u64().unwrap() >> 10,
        1..30,
    );
}

#[test]
fn a_task_is_not_charged_for_what_its_supervisor_ran_before() {
    let lab = Lab::new();
    // The last task is still running when it is first measured.
    let script = format!(
        "#!/bin/bash\necho $PPID >>parents; case $SLURM_ARRAY_TASK_ID in 1) {ALLOCATE}; {SPIN};; 3) exec sleep 1000;; esac"
    );
    let id = eventually("a supervisor that stays for the next task", || {
        lab.write("parents", "");
        let id = lab.submit("--array 1-3%1 --mem 1G", &script);
        let parents = eventually("three tasks", || {
            Some(lab.read("parents")).filter(|text| text.lines().count() == 3)
        });
        let is_reused = parents.lines().all(|parent| parents.starts_with(parent));
        if !is_reused {
            lab.labq(&format!("cancel {id}")).ok();
            return None;
        }
        Some(id)
    });
    let usage = |index: u32| {
        lab.await_job(&format!("{id}_{index}"), |job| {
            job["usage"]["user_cpu_ms"].is_u64()
        })["usage"]
            .clone()
    };
    assert_within(cpu_ms(&usage(1)), 1990..9000);
    for later in [usage(2), usage(3)] {
        assert_within(cpu_ms(&later), 0..500);
        assert_within(later["peak_memory_kib"].as_u64().unwrap() >> 10, 0..50);
    }

    lab.labq(&format!("cancel {id}")).ok();
    until("the supervisor's exit", || {
        !is_alive(lab.read("parents").lines().next().unwrap())
    });
}

#[test]
fn a_running_step_is_measured_by_itself() {
    let lab = Lab::new();
    let id = lab.submit(
        "--mem 1G",
        concat!(
            env!("CARGO_BIN_EXE_labq"),
            " srun sh -c 'dd if=/dev/zero bs=200M count=1 | sleep 1000'"
        ),
    );
    let peak = || {
        lab.labq(&format!("sstat -nP -j {id} --noconvert -o JobID,MaxRSS"))
            .stdout
    };
    let kib = |line: &str| {
        line.trim()
            .strip_prefix(&format!("{id}.0|"))?
            .trim_end_matches('K')
            .parse::<u64>()
            .ok()
    };
    until("the step's memory", || {
        kib(&peak()).is_some_and(|kib| (190..225).contains(&(kib >> 10)))
    });
    assert_has(lab.labq(&format!("show {id}")).ok(), "Used so far");
}

#[test]
fn failures_are_grouped_quoted_and_recognised() {
    let lab = Lab::new();
    let script = "#!/bin/bash\ncase $SLURM_ARRAY_TASK_ID in\n\
                  1) pyhton train.py;;\n\
                  2|4) printf '1%%\\r99%%\\n\\033[2Jtorch.OutOfMemoryError: CUDA out of memory.\\n' >&2; exit 1;;\n\
                  5) echo \"CondaError: Run 'conda init' before 'conda activate'\"; exit 2;;\nesac";
    let id = lab.submit("--array 1-6", script);
    lab.await_state(&id, "FAILED");
    let text = lab.labq(&format!("show {id}")).ok();
    for part in [
        "over 6 ended tasks",
        "2 tasks FAILED (2,4)",
        "| 99%\n",
        "lower the batch size",
        "shell hook",
        "check its spelling",
    ] {
        assert_has(&text, part);
    }
    assert!(!text.contains('\x1b'));
    assert_has(
        lab.labq(&format!("show {id}_1")).ok(),
        "pyhton: command not found",
    );
}

#[test]
fn a_report_adds_up_its_jobs_and_keeps_names_as_text() {
    let lab = Lab::new();
    let (_, job) = finish(&lab, "-c 2 -A grant -J '=1+1,\"x\"'", SPIN);
    let failed = lab.submit("", "exit 1");
    lab.await_state(&failed, "FAILED");

    let report = lab.labq("report --by account --json").json();
    let row = &report["rows"][0];
    assert_eq!(
        (
            &row["key"],
            &report["total"]["started"],
            &report["total"]["failed"]
        ),
        (&"grant".into(), &2.into(), &1.into())
    );
    let millis = |name: &str| (row[name].as_f64().unwrap() * 3.6e6).round() as u64;
    let time = |name: &str| {
        job[name]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_millisecond() as u64
    };
    assert_eq!(
        [millis("cpu_hours"), millis("cpu_hours_used")],
        [
            2 * (time("ended_at") - time("started_at")),
            cpu_ms(&job["usage"])
        ]
    );

    assert_has(
        lab.labq("report --by job --csv").ok(),
        "\n1,\"'=1+1,\"\"x\"\"\",",
    );
    assert_has(lab.labq("report --by node").ok(), "n1");
    assert_eq!(
        lab.labq("report --until now-1days --json").json()["total"]["started"],
        0
    );
    lab.labq("report --since now --until now-1days")
        .fails(2, "before it begins");
}
