//! Tests that the page's buttons and filters do what people mean.

use super::{
    browser::Browser,
    support::{logged_in, logged_in_at},
};
use crate::{
    gpus::mock::{await_states, cards, lab_with},
    lab::Lab,
};

#[test]
#[ignore = "needs a browser"]
fn a_double_click_acts_once_and_a_partly_held_array_can_be_released() {
    let lab = Lab::new();
    lab.submit("--begin now+1hour --array 1-4", "true");
    let mut browser = logged_in_at(&lab, "/jobs/1");
    // The second click lands on the button that has taken the place of the first.
    browser.click("#hold");
    browser.send("clickAgain", &["#release"]);
    browser.click("#identity a");
    browser.fill("#token-name", "laptop");
    browser.click("#new-token .primary");
    browser.await_text("#new-token pre", "labq_");
    browser.await_text("#tokens", ": laptop");
    browser.send("clickAgain", &["#new-token .primary"]);
    browser.click("nav a:text('Queue')");
    browser.await_text("#waiting", "eld by");
    assert_eq!(lab.labq("token list").ok().matches("personal").count(), 1);

    lab.labq("release 1_1").ok();
    browser.open(&format!("{}/jobs/1", lab.http()));
    browser.click("#release");
    lab.await_job("1_4", |job| job["hold"].is_null());
}

#[test]
#[ignore = "needs a browser"]
fn a_login_keeps_a_bookmarks_filters_and_a_spent_link_says_so_on_a_public_queue() {
    let lab = Lab::with_head("public_queue = true");
    let link = lab.labq("web").ok();
    Browser::at(&link).await_text("#connection", "Live");
    let mut browser = Browser::at(&link);
    browser.await_text("[role=alert]", "That link has been used");

    browser.open(&format!("{}/history?search=train", lab.http()));
    browser.fill("#token", lab.labq("token create").ok().trim());
    browser.send("press", &["Enter"]);
    browser.await_text("h1", "History");
    assert_eq!(browser.evaluate("location.search"), "?search=train");
}

#[test]
#[ignore = "needs a browser"]
fn history_is_searched_as_people_type_and_filtered_by_outcome_and_date() {
    let lab = Lab::new();
    lab.output_of("-J 'Übung [1]'", "true");
    let mixed = "[ $LABQ_ARRAY_INDEX = 1 ]";
    lab.await_state(&lab.submit("-J train --array 1-2", mixed), "FAILED");
    let mut browser = logged_in_at(&lab, "/history");
    let names = "#history tr[data-job] .name";
    let user_and_name = format!("{} TRAIN", crate::lab::own_user());
    for (search, found) in [
        ("2_1", "train"),
        ("#1", "Übung [1]"),
        (&user_and_name, "train"),
        ("üBUNG [1", "Übung [1]"),
    ] {
        browser.fill("#search", search);
        browser.await_texts(names, &[found]);
    }
    browser.fill("#search", "");
    browser.send("choose", &["[aria-label=Outcome]", "completed"]);
    browser.await_texts(names, &["train", "Übung [1]"]);
    browser.fill("[name=to]", "2020-01-31");
    browser.await_texts(names, &[]);
    browser.fill("[name=to]", "");
    browser.fill("[name=from]", "2020-01-31");
    browser.await_texts(names, &["train", "Übung [1]"]);
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn a_sick_card_can_be_resumed() {
    let (lab, driver) = lab_with(&cards(1));
    driver.raise_xid(0, 79);
    let mut browser = logged_in(&lab);
    browser.await_text(".tile", "Sick");
    browser.click(".tile button");
    await_states(&lab, "free");
}

/// Presses Tab until an element that matches has the focus, and then the keys.
fn tab_to(browser: &mut Browser, selector: &str, keys: &[&str]) {
    let has_focus = format!("document.activeElement.matches({selector:?})");
    crate::lab::until(&format!("Tab reaches {selector}"), || {
        browser.send("press", &["Tab"]);
        browser.evaluate(&has_focus) == true
    });
    for key in keys {
        browser.send("press", &[key]);
    }
}

#[test]
#[ignore = "needs a browser"]
fn the_page_can_be_worked_by_keyboard_alone() {
    let lab = Lab::new();
    lab.submit("", "sleep 600");
    let mut browser = logged_in(&lab);
    tab_to(&mut browser, ".box button", &["Enter"]);
    tab_to(&mut browser, "dialog .danger", &["Enter"]);
    browser.await_text(".box", "raining");
    tab_to(&mut browser, ".box button", &["Enter"]);
    lab.await_node("n1", |node| node["state"] == "mixed");
    tab_to(&mut browser, "#running a", &["Enter"]);
    tab_to(&mut browser, "#cancel", &["Enter"]);
    tab_to(&mut browser, "dialog .danger", &["Enter"]);
    lab.await_state("1", "CANCELLED");
    tab_to(&mut browser, "nav [href='/submit']", &["Enter"]);
    tab_to(&mut browser, "textarea", &["i", "d"]);
    tab_to(&mut browser, "#submit .primary", &["Enter"]);
    browser.await_text(".lines", "uid=");
    tab_to(&mut browser, "nav [href='/history']", &["Enter"]);
    browser.await_text("h1", "History");
    browser.send("press", &["/"]);
    browser.send("press", &["2"]);
    browser.await_texts("#history tr[data-job] .name", &["job"]);
}
