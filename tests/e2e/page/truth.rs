//! Tests that the page says what is so, in the situations where that is easy to get wrong.

use super::support::{logged_in, logged_in_at};
use crate::{
    gpus::mock::{cards, lab_with},
    lab::{Lab, assert_has},
};

#[test]
#[ignore = "needs a browser"]
fn the_next_job_may_be_a_task_of_a_running_array_and_cards_show_their_bookings() {
    let (lab, _driver) = lab_with(&cards(3));
    lab.await_state(&lab.submit("--gpu-mem 4G", "sleep 600"), "RUNNING");
    lab.submit("--hold -J later", "true");
    let array = lab.submit("--gpus 2 --time 1h --array 1-2 -J sweep", "sleep 600");
    lab.await_state(&array, "RUNNING");
    let mut browser = logged_in(&lab);
    browser.await_text("#own-next", "sweep");
    browser.await_text(".tile[data-condition=shared] .readings", "Booked");
    browser.click("nav a:text('Usage')");
    browser.await_text("#capacity", "GPU-hours in service: held");
    browser.await_text("#capacity", "Capacity is unknown before");
}

#[test]
#[ignore = "needs a browser"]
fn errors_in_their_own_file_are_shown_and_part_of_a_log_is_no_download() {
    let lab = Lab::new();
    lab.await_state(
        &lab.submit("-e errors", "echo only an error >&2"),
        "COMPLETED",
    );
    lab.output_of("", "seq 20000");
    let mut browser = logged_in_at(&lab, "/jobs/1");
    browser.await_text(".lines", "only an error");
    browser.send("choose", &["#log select", ""]);
    browser.await_text(".terminal", "Nothing was written to stdout");

    lab.kill("n1");
    lab.await_node("n1", |node| node["state"] == "unreachable");
    browser.open(&format!("{}/jobs/2", lab.http()));
    browser.await_text(".lines", "20000");
    browser.click("#download");
    browser.await_text("#log [role=alert]", "Only the end");
}

#[test]
#[ignore = "needs a browser"]
fn nested_progress_bars_draw_over_themselves() {
    let lab = Lab::new();
    let script = r#"echo start
        for epoch in 1 2; do
          printf '\repoch %s' $epoch
          for batch in 1 2 3; do printf '\n\rbatch %s\e[A' $batch; done
        done
        printf '\repoch done\n\rend\n'"#;
    lab.output_of("", script);
    let mut browser = logged_in_at(&lab, "/jobs/1");
    let shown = browser.await_text(".lines", "end");
    assert_eq!(shown.trim_end(), "start\nepoch done\nend");
}

#[test]
#[ignore = "needs a browser"]
fn an_arrays_failures_are_told_apart_and_its_gauges_are_those_of_a_typical_task() {
    let lab = Lab::new();
    let script = r#"case $LABQ_ARRAY_INDEX in
        1) echo "ModuleNotFoundError: No module named 'torch'";;
        *) echo "ValueError: the loss is not a number";;
        esac; exit 1"#;
    lab.await_state(&lab.submit("--array 1-3", script), "FAILED");
    let mut browser = logged_in_at(&lab, "/jobs/1");
    assert_has(
        browser.await_text("#failures .panel", "ValueError"),
        "2 tasks",
    );
    assert_has(
        browser.await_text("#failures .panel", "ModuleNotFound"),
        "1 task",
    );
    let gauges = browser.await_text("#use", "A typical task of 3 ended tasks");
    assert_has(gauges, "Peak memory of any");
}

#[test]
#[ignore = "needs a browser"]
fn usage_covers_the_period_of_the_report() {
    let lab = Lab::new();
    lab.output_of("", "true");
    let mut browser = logged_in_at(&lab, "/usage");
    let since = browser.await_text("#period", "From");
    let report = lab.labq("report --json").json();
    let start: jiff::Timestamp = report["since"].as_str().unwrap().parse().unwrap();
    let shown = browser.evaluate("Date.parse(document.querySelector('#period time').dateTime)");
    assert!(
        start.as_millisecond().abs_diff(shown.as_i64().unwrap()) < 600_000,
        "{since}"
    );
    let csv = browser.send("download", &["#csv"]);
    assert_has(
        std::fs::read_to_string(csv.as_str().unwrap()).unwrap(),
        "gpu_hours",
    );
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn the_forms_fields_win_over_the_script_and_the_forecast_says_what_it_understood() {
    let lab = Lab::with_head("");
    lab.add_worker("n1", "--cpus 16 --mem 16G --gpus a100:4");
    let mut browser = logged_in_at(&lab, "/submit");
    browser.fill(
        "textarea",
        "#SBATCH --gres=gpu:4 --cpus-per-gpu=4 --mem=2G\ntrue",
    );
    browser.await_text("#forecast", "4 GPUs, 16 CPUs");
    browser.fill("[name=gpus]", "1");
    browser.fill("[name=cpus_per_task]", "2");
    browser.await_text("#forecast", "1 GPU, 2 CPUs and 2");

    browser.fill("textarea", "#SBATCH --test-only\ntrue");
    browser.click("#submit .primary");
    browser.await_text("#submit [role=alert]", "--test-only");
    assert_eq!(browser.evaluate("location.pathname"), "/submit");
}

#[test]
#[ignore = "needs a browser"]
fn a_slice_that_keeps_its_card_busy_has_used_all_that_it_held() {
    let (lab, driver) = lab_with(&cards(1));
    let work = format!(
        "#!/bin/bash\n{}\n{}\nsleep 600",
        driver.allocate(1000),
        driver.work_at(90)
    );
    let job = lab.submit("--gpu-mem 2G", &work);
    crate::lab::until("its use is measured", || {
        let total = &lab.get("report")["total"];
        let is_full = total["gpu_hours_used"] == total["gpu_hours_measured"];
        is_full && total["gpu_hours_used"].as_f64() > Some(0.0)
    });
    lab.labq(&format!("cancel {job}")).ok();
    logged_in_at(&lab, "/usage").await_text(".totals", "100%");
}

#[test]
#[ignore = "needs a browser"]
fn a_diagnosis_is_that_of_the_latest_attempt_and_an_error_is_never_raw_json() {
    let lab = Lab::new();
    let script =
        "[ -e ran ] || echo \"ModuleNotFoundError: No module named 'torch'\"; touch ran; exit 1";
    lab.await_state(&lab.submit("", script), "FAILED");
    let mut browser = logged_in_at(&lab, "/jobs/1");
    browser.await_text("#why p:nth-child(2)", "");
    lab.labq("requeue 1").ok();
    lab.await_job("1", |job| job["starts"] == 2 && job["state"] == "FAILED");
    browser.await_text("#facts", "Attempts");
    browser.await_texts("#why p", &["It exited with status 1"]);

    for path in ["/jobs/1/logs", "/api/v1/jobs/1/log"] {
        browser.open(&format!("{}{path}", lab.http()));
        assert!(
            browser.await_text("body", "").starts_with("labq: "),
            "{path}"
        );
    }
}
