//! Tests of which job events cause a message, what it says, and who gets it.

use super::{
    servers::*,
    support::{await_empty_outbox, configure},
};
use crate::{
    gpus::mock::{cards, lab_with},
    lab::{Lab, assert_has, own_user},
};
use serde_json::json;
use std::sync::Arc;

fn lab_with_mail() -> (Lab, Arc<Server<Mail>>) {
    let lab = Lab::new();
    configure(&lab, &mail_table(&lab));
    let server = smtp(&lab, None);
    (lab, server)
}

fn subjects(lab: &Lab, server: &Server<Mail>) -> Vec<String> {
    await_empty_outbox(lab);
    server
        .take()
        .iter()
        .map(|mail| mail.subject().trim_start_matches("[labq] ").to_string())
        .collect()
}

#[test]
fn each_mail_type_brings_its_own_events_and_no_others() {
    let (lab, server) = lab_with_mail();
    let received = |types: &str, script: &str, state: &str| {
        lab.await_state(&lab.submit(&format!("-J a {types}"), script), state);
        subjects(&lab, &server)
    };
    assert_eq!(
        received("--mail-type ALL", "true", "COMPLETED"),
        [
            "Job 1 (a) began on n1",
            "Job 1 (a) ended COMPLETED: it exited with status 0"
        ]
    );
    assert_eq!(
        received("--mail-type END", "exit 3", "FAILED"),
        ["Job 2 (a) ended FAILED: it exited with status 3"]
    );
    assert_eq!(
        received("--mail-type end,fail", "exit 4", "FAILED"),
        ["Job 3 (a) ended FAILED: it exited with status 4"]
    );
    assert_eq!(
        received("--mail-type BEGIN", "false", "FAILED"),
        ["Job 4 (a) began on n1"]
    );
    assert_eq!(
        received("--mail-type FAIL,TIME_LIMIT", "true", "COMPLETED"),
        [""; 0]
    );
    assert_eq!(
        received(
            "--mail-type FAIL",
            "labq cancel $SLURM_JOB_ID; sleep 600",
            "CANCELLED"
        ),
        [""; 0]
    );
    assert_eq!(
        received("--mail-user ada@lab.test", "false", "FAILED"),
        [""; 0]
    );
    assert_eq!(
        received(
            "--mail-type REQUEUE",
            "[ -e once ] || { touch once; labq requeue 8; sleep 600; }",
            "COMPLETED"
        ),
        [format!(
            "Job 8 (a) was requeued: requeued by {}",
            own_user()
        )]
    );
}

#[test]
fn mail_goes_to_the_owners_address_or_to_those_named() {
    let (lab, server) = lab_with_mail();
    let recipients = |options: &str| {
        lab.await_state(
            &lab.submit(&format!("--mail-type END {options}"), "true"),
            "COMPLETED",
        );
        await_empty_outbox(&lab);
        server
            .take()
            .into_iter()
            .map(|mail| mail.to)
            .collect::<Vec<_>>()
    };
    assert_eq!(recipients(""), [format!("{}@lab.test", own_user())]);
    configure(
        &lab,
        &format!(
            "{}addresses.'{}' = 'me@home.test'",
            mail_table(&lab),
            own_user()
        ),
    );
    assert_eq!(recipients(""), ["me@home.test"]);
    assert_eq!(
        recipients("--mail-user ada@other.test,bob"),
        ["ada@other.test", "bob@lab.test"]
    );

    let id = lab.submit("--hold", "true");
    lab.labq(&format!("update {id} mail-type=END mail-user=late"))
        .ok();
    lab.labq(&format!("cancel {id}")).ok();
    let mail = server.next();
    assert_eq!(mail.to, "late@lab.test");
    assert_has(&mail.headers, "From: labq@lab.test");
    assert_has(&mail.body, "ended CANCELLED");
    assert_has(&mail.body, &format!("labq show {id}"));
}

#[test]
fn mail_that_cannot_come_is_announced_at_submission() {
    let lab = Lab::new();
    let notice = |options: &str| {
        lab.labq(&format!("submit --hold --wrap true {options}"))
            .stderr
    };
    assert_has(
        notice("--mail-type END"),
        "--mail-type has no effect: this lab has no mail set up",
    );
    assert_has(lab.labq("update 1 mail-type=FAIL").stderr, "no mail set up");
    configure(
        &lab,
        &mail_table(&lab).replace("domain = '", "from = 'labq@"),
    );
    assert_has(notice("--mail-type END"), "no address is known");
    assert_has(
        notice("--mail-type END --mail-user '<you>@x y'"),
        "is not an address",
    );
    assert_eq!(notice("--mail-type END --mail-user ada@lab.test"), "");
}

#[test]
fn an_array_notifies_once_unless_it_asks_for_each_task() {
    let (lab, server) = lab_with_mail();
    let hooks = web(&lab, None);
    configure(
        &lab,
        &format!(
            "{}{}events = ['begin', 'end']",
            mail_table(&lab),
            webhook_table(&lab, "all")
        ),
    );
    let id = lab.submit(
        "-J sweep --array 0-19 --mail-type ALL",
        "(( SLURM_ARRAY_TASK_ID % 3 ))",
    );
    lab.await_state(&id, "FAILED");
    await_empty_outbox(&lab);
    let [began, ended] = &server.take()[..] else {
        panic!("expected two mails")
    };
    assert_eq!(began.subject(), "[labq] Job 1_0 (sweep) began on n1");
    assert_eq!(
        ended.subject(),
        "[labq] Array 1 (sweep) ended: 13 COMPLETED, 7 FAILED"
    );
    assert_has(
        &ended.body,
        "1_12: it exited with status 1\n2 other tasks failed too",
    );
    let [began, ended] = &hooks.take()[..] else {
        panic!("expected two posts")
    };
    assert_eq!(
        [&began.body["event"], &ended.body["event"]],
        ["begin", "fail"]
    );
    assert_eq!(
        ended.body["job"]["tasks"],
        json!({ "COMPLETED": 13, "FAILED": 7 })
    );

    lab.labq(&format!("requeue {id} --state FAILED")).ok();
    lab.await_state(&id, "FAILED");
    assert_eq!(
        subjects(&lab, &server).len(),
        3,
        "requeued, began and ended"
    );
    hooks.take();

    lab.await_state(
        &lab.submit("--array 0-2 --mail-type BEGIN,END,ARRAY_TASKS", "true"),
        "COMPLETED",
    );
    assert_eq!((subjects(&lab, &server).len(), hooks.take().len()), (6, 2));
}

#[test]
fn a_job_hears_once_of_each_part_of_its_time_limit_even_across_a_restart() {
    let (lab, server) = lab_with_mail();
    let id = lab.submit(
        "-J a --time 8s --mail-type TIME_LIMIT_50,TIME_LIMIT_80,TIME_LIMIT",
        "sleep 600",
    );
    assert_has(
        server.next().subject(),
        "has used 50% of its time limit of 8s",
    );
    await_empty_outbox(&lab);
    lab.kill("head");
    lab.start("head");
    lab.await_state(&id, "TIMEOUT");
    let rest = subjects(&lab, &server);
    assert_eq!(rest.len(), 2, "{rest:?}");
    assert_has(&rest[0], "has used 80%");
    assert_has(&rest[1], "ended TIMEOUT");
}

#[test]
fn a_dependency_that_can_never_be_met_is_reported_once() {
    let (lab, server) = lab_with_mail();
    let first = lab.submit("--hold --array 0-3", "false");
    let waiting = lab.submit("-J a -d afterok:1 --mail-type INVALID_DEPEND", "true");
    lab.submit(
        "-J b --array 0-3 -d aftercorr:1 --kill-on-invalid-dep yes --mail-type INVALID_DEPEND",
        "true",
    );
    lab.labq(&format!("release {first}")).ok();
    lab.await_state(&first, "FAILED");
    lab.labq(&format!("hold {waiting}")).ok();
    lab.labq(&format!("cancel {waiting}")).ok();
    let mut received = subjects(&lab, &server);
    received.sort();
    assert_eq!(received.len(), 2, "{received:?}");
    assert_eq!(
        received[0],
        "Job 2 (a) cannot start: its dependency afterok:1 can never be met"
    );
    assert_has(&received[1], "(b) cannot start");
}

#[test]
fn webhooks_get_what_they_ask_for_and_names_stay_text() {
    let lab = Lab::new();
    let hooks = web(&lab, None);
    let table = |name| webhook_table(&lab, name);
    let config = [
        table("chat"),
        "format = 'slack'\n".into(),
        table("starts"),
        "events = ['begin']\n".into(),
    ];
    configure(
        &lab,
        &format!(
            "{}{}users = ['somebody-else']",
            config.concat(),
            table("theirs")
        ),
    );
    lab.await_state(&lab.submit("-J fine", "true"), "COMPLETED");
    lab.await_state(&lab.submit("-J '<!channel> & @here'", "exit 7"), "FAILED");
    await_empty_outbox(&lab);
    let mut posts = hooks.take();
    posts.sort_by_key(|post| post.hook.clone());
    assert_eq!(
        posts.iter().map(|post| &post.hook).collect::<Vec<_>>(),
        ["chat", "starts", "starts"]
    );
    assert_has(
        posts[0].body["text"].as_str().unwrap(),
        "[labq] Job 2 (&lt;!channel&gt; &amp; @\u{200b}here) ended FAILED: it exited with status 7",
    );
    assert_eq!(
        posts[2].body["job"],
        json!({ "id": 2, "label": "2", "name": "<!channel> & @here", "user": own_user(), "state": "RUNNING",
                "exit_code": null, "tasks": null })
    );
    assert_ne!(posts[1].body["id"], posts[2].body["id"]);
}

#[test]
fn discord_and_teams_get_bodies_in_their_own_form() {
    let lab = Lab::new();
    let hooks = web(&lab, None);
    let table = |name| format!("{}format = '{name}'\n", webhook_table(&lab, name));
    configure(&lab, &(table("discord") + &table("teams")));
    lab.submit("-J '@everyone [a](b)'", "exit 7");
    let mut posts = [hooks.next(), hooks.next()];
    posts.sort_by_key(|post| post.hook.clone());
    let [discord, teams] = posts.map(|post| post.body);
    assert_has(
        discord["content"].as_str().unwrap(),
        r"Job 1 (@everyone \[a\](b)) ended FAILED",
    );
    assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));
    let card = &teams["attachments"][0];
    assert_eq!(
        [&teams["type"], &card["content"]["type"]],
        ["message", "AdaptiveCard"]
    );
    assert_eq!(
        card["contentType"],
        "application/vnd.microsoft.card.adaptive"
    );
    assert_has(
        &card["content"]["body"][0]["inlines"][0]["text"],
        "Job 1 (@everyone [a](b)) ended FAILED",
    );
}

#[test]
fn an_idle_gpu_is_reported_to_its_holder_unasked() {
    let (lab, driver) = lab_with(&cards(1));
    let mails = smtp(&lab, None);
    let hooks = web(&lab, None);
    configure(
        &lab,
        &format!(
            "idle_gpus.flag_after = '1s'\n{}{}",
            mail_table(&lab),
            webhook_table(&lab, "ops")
        ),
    );
    lab.submit(
        "-J a --gpus 1",
        &format!(
            "#!/bin/bash\n{}\n{}\nsleep 600",
            driver.work_at(0),
            driver.allocate(500)
        ),
    );
    let mail = mails.next();
    assert_eq!(mail.to, format!("{}@lab.test", own_user()));
    assert_has(
        mail.subject(),
        "Job 1 (a) needs a look: it has left GPU 0 of n1 idle for",
    );
    assert_eq!(hooks.next().body["event"], "idle_gpu");
}
