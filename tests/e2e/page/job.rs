//! Tests of the submit form and of the view of one job.

use super::support::{MARKUP, logged_in, logged_in_at, row};
use crate::{
    gpus::mock::{cards, lab_with, wait_for},
    lab::{Lab, Ran, assert_has, until},
};
use serde_json::json;

#[test]
#[ignore = "needs a browser"]
fn a_job_is_submitted_watched_through_a_restart_of_the_head_and_cancelled() {
    let lab = Lab::new();
    let mut browser = logged_in(&lab);
    browser.click("nav a:text('Submit')");
    let script = format!(
        "#!/bin/bash\n#SBATCH --comment='{MARKUP}'\nprintf '\\e[31mred\\n{MARKUP}\\e[0m\\n 10%%\\r 50%%'\n{}\n\
         printf '\\r100%%\\r\\ngrown\\n'\n{}\necho meanwhile; echo >done; sleep 600",
        wait_for("first"),
        wait_for("second")
    );
    browser.fill("textarea", &script);
    browser.fill("[name=name]", MARKUP);
    browser.fill("[name=chdir]", &lab.path("").display().to_string());
    browser.await_text("#forecast", "It would start now, on n1");
    browser.click("#submit .primary");

    assert_has(browser.await_text("#job-heading", "running"), MARKUP);
    assert!(!browser.await_text(".lines", " 50%").contains("10%"));
    assert_eq!(
        browser.texts(".lines span").concat().replace('\n', ""),
        format!("red{MARKUP}"),
        "only this is coloured"
    );
    lab.write("first", "");
    browser.await_text(".lines", "grown");
    browser.await_text("#facts", MARKUP);
    assert_eq!(
        browser.await_text("#script pre", "sleep").trim_end(),
        script
    );
    browser.assert_no_errors_but(&[]);

    lab.kill("head");
    browser.await_text("#connection", "Connection lost");
    lab.write("second", "");
    lab.read_when_written("done");
    lab.start("head");
    browser.await_text("#connection", "Live");
    browser.await_text(".lines", "meanwhile");
    let copied = browser.evaluate(
        "getSelection().selectAllChildren(document.querySelector('.lines')); `${getSelection()}`",
    );
    assert_eq!(
        copied.as_str().unwrap().trim_end(),
        format!("red\n{MARKUP}\n100%\ngrown\nmeanwhile")
    );
    browser.assert_no_errors_but(&["net::ERR_", "status of 503"]);

    browser.click("#cancel");
    browser.click("dialog .danger");
    browser.await_text("#job-heading", "cancelled");
    assert_eq!(lab.job("1")["state"], "CANCELLED");
    browser.await_text("#timeline", "Ended");
    let downloaded = browser.send("download", &["#download"]);
    assert_eq!(
        std::fs::read_to_string(downloaded.as_str().unwrap()).unwrap(),
        lab.read("slurm-1.out")
    );
    browser.click("nav a:text('History')");
    browser.await_text(&row("history", "1"), MARKUP);
    assert_eq!(browser.texts("main img"), [""; 0]);
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn the_form_predicts_errors_and_waits_and_its_curl_line_submits_the_same() {
    let lab = Lab::new();
    lab.await_state(&lab.submit("-c 4 --time 2h", "sleep 600"), "RUNNING");
    let mut browser = logged_in_at(&lab, "/submit");
    let script = "echo \"it's $HOME\" `date` \\\n  'é!'\n";
    browser.fill("textarea", script);
    browser.fill("[name=cpus_per_task]", "64");
    browser.await_text("#forecast [role=alert]", "64 CPUs");
    browser.fill("[name=cpus_per_task]", "2");
    browser.await_text("#forecast", "It would start within 2h");
    assert_eq!(
        lab.get("jobs")["jobs"].as_array().unwrap().len(),
        1,
        "a forecast submits nothing"
    );

    browser.open(&format!("{}/submit", lab.http()));
    let line = browser.await_text("#curl pre", "cpus_per_task");
    let token = lab.labq("token create").ok();
    let job = Ran::of(
        lab.command("sh")
            .args(["-c", &line])
            .env("LABQ_TOKEN", token.trim()),
    )
    .json();
    assert_eq!((&job["id"], &job["cpus"]), (&json!(2), &json!(2)));
    assert_has(lab.labq("show --script 2").ok(), script);
    browser.assert_no_errors_but(&["status of 422"]);
}

#[test]
#[ignore = "needs a browser"]
fn an_array_is_held_released_and_has_its_failed_tasks_rerun() {
    let lab = Lab::new();
    let script = "echo ran >>runs$LABQ_ARRAY_INDEX; [ $LABQ_ARRAY_INDEX = 1 -o -e mended ] || { echo bad seed; exit 3; }";
    lab.labq("node drain n1").ok();
    let array = lab.submit("--array 1-3", script);
    let mut browser = logged_in_at(&lab, &format!("/jobs/{array}"));
    browser.await_text("#why", "drained");
    browser.click("#hold");
    browser.await_text("#why", "labq release");
    lab.labq("node resume n1").ok();
    browser.click("#release");
    assert_has(browser.await_text("#failures", "2 tasks"), "bad seed");

    lab.write("mended", "");
    browser.click("#rerun:text('Rerun 2 failed tasks')");
    browser.await_text("#tasks", "3 tasks: 3 completed");
    assert_eq!(
        ["runs1", "runs2"].map(|name| lab.read(name).lines().count()),
        [1, 2]
    );

    browser.click(&format!("#tasks a:text('{array}_1')"));
    browser.await_text("#log", "It printed nothing");
    browser.click("#requeue");
    browser.click("dialog .danger");
    browser.await_text("#facts", "Attempts");
    until("the task has run again", || {
        lab.read("runs1").lines().count() == 2
    });
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn a_log_of_gigabytes_opens_at_its_end_and_keeps_up_with_a_flood() {
    let lab = Lab::new();
    let script = format!(
        "truncate -s 5G big.out; seq 100000 >>big.out\n{}\necho more\n{}\nseq 200001 3000000; echo last; sleep 600",
        wait_for("more"),
        wait_for("flood")
    );
    let job = lab.submit("-o big.out --open-mode append", &script);
    until("it is written", || {
        lab.shell("tail -c 7 big.out").stdout == "100000\n"
    });
    let mut browser = logged_in_at(&lab, &format!("/jobs/{job}"));
    let first_line = |log: String| log.lines().next().unwrap().parse::<u32>().unwrap();
    let distance_to_end =
        "(t => t.scrollHeight - t.scrollTop - t.clientHeight)(document.querySelector('.terminal'))";
    let opened_at = first_line(browser.await_text(".lines", "\n100000"));
    assert!((80_000..99_000).contains(&opened_at), "{opened_at}");
    browser.await_text("#log h2", "5G");
    assert!(browser.evaluate(distance_to_end).as_f64().unwrap() < 8.0);

    browser.click(".earlier button");
    let longer = browser.await_text(".lines", "\n60000\n");
    let numbers: Vec<u32> = longer
        .split_whitespace()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(
        numbers.iter().copied().eq(numbers[0]..=100_000),
        "no line is lost, cut or repeated"
    );
    lab.write("more", "");
    browser.await_text(".lines", "more");
    assert!(
        browser.evaluate(distance_to_end).as_f64().unwrap() > 1000.0,
        "whoever reads further up is left there"
    );

    browser.click(".toggle");
    lab.write("flood", "");
    assert!(browser.await_text(".lines", "last").len() < 2_000_000);
    assert!(browser.evaluate(distance_to_end).as_f64().unwrap() < 8.0);
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn use_is_plotted_for_a_job_and_added_up_for_its_owner() {
    let (lab, driver) = lab_with(&cards(1));
    let work = format!(
        "{}\n{}\n{}",
        driver.work_at(60),
        driver.allocate(4096),
        wait_for("go")
    );
    let job = lab.submit(
        "--gpus 1 -c 1",
        &format!("#!/bin/bash\n{work}\necho 'CUDA out of memory' >&2; exit 1"),
    );
    let mut browser = logged_in_at(&lab, &format!("/jobs/{job}"));
    browser.await_texts(
        "figcaption",
        &["GPU busy", "GPU memory", "CPUs busy", "Memory"],
    );
    browser.click(".plot:nth-child(2) .u-over");
    browser.await_text(".plot:nth-child(2) .u-legend", "4G");
    lab.write("go", "");
    assert_has(browser.await_text("#why", "batch size"), "status 1");

    browser.click("nav a:text('Usage')");
    let total = &lab.get("report")["total"];
    let part =
        total["gpu_hours_used"].as_f64().unwrap() / total["gpu_hours_measured"].as_f64().unwrap();
    browser.await_text("#people tbody tr", &format!("{:.0}%", 100.0 * part));
    assert_eq!(browser.texts("#people .days > span").len(), 30);
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn a_sweeps_tasks_are_sorted_by_a_parameter_or_by_their_last_line() {
    let lab = Lab::new();
    lab.write("params.csv", "lr,loss\n1e-2,10\n3e-4,9.5\n0.001,0.25\n");
    lab.labq("submit --wait --each params.csv -- echo <b>loss {loss}")
        .ok();
    let mut browser = logged_in_at(&lab, "/jobs/1");
    browser.await_text(".sweep", "<b>loss 9.5");
    for (heading, order) in [
        ("lr", "1_1 1_2 1_0"),
        ("lr", "1_0 1_2 1_1"),
        ("Last line", "1_2 1_1 1_0"),
    ] {
        browser.click(&format!(".sweep button:text('{heading}')"));
        until("the tasks are sorted", || {
            browser.texts(".sweep td:first-child").join(" ") == order
        });
    }
    browser.send(
        "screenshot",
        &[concat!(
            env!("CARGO_TARGET_TMPDIR"),
            "/screenshots/sweep.png"
        )],
    );
    browser.assert_no_errors_but(&[]);
}
