//! What a log tells, and what labq makes of it.

use crate::lab::{Lab, assert_has, until};

#[test]
fn the_log_of_a_stopped_job_ends_with_why_in_slurms_words() {
    let lab = Lab::new();
    let start = |options: &str| {
        let id = lab.submit(
            options,
            "printf 50%%; trap 'printf bye; exit' TERM; echo >begun-$LABQ_JOB_ID; sleep 600 & wait",
        );
        lab.read_when_written(&format!("begun-{id}"));
        id
    };
    let assert_ends = |id: &str, ending: &str| {
        lab.await_job(id, |job| job["attempts"][0]["ended_at"].is_string());
        let log = lab.labq(&format!("logs {id}")).ok();
        let last = log.lines().last().unwrap();
        assert!(
            last.starts_with(&format!(
                "slurmstepd: error: *** JOB {id} ON n1 CANCELLED AT 20"
            )),
            "{log}"
        );
        assert_eq!(last.rsplit(':').next().unwrap()[2..], *ending, "{log}");
        log
    };
    assert_ends(&start("--time 3s"), " DUE TO TIME LIMIT ***");
    lab.labq(&format!("cancel {}", start(""))).ok();
    assert_has(assert_ends("2", " ***"), "50%bye\n");
    lab.labq(&format!("requeue --hold {}", start(""))).ok();
    assert_ends("3", " DUE TO JOB REQUEUE ***");
    start("--preemptible -c 4");
    lab.submit("", "sleep 600");
    assert_has(
        assert_ends("4", " DUE TO PREEMPTION ***"),
        "preempted for job 5",
    );
}

#[test]
fn python_is_told_to_print_at_once_unless_the_submitter_says_otherwise() {
    let lab = Lab::new();
    let script = "echo \"[$PYTHONUNBUFFERED]\"";
    assert_eq!(lab.output_of("", script), "[1]\n");
    assert_eq!(
        lab.output_of("--export ALL,PYTHONUNBUFFERED=", script),
        "[]\n"
    );
}

#[test]
fn an_arrays_logs_are_printed_and_followed_with_each_line_labelled() {
    let lab = Lab::new();
    let script = "echo a$LABQ_ARRAY_INDEX; until [ -e go ]; do sleep 0.05; done; printf '1%%\\rb'";
    lab.submit("--array 0-3%1", script);
    let mut follower = lab.background("labq logs -f 1 >followed");
    assert_eq!(lab.read_when_written("followed"), "1_0: a0\n");
    lab.labq("cancel 1_2").ok();
    lab.write("go", "");
    assert_eq!(follower.status(), 0);
    let all = "1_0: a0\n1_0: b\n1_1: a1\n1_1: b\n1_3: a3\n1_3: b\n";
    let mut followed: Vec<String> = lab
        .read("followed")
        .lines()
        .map(|line| format!("{line}\n"))
        .collect();
    followed.sort();
    assert_eq!(followed.concat(), all);
    assert_eq!(lab.labq("logs 1").ok(), all);
    assert_eq!(lab.labq("logs -n 1 1_[1-3]").ok(), "1_1: b\n1_3: b\n");
    assert_eq!(
        lab.output_of("--array 0-1 -o shared", "echo same"),
        "same\nsame\n"
    );
}

#[test]
fn failures_are_grouped_by_their_error_and_not_by_their_status_alone() {
    let lab = Lab::new();
    let script = "case $LABQ_ARRAY_INDEX in
        0|1) echo \"RuntimeError: CUDA out of memory. Tried to allocate $LABQ_ARRAY_INDEX.5 GiB\"; exit 1;;
        2) echo \"KeyError: 'loss'\"; exit 1;;
        *) exit 3;; esac";
    lab.submit("--array 0-3", script);
    let job = lab.await_state("1", "FAILED");
    assert_has(&job["reason"]["text"], "4 tasks ended for different causes");
    let groups = job["failures"].as_array().unwrap().iter();
    let groups: Vec<_> = groups
        .map(|group| {
            (
                group["indices"].as_str().unwrap(),
                group["diagnosis"].is_string(),
            )
        })
        .collect();
    assert_eq!(groups, [("0-1", true), ("2", false), ("3", false)]);
}

#[test]
fn a_diagnosis_rests_on_the_output_of_the_attempt_that_is_shown() {
    let lab = Lab::new();
    let missing = "echo \"ModuleNotFoundError: No module named 'x'\"";
    lab.submit(
        "-o log",
        &format!("[ $LABQ_JOB_ATTEMPT = 2 ] || {missing}; exit 1"),
    );
    let diagnosis = || lab.await_state("1", "FAILED")["failures"][0]["diagnosis"].clone();
    assert_has(diagnosis(), "no environment was active");
    lab.labq("requeue 1").ok();
    until("it has run again", || lab.job("1")["starts"] == 2);
    assert!(diagnosis().is_null());
    lab.submit(
        "-o log --export ALL,VIRTUAL_ENV=/venv",
        &format!("{missing}; exit 1"),
    );
    assert_has(
        &lab.await_state("2", "FAILED")["failures"],
        "from the environment /venv",
    );
    assert!(diagnosis().is_null(), "another job has taken its file");
}

#[test]
fn a_signal_that_could_reach_no_program_is_pointed_out() {
    let lab = Lab::new();
    let ran = lab.labq("submit --wait --time 2s --signal USR1@1 -- sleep 600");
    assert_has(ran.stderr, "the script has no srun");
    assert_has(
        &lab.job("1")["failures"][0]["diagnosis"],
        "put `srun` before the program",
    );
}
