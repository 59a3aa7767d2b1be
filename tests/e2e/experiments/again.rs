//! `labq resubmit`, `--retries`, `--requeue-on-timeout` and `labq wait`.

use crate::lab::{Lab, assert_has};

#[test]
fn a_job_is_resubmitted_as_it_was_stored_with_the_options_changed() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "#SBATCH --mem 100M -c 2\necho $1 $COLOUR ${PWD##*/} $LABQ_JOB_MEMORY_MIB $LABQ_JOB_CPUS",
    );
    lab.shell("mkdir sub && cd sub && COLOUR=red labq submit --hold ../job.sh first")
        .ok();
    lab.write("job.sh", "echo edited");
    let again = lab.shell("COLOUR=blue labq resubmit -W last --mem 200M");
    assert_has(&again.stderr, "job.sh has changed");
    again.ok();
    assert_eq!(lab.labq("logs 2").ok(), "first red sub 200 2\n");
    assert_eq!(lab.job("1")["memory_mib"], 100);
    lab.labq("resubmit 2 --failed")
        .fails(1, "no task of job 2 has failed");
    lab.labq("resubmit 2 -c 99").fails(1, "99");
    assert_eq!(
        lab.call("POST", "jobs/2/resubmit?hold=true&time=5", "")
            .json()["time_limit"],
        300
    );
}

#[test]
fn only_the_failed_tasks_are_resubmitted_and_they_keep_their_place_in_the_sweep() {
    let lab = Lab::new();
    let script =
        "echo $LABQ_PARAM_code of $SLURM_ARRAY_TASK_COUNT; [ -e mended ] || exit $LABQ_PARAM_code";
    lab.submit("--grid code=0,5,0,7", script);
    lab.labq("wait 1").fails(7, "2 done, 2 failed");
    lab.write("mended", "");
    lab.labq("resubmit 1 --failed --grid code=1")
        .fails(2, "without --failed");
    lab.labq("resubmit 1 --failed --wait").ok();
    assert_eq!(lab.labq("logs last").ok(), "5_1: 5 of 4\n5_3: 7 of 4\n");
    lab.labq("resubmit 1 --grid code=8,9 --wait").ok();
    assert_eq!(lab.labq("logs last").ok(), "7_0: 8 of 2\n7_1: 9 of 2\n");
}

#[test]
fn the_line_that_show_advises_after_a_timeout_runs() {
    let lab = Lab::new();
    lab.submit(
        "--array 0-1 --time 2s",
        "[ $LABQ_ARRAY_INDEX = 0 ] || [ -e mended ] || sleep 600",
    );
    let advice = lab.await_state("1", "TIMEOUT")["advice"].to_string();
    let line = advice.split('`').nth(1).unwrap();
    assert_eq!(line, "labq resubmit 1 --failed --time 0:00:04");
    lab.write("mended", "");
    lab.shell(&format!("{line} && labq wait last")).ok();
}

#[test]
fn a_retry_runs_on_another_node_and_a_line_divides_the_attempts() {
    let lab = Lab::new();
    lab.add_worker("n2", "--cpus 4 --mem 4G");
    let log = lab.output_of(
        "--retries 3",
        "printf $LABQ_JOB_NODE; [ $LABQ_JOB_ATTEMPT = 2 ]",
    );
    let [first, divider, second] = log.lines().collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    assert_ne!(first, second);
    assert!(
        divider.starts_with(&format!(
            "===== labq: attempt 2 of job 1 starts on {second} at "
        )),
        "{log}"
    );
    assert_eq!(lab.job("1")["attempts"][0]["state"], "FAILED");
}

#[test]
fn a_job_goes_on_after_its_time_limit_a_bounded_number_of_times() {
    let lab = Lab::new();
    lab.submit("--time 1s --requeue-on-timeout=1", "sleep 600");
    lab.submit("", "exit 200");
    lab.labq("wait 1 99").fails(3, "no job 99");
    lab.labq("wait 1 2").fails(200, "Job 1 is TIMEOUT");
    assert_eq!(lab.job("1")["starts"], 2);
}
