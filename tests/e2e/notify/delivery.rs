//! Tests of delivery: outages, restarts, refusals, TLS and sendmail.

use super::{
    servers::*,
    support::{await_empty_outbox, configure},
};
use crate::lab::{Lab, assert_has, eventually, until};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

#[track_caller]
fn await_channel(lab: &Lab, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("{name} is as wanted"), || {
        let channels = lab.get("notifications")["channels"]
            .as_array()
            .unwrap()
            .clone();
        channels
            .into_iter()
            .find(|channel| channel["name"] == name && wanted(channel))
    })
}

#[test]
fn messages_arrive_once_and_in_order_after_an_outage_and_a_restart() {
    let lab = Lab::new();
    configure(
        &lab,
        &format!("{}{}", mail_table(&lab), webhook_table(&lab, "ops")),
    );
    for _ in 0..3 {
        lab.await_state(&lab.submit("--mail-type FAIL", "false"), "FAILED");
    }
    for name in ["mail", "ops"] {
        await_channel(&lab, name, |channel| {
            channel["waiting"] == 3 && channel["oldest"][0]["tries"].as_u64() > Some(1)
        });
    }
    let status = lab.labq("notify status").ok();
    assert_has(&status, "Connection refused");
    assert!(!format!("{status}{}{}", lab.get("notifications"), lab.log("head")).contains(SECRET));

    lab.kill("head");
    lab.start("head");
    until("the new head has failed too", || {
        lab.log("head").matches("are held up").count() == 4
    });
    let mails = smtp(&lab, None);
    let hooks = web(&lab, None);
    await_empty_outbox(&lab);
    assert_eq!(
        hooks
            .take()
            .iter()
            .map(|post| post.body["job"]["id"].clone())
            .collect::<Vec<_>>(),
        [1, 2, 3]
    );
    let subjects: Vec<String> = mails
        .take()
        .iter()
        .map(|mail| mail.subject()[7..12].to_string())
        .collect();
    assert_eq!(subjects, ["Job 1", "Job 2", "Job 3"]);
}

#[test]
fn a_server_that_never_answers_holds_up_neither_jobs_nor_other_channels() {
    let lab = Lab::new();
    let _unresponsive = TcpListener::bind((host(&lab), SMTP_PORT)).unwrap();
    let hooks = web(&lab, None);
    configure(
        &lab,
        &format!("{}{}", mail_table(&lab), webhook_table(&lab, "ops")),
    );
    for id in 1..=3 {
        lab.submit("--mail-type ALL", "false");
        assert_eq!(hooks.next().body["job"]["id"], id);
    }
    let mail = await_channel(&lab, "mail", |_| true);
    assert_eq!(
        [&mail["waiting"], &mail["oldest"][0]["tries"]],
        [6, 0],
        "the first try is still waiting"
    );
    assert_eq!(
        lab.labq("notify discard mail").ok(),
        "Discarded 6 messages\n"
    );
    await_empty_outbox(&lab);
}

#[test]
fn a_recipient_who_is_put_off_or_refused_holds_up_nobody_else() {
    let lab = Lab::new();
    let server = smtp(&lab, None);
    configure(&lab, &mail_table(&lab));
    *server.refusal.lock().unwrap() = Some("451 later");
    lab.submit("--mail-type END --mail-user picky,zoe", "true");
    assert_eq!(server.next().to, "zoe@lab.test");
    *server.refusal.lock().unwrap() = Some("550 no such user");
    await_channel(&lab, "mail", |channel| {
        channel["refused"] == 1 && channel["waiting"] == 0
    });
    assert_has(lab.labq("notify status").ok(), "no such user");
    *server.refusal.lock().unwrap() = None;
    assert_eq!(lab.labq("notify retry").ok(), "Retrying 1 message\n");
    assert_eq!(server.next().to, "picky@lab.test");
}

#[test]
fn a_mended_url_gets_what_was_waiting_and_old_messages_are_given_up() {
    let lab = Lab::new();
    let hooks = web(&lab, None);
    let wrong = webhook_table(&lab, "ops").replace(SECRET, "typo");
    configure(&lab, &wrong);
    lab.submit("", "false");
    await_channel(&lab, "ops", |channel| {
        channel["oldest"][0]["error"] == "it answered 404 Not Found"
    });
    configure(&lab, &webhook_table(&lab, "ops"));
    assert_eq!(hooks.next().body["job"]["exit_code"], 1);

    *hooks.refusal.lock().unwrap() = Some("503 Service Unavailable");
    lab.submit("", "false");
    await_channel(&lab, "ops", |channel| {
        channel["delivered"] == 1 && channel["oldest"][0]["error"].is_string()
    });
    configure(&lab, "");
    assert_has(lab.labq("notify status").ok(), "no longer configured");
    configure(&lab, "notify.give_up_after = '1s'");
    until("it is given up", || {
        lab.log("head").contains("gave up on 1 notification")
    });
    assert_has(lab.labq("notify status").ok(), "Nothing is set up");
}

#[test]
fn tls_servers_are_used_only_if_the_box_trusts_them() {
    let lab = Lab::empty();
    let (ours, tls) = certificate(&lab);
    let (another, _) = certificate(&lab);
    let mails = smtp(&lab, tls.clone());
    let hooks = web(&lab, tls);
    let login = "tls = 'starttls'\nusername = 'labq'\npassword = 'hunter2'\n";
    let config = format!(
        "{}{login}{}",
        mail_table(&lab),
        webhook_table(&lab, "ops").replace("http:", "https:")
    );
    let flags = format!(
        "--head --listen {} --config {}",
        lab.http(),
        lab.write("../labq.toml", config).display()
    );
    let mut head = lab.daemon_command("head", &flags);
    head.env("SSL_CERT_FILE", lab.write("trusted.pem", another));
    lab.add_daemon("head", head);
    let distrusted = lab.labq("notify test");
    assert_eq!(
        (
            distrusted.status,
            distrusted.stdout.matches("certificate").count()
        ),
        (1, 2),
        "{distrusted:?}"
    );
    assert_eq!((mails.take().len(), hooks.take().len()), (0, 0));

    lab.write("trusted.pem", ours);
    assert_eq!(
        lab.labq("notify test --to ada@lab.test")
            .ok()
            .matches("accepted")
            .count(),
        2
    );
    assert_eq!(
        mails.next().login,
        Some(BASE64_STANDARD.encode("\0labq\0hunter2"))
    );
    assert_eq!(hooks.next().body["event"], "test");
    let shown = format!(
        "{distrusted:?}{}{}{}",
        lab.get("notifications"),
        lab.get("cluster"),
        lab.log("head")
    );
    assert!(
        !shown.contains("hunter2") && !shown.contains(SECRET),
        "{shown}"
    );
}

#[test]
fn sendmail_is_given_the_message_and_tried_again_when_it_fails() {
    let lab = Lab::new();
    // Installed by another process: a file that this one has open for writing could not be run.
    lab.write(
        "source",
        "#!/bin/sh\n[ -e works ] || { echo 'queue is full' >&2; exit 75; }\n{ echo \"$@\"; cat; } >sent\n",
    );
    lab.shell("cp source sendmail").ok();
    fs::set_permissions(lab.path("sendmail"), fs::Permissions::from_mode(0o755)).unwrap();
    configure(
        &lab,
        &format!(
            "[mail]\nsendmail = '{}'\nfrom = 'Lab <q@lab.test>'",
            lab.path("sendmail").display()
        ),
    );
    lab.submit("--mail-type END --mail-user=-oQ@lab.test", "true");
    await_channel(&lab, "mail", |channel| {
        channel["oldest"][0]["error"]
            .to_string()
            .contains("queue is full")
    });
    lab.write("works", "");
    await_empty_outbox(&lab);
    assert_has(lab.read("sent"), "-i -f q@lab.test -- -oQ@lab.test\n");
    assert_has(lab.read("sent"), "ended COMPLETED");
}
