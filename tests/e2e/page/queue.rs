//! Tests of the queue view: its job tables, GPU tiles and filters.

use super::support::{MARKUP, logged_in, row};
use crate::{
    gpus::mock::{Driver, cards, wait_for},
    lab::{Lab, assert_has, own_user, until},
};
use serde_json::json;

#[test]
#[ignore = "needs a browser"]
fn the_queue_follows_jobs_and_keeps_selection_focus_and_scroll() {
    let lab = Lab::new();
    let mut browser = logged_in(&lab);
    assert_has(
        browser.await_text("#queue", "No job is waiting or running"),
        "labq submit",
    );
    browser.await_text("h1", "4 of 4 CPUs free");

    let job = lab.submit(
        &format!("-J '{MARKUP}' -c 3 --time 1h"),
        &format!("{}; exit 7", wait_for("go")),
    );
    browser.await_text(&row("running", &job), MARKUP);
    browser.await_text("h1", "1 of 4 CPUs free");

    let array = lab.submit(
        "-c 2 --array 1-4",
        "[ $LABQ_ARRAY_INDEX != 4 ] || sleep 600",
    );
    assert_has(
        browser.await_text(&row("waiting", &array), &lab.await_reason(&array, "CPU")),
        "within 1h",
    );
    browser.await_text("#own-next", "Your next job starts within 1h");

    for _ in 0..20 {
        lab.submit("--hold", "true");
    }
    browser.await_text("#waiting h2", "21");
    browser.evaluate("document.querySelector('#running a').focus(); scrollTo(0, 150)");
    browser
        .evaluate("getSelection().selectAllChildren(document.querySelector('#running td.name'))");
    let time = format!("{} .time", row("running", &job));
    let before = browser.await_text(&time, " of 1h");
    lab.submit("--hold", "true");
    browser.await_text("#waiting h2", "22");
    until("the elapsed time has moved on", || {
        browser.texts(&time)[0] != before
    });
    let kept = browser
        .evaluate("[getSelection().toString(), document.activeElement.textContent, scrollY]");
    assert_eq!(kept, json!([MARKUP, MARKUP, 150]));

    lab.write("go", "");
    assert_has(
        browser.await_text(&row("finished", &job), "failed"),
        "status 7",
    );
    browser.await_text(&row("running", &array), "4 tasks: 3 completed, 1 running");
    assert_eq!(
        browser.evaluate("document.querySelector('#running [role=progressbar]').ariaValueNow"),
        "3"
    );
    browser.click("#running .opener");
    browser.await_text(&row("running", &format!("{array}_4")), "running");
    assert_eq!(browser.texts("#running .task").len(), 4);
    assert_eq!(browser.texts("main img"), [""; 0]);
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn each_card_says_its_condition_and_an_admin_drains_and_resumes() {
    let lab = Lab::with_head("defaults.kill_grace = '1s'\nidle_gpus.flag_after = '1s'");
    let driver = Driver::install(&lab, "n1", &cards(6));
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    for (options, percent) in [
        ("--gpus 1 -J busy", 80),
        ("--gpus 1", 0),
        ("--gpu-mem 8G", 30),
    ] {
        let script = format!(
            "#!/bin/bash\n{}\n{}\n{}",
            driver.work_at(percent),
            driver.allocate(6144),
            wait_for("go")
        );
        lab.await_state(&lab.submit(&format!("-c 1 {options}"), &script), "RUNNING");
    }
    let _outside_process = driver.run_outside("python", 3, 9000, 'C');
    driver.raise_xid(4, 79);

    let mut browser = logged_in(&lab);
    for (card, condition) in ["In use", "Idle", "Shared", "Outside use", "Sick", "Free"]
        .iter()
        .enumerate()
    {
        browser.await_text(
            &format!(".tile:nth-child({}) .condition", card + 1),
            condition,
        );
    }
    let busy = browser.await_text(".tile:first-child", "80% busy");
    for part in [&format!("{} busy", own_user()), "6G of 24G"] {
        assert_has(&busy, part);
    }
    assert_has(
        browser.await_text("#summary", "1 of 6 GPUs free"),
        "1 × rtx4090 on n1",
    );
    browser.await_text(&row("running", "2"), "GPU idle");
    browser.await_text(&format!("{} .note", row("running", "2")), "has left GPU 1");

    browser.click(".about button");
    browser.fill("dialog input", "a <b>new</b> fan");
    browser.send("press", &["Enter"]);
    assert_has(browser.await_text(".box", "draining"), "a <b>new</b> fan");
    browser.await_text("h1", "0 of 6 GPUs free");
    browser.click(".about button:text('Resume')");
    browser.click(".about button:text('Drain')");
    browser.send("choose", &["dialog select", "5"]);
    browser.click("dialog .danger");
    browser.await_text(".tile:last-child", "Drained");
    browser.click(".tile:last-child button");
    browser.await_text(".tile:last-child", "Free");
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn search_filter_and_order_live_in_the_url() {
    let lab = Lab::new();
    for name in ["beta-1", "alpha", "Beta-2"] {
        lab.submit(&format!("--hold -J {name}"), "true");
    }
    let mut browser = logged_in(&lab);
    browser.await_texts("#waiting .name", &["beta-1", "alpha", "Beta-2"]);
    for key in ["/", "b", "e"] {
        browser.send("press", &[key]);
    }
    browser.await_texts("#waiting .name", &["beta-1", "Beta-2"]);
    browser.send("choose", &["[aria-label=Order]", "-id"]);
    browser.await_texts("#waiting .name", &["Beta-2", "beta-1"]);

    let url = browser.evaluate("location.href");
    assert_has(&url, "/?search=be&sort=-id");
    browser.open(url.as_str().unwrap());
    browser.click("#waiting a:text('beta-1')");
    browser.await_text("#why", "eld by");
    browser.evaluate("history.back()");
    browser.await_texts("#waiting .name", &["Beta-2", "beta-1"]);

    browser.open(&format!("{}/?user=someone", lab.http()));
    browser.await_text("#queue", "No running or waiting job matches");
    browser.open(&format!("{}/?rows=2", lab.http()));
    browser.await_text(".more", "The first 2 of 3");
    browser.click(".more button");
    browser.await_texts("#waiting .job", &["1", "2", "3"]);

    lab.labq("cancel 1 2").ok();
    browser.click("nav a:text('History')");
    browser.await_texts("#history .name", &["alpha", "beta-1"]);
    browser.fill("#search", "alp");
    browser.await_texts("#history .name", &["alpha"]);
    browser.assert_no_errors_but(&[]);

    for (id, message) in [("99", "no job 99"), ("%zz", "%zz")] {
        browser.open(&format!("{}/jobs/{id}", lab.http()));
        browser.await_text(".empty", message);
    }
    browser.assert_no_errors_but(&["status of 404", "status of 400"]);
}

#[test]
#[ignore = "needs a browser"]
fn reserved_cards_are_not_free_and_an_admins_rules_show() {
    let lab = Lab::with_head("");
    lab.add_worker("n1", "--cpus 8 --mem 8G --gpus a100:4");
    let mut browser = logged_in(&lab);
    browser.await_text("h1", "4 of 4 GPUs free");
    lab.labq("reservation add paper --gpus 3 --user ada --for 3d")
        .ok();
    lab.labq("limit bob gpus=2 --for 3d").ok();
    browser.await_text("h1", "1 of 4 GPUs free");
    browser.await_text(".tile[data-condition=reserved]", "reserved for ada");
    browser.await_text("#rules", "bob is limited to 2 GPUs at once");
    browser.await_text("#rules", "3 GPUs (paper)");
    browser.assert_no_errors_but(&[]);
}
