//! No live secret is in a log, in `ps`, or in a file that others can read.

use super::{after, node_secret, wire};
use crate::lab::{Lab, Ran, assert_has, until};
use labq::wire::tokens::{self, Ticket};
use std::fs;

/// The arguments of a process and of all below it.
fn command_lines(pid: &str) -> String {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let own = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    children
        .split_whitespace()
        .fold(own, |all, child| all + "\n" + &command_lines(child))
}

#[test]
fn tokens_and_what_a_job_holds_stay_out_of_logs_ps_and_open_files() {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
    let made = |arguments: &str| lab.labq(arguments).ok().trim().to_string();
    let join = made("token create --worker");
    let personal = made(&format!("token create --user {}", crate::lab::own_user()));
    let link = made("web");
    let mut worker = lab.daemon_command("n1", "--worker --name n1 --allow-root --cpus 2 --mem 4G");
    worker.env("LABQ_JOIN", &join);
    lab.add_daemon("n1", worker);

    let mut submit = lab.labq_command(
        "submit --wrap '# said-in-a-script\nlabq srun sh -c \"env >seen; echo begun; sleep 600\"'",
    );
    Ran::of(
        submit
            .env("LABQ_URL", lab.https())
            .env("LABQ_TOKEN", &personal)
            .env("KEY", "said-in-a-variable"),
    )
    .ok();
    lab.read_when_written("slurm-1.out");
    let seen = lab.read("seen") + &lab.call("GET", "jobs/1/environment", "").body;
    assert_has(&seen, "KEY=said-in-a-variable");
    let mut follower = wire::Wire::tcp(&lab);
    follower.call(&wire::bearer(&personal), "GET jobs/1/log?follow=true", "");
    let code = link.split_once('=').unwrap().1;
    let mut browser = wire::Wire::tcp(&lab);
    browser.call("", &format!("GET /login?code={code}"), "");
    let session = browser
        .header("set-cookie")
        .unwrap()
        .split(['=', ';'])
        .nth(1)
        .unwrap();
    let ps = ["head", "n1"]
        .map(|daemon| command_lines(&lab.pid(daemon).to_string()))
        .concat();
    for helper in ["__supervise", "__keep-step", "__read-log"].iter() {
        assert_has(&ps, helper);
    }
    // Failures are what gets logged.
    wire::call(
        &lab,
        &wire::bearer(&format!("{personal}!")[1..]),
        "GET jobs",
        "",
    )
    .refused(401, "unknown");
    lab.kill("head");
    until("the worker has complained", || {
        lab.log("n1").contains("cannot reach")
    });
    lab.start("head");

    let logs = lab.log("head") + &lab.log("n1");
    let open_files = lab
        .shell("find ../head ../n1 -type f -perm /044 -exec cat {} +")
        .ok();
    let ticket = Ticket::decode(&join).unwrap().secret;
    let node = node_secret(&lab, "n1");
    for secret in [
        &join,
        &ticket,
        &node,
        tokens::split(&personal).0,
        code,
        session,
    ] {
        assert!(!seen.contains(secret), "the job has {secret}");
        assert_eq!(
            lab.shell(&format!("grep -rlF -- {secret} ../head")).stdout,
            "",
            "the head keeps only digests"
        );
        assert!(
            ![&logs, &ps, &open_files]
                .iter()
                .any(|text| text.contains(secret)),
            "{secret} in {logs}{ps}"
        );
    }
    for private in ["said-in-a-", "login?code="] {
        assert!(
            ![&logs, &ps, &open_files]
                .iter()
                .any(|text| text.contains(private)),
            "{private} in {logs}{ps}"
        );
    }
}

#[test]
fn the_first_login_link_is_printed_only_where_others_cannot_read_it() {
    let lab = Lab::empty();
    lab.shell("mkdir -m 700 closed").ok();
    let head = lab.daemon_command("head", &format!("--head --listen {}", lab.http()));
    for (mask, file, has_link) in [
        ("022", "open", false),
        ("077", "private", true),
        ("022", "closed/log", true),
    ] {
        let mut head = after(&lab, &format!("umask {mask}; exec >{file} 2>&1"), &head)
            .spawn()
            .unwrap();
        until("the head has greeted", || {
            fs::read_to_string(lab.path(file)).is_ok_and(|log| log.contains("Try"))
        });
        head.kill().and_then(|()| head.wait()).unwrap();
        assert_has(
            lab.read(file),
            if has_link {
                "/login?code="
            } else {
                "`labq web` prints a link"
            },
        );
    }
}

#[test]
fn a_workers_umask_opens_nothing_of_its_spool_to_others() {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
    lab.add_daemon(
        "n1",
        after(
            &lab,
            "umask 0",
            &lab.worker_command("n1", "--allow-root --cpus 2 --mem 4G"),
        ),
    );
    lab.shell("umask 002; labq submit --wrap 'umask; sleep 600'")
        .ok();
    assert_eq!(lab.read_when_written("slurm-1.out"), "0002\n");
    assert_eq!(lab.shell("find ../n1 ! -type s -perm /022").ok(), "");
}
