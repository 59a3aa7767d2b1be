//! Jobs that share a card, each with a slice of its memory.

use super::mock::*;
use crate::lab::assert_has;

#[test]
fn six_jobs_of_6g_on_a_24g_card_run_four_at_a_time() {
    let (lab, driver) = lab_with(&cards(1));
    let script = format!(
        "echo + >>log; {}; {}; echo - >>log",
        driver.allocate(6000),
        wait_for("go")
    );
    let ids = [(); 6].map(|()| lab.submit("--gpu-mem 6G -c 1 --mem 100M", &script));
    crate::lab::until("four run", || {
        std::fs::read_to_string(lab.path("log")).is_ok_and(|log| log.lines().count() >= 4)
    });
    lab.await_reason(&ids[4], "6G");
    await_states(&lab, "shared");
    lab.write("go", "");
    for id in ids.iter() {
        lab.await_state(id, "COMPLETED");
    }
    let log = lab.read("log");
    let mut running = 0;
    let mut peak = 0;
    for line in log.lines() {
        running += if line == "+" { 1 } else { -1 };
        peak = peak.max(running);
    }
    assert_eq!(peak, 4);
}

#[test]
fn a_job_over_its_slice_is_warned_and_then_ended_and_its_neighbour_is_not() {
    let (lab, driver) = lab_with(&cards(1));
    let modest = lab.submit(
        "--gpu-mem 6G",
        &format!("{}; {}", driver.allocate(6144), wait_for("done")),
    );
    // Each process alone is within the slice.
    let part = format!("({}; sleep 600) &", driver.allocate(4096));
    let greedy = lab.submit("--gpu-mem 6G", &format!("trap '' TERM; {part} {part} wait"));
    let job = lab.await_state(&greedy, "OUT_OF_MEMORY");
    assert_has(
        &job["reason"]["text"],
        "it used 8G of a shared GPU on n1 and had declared 6G",
    );
    assert_has(
        lab.labq(&format!("show {greedy}")).ok(),
        "warned: it uses 8G of a shared GPU and declared 6G",
    );
    lab.write("done", "");
    lab.await_state(&modest, "COMPLETED");
}

#[test]
fn preallocation_is_off_in_a_slice_unless_the_user_says_otherwise() {
    let (lab, _driver) = lab_with(&cards(1));
    let script = "echo $XLA_PYTHON_CLIENT_PREALLOCATE/$TF_FORCE_GPU_ALLOW_GROWTH";
    assert_eq!(lab.output_of("--gpu-mem 6G", script), "false/true\n");
    assert_eq!(
        lab.output_of(
            "--gpu-mem 6G --export ALL,XLA_PYTHON_CLIENT_PREALLOCATE=true",
            script
        ),
        "true/true\n"
    );
    assert_eq!(lab.output_of("--gpus 1 --gpu-mem 6G", script), "/\n");
}
