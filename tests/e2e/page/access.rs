//! Tests of logging in and out, of tokens, and of the public queue.

use super::{
    browser::Browser,
    support::{MARKUP, row},
};
use crate::lab::{Lab, Ran, assert_has};
use serde_json::json;

#[test]
#[ignore = "needs a browser"]
fn a_link_works_once_and_a_revoked_session_leads_back_to_the_login() {
    let lab = Lab::with_head("");
    let mut browser = Browser::at(&lab.http());
    browser.await_text("#login", "labq web");
    let link = lab.labq("web").ok();
    browser.open(&link);
    browser.await_text("#nodes", "No node has joined");
    let cookie = &browser.send("cookies", &[])[0];
    assert_eq!(
        (&cookie["httpOnly"], &cookie["sameSite"]),
        (&json!(true), &json!("Strict"))
    );
    browser.assert_no_errors_but(&[]);

    let session = lab
        .get("tokens")
        .as_array()
        .unwrap()
        .iter()
        .find(|token| token["kind"] == "session")
        .cloned();
    lab.labq(&format!("token revoke {}", session.unwrap()["id"]))
        .ok();
    lab.submit("", "true");
    browser.await_text("#login", "labq web");
    assert_eq!(browser.texts("#nodes, #queue"), [""; 0]);
    browser.open(&link);
    browser.await_text("#login", "That link has been used");
    browser.assert_no_errors_but(&["status of 401"]);
}

#[test]
#[ignore = "needs a browser"]
fn a_person_logs_in_with_a_token_manages_their_own_and_logs_out() {
    let lab = Lab::new();
    lab.output_of("", "echo private");
    let mut browser = Browser::at(&format!("{}/jobs/1", lab.http()));
    browser.fill("#token", "labq_wrong");
    browser.click("#login .primary");
    browser.await_text("#login [role=alert]", "unknown, expired or revoked");
    browser.assert_no_errors_but(&["status of 401"]);
    browser.fill("#token", lab.labq("token create --user ada").ok().trim());
    browser.send("press", &["Enter"]);
    browser.await_text("#job", "and admins");
    assert_eq!(browser.texts("#log, #script, .controls"), [""; 0]);
    browser.click("nav a:text('Queue')");
    browser.await_text(".box", "n1");
    assert_eq!(browser.texts(".box button"), [""; 0], "only admins drain");

    browser.click("#identity a:text('ada')");
    browser.click("#new-token .primary");
    let token = browser.await_text("#new-token pre", "labq_");
    let with_it = || {
        Ran::of(
            lab.labq_command("queue")
                .env("LABQ_URL", lab.http())
                .env("LABQ_TOKEN", &token),
        )
    };
    with_it().ok();
    browser.click("#tokens li:first-child[data-kind=personal] button");
    browser.click("dialog .danger");
    browser.await_texts("#new-token pre", &[]);
    with_it().fails(4, "revoked");

    browser.await_text("#tokens", "this one");
    browser.assert_no_errors_but(&[]);
    browser.click("#log-out");
    browser.await_text("#login", "labq web");
    assert!(!lab.labq("token list").ok().contains("session"));
}

#[test]
#[ignore = "needs a browser"]
fn a_wall_screen_shows_the_queue_and_leads_nowhere_else() {
    let lab = Lab::with_head("public_queue = true");
    lab.add_worker("n1", "--cpus 2 --mem 2G --gpus a100:2");
    let mut browser = Browser::at(&lab.http());
    browser.await_text("h1", "2 of 2 GPUs free");
    let job = lab.submit(
        &format!("--gpus 1 -J '{MARKUP}'"),
        "echo private; sleep 600",
    );
    browser.await_text(&row("running", &job), MARKUP);
    assert_has(browser.await_text(".tile", "In use"), MARKUP);
    assert_eq!(browser.texts("main :is(a, button, img), nav"), [""; 0]);
    browser.open(&format!("{}/jobs/{job}", lab.http()));
    browser.await_text("#login", "labq web");
    browser.assert_no_errors_but(&[]);
}
