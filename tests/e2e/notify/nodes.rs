//! Tests of the messages about unhealthy nodes and GPUs.

use super::{
    servers::*,
    support::{await_empty_outbox, configure},
};
use crate::{
    gpus::mock::{GPU_IS_LOST, cards, lab_with},
    lab::{Lab, assert_has},
};

fn config(lab: &Lab, sick_after: &str) -> String {
    format!(
        "notify.sick_after = '{sick_after}'\n{}admins = ['ops']\n{}",
        mail_table(lab),
        webhook_table(lab, "ops")
    )
}

#[test]
fn a_silent_node_is_reported_once_and_again_when_it_is_back() {
    let lab = Lab::new();
    let mails = smtp(&lab, None);
    let hooks = web(&lab, None);
    configure(&lab, &config(&lab, "1s"));
    lab.kill("n1");
    let mail = mails.next();
    let post = hooks.next().body;
    assert_eq!(
        (&*mail.to, mail.subject()),
        (
            "ops@lab.test",
            "[labq] Node n1 is sick: it is not responding"
        )
    );
    assert_eq!([&post["event"], &post["node"]], ["node_sick", "n1"]);

    await_empty_outbox(&lab);
    configure(&lab, &config(&lab, "0s"));
    lab.kill("head");
    lab.start("head");
    lab.start("n1");
    assert_eq!(hooks.next().body["event"], "node_well");
    assert_has(mails.next().subject(), "n1 is over its trouble");
}

#[test]
fn a_short_absence_and_maintenance_wake_nobody() {
    let lab = Lab::new();
    let hooks = web(&lab, None);
    configure(&lab, &webhook_table(&lab, "ops"));
    lab.kill("n1");
    lab.await_node("n1", |node| node["state"] == "unreachable");
    lab.start("n1");
    configure(
        &lab,
        &format!("notify.sick_after = '0s'\n{}", webhook_table(&lab, "ops")),
    );
    lab.labq("node drain n1 --reason fans").ok();
    lab.kill("n1");
    lab.await_node("n1", |node| node["silent_since"].is_string());
    await_empty_outbox(&lab);
    assert_eq!(hooks.take().len(), 0);
    lab.labq("node resume n1").ok();
    assert_eq!(hooks.next().body["event"], "node_sick");
}

#[test]
fn a_lost_card_is_reported_and_so_is_its_return() {
    let mut all = cards(2);
    let (lab, driver) = lab_with(&all);
    let hooks = web(&lab, None);
    configure(
        &lab,
        &format!("notify.sick_after = '0s'\n{}", webhook_table(&lab, "ops")),
    );
    all[1].error = GPU_IS_LOST;
    driver.set(&all);
    assert_has(
        &hooks.next().body["summary"],
        "Node n1 is sick: GPU 1 has fallen off the bus",
    );
    driver.set(&cards(2));
    assert_eq!(
        hooks.next().body["summary"],
        "Node n1 is over its trouble with GPU 1"
    );
}
