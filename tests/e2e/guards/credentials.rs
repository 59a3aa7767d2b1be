//! A head that is not the one that was joined, and credentials that end while they are in use.

use super::{
    node_secret, token_of,
    wire::{self, Wire, bearer},
};
use crate::lab::{Lab, Ran, assert_has, own_user, until};

const PERSONAL: &str = r#"{"kind": "personal"}"#;

#[test]
fn a_worker_shows_its_credential_to_no_other_head_at_the_same_address() {
    let lab = Lab::new();
    let unspent = lab.labq("token create --worker").ok();
    lab.kill("head");
    lab.add_daemon(
        "other",
        lab.daemon_command("other", &format!("--head --listen {}", lab.https())),
    );
    until("the worker has met the other head", || {
        lab.log("n1").contains("it is another head")
    });
    Ran::of(&mut lab.daemon_command("n2", &format!("--worker --name n2 --join {unspent}")))
        .fails(1, "another head");
    assert_eq!(
        Wire::unix(&lab, "other").call("", "GET nodes", "").json()["nodes"],
        serde_json::json!([])
    );
    Wire::unix(&lab, "n1")
        .call("", "GET nodes", "")
        .refused(503, "another head");

    lab.kill("other");
    lab.start("head");
    assert_eq!(lab.output_of("", "echo back"), "back\n");
}

#[test]
fn a_removed_node_is_locked_out_with_the_connections_that_it_had() {
    let lab = Lab::new();
    let credential = bearer(&node_secret(&lab, "n1"));
    let relay = format!("GET link/relay?user={}", own_user());
    let [mut calling, mut listening] = [(); 2].map(|()| {
        let mut relayed = Wire::tcp(&lab);
        assert_eq!(
            relayed
                .call(
                    &format!("{credential}Connection: upgrade\r\nUpgrade: labq-stream\r\n"),
                    &relay,
                    ""
                )
                .status,
            101
        );
        assert_eq!(
            relayed.call("", "GET cluster", "").json()["caller"]["user"],
            own_user()
        );
        relayed
    });
    assert_eq!(listening.call("", "GET changes", "").status, 200);

    lab.labq("node remove n1").ok();
    if let Some(reply) = calling.try_call("", "POST jobs", "true") {
        assert_eq!(reply.status, 503, "{reply:?}");
    }
    listening.await_close();
    assert_eq!(lab.get("jobs")["jobs"], serde_json::json!([]));
    for line in ["GET link?protocol=1", &relay] {
        wire::call(&lab, &credential, line, "").refused(401, "has removed it");
    }
    until("its worker gives up", || lab.has_exited("n1"));
    Ran::of(&mut lab.daemon_command("n1", "--worker")).fails(1, "has removed it");
}

#[test]
fn revoking_a_token_closes_the_logs_and_streams_that_it_opened() {
    let lab = Lab::new();
    let job = lab.submit("", "labq srun sh -c 'echo begun; sleep 600'");
    lab.read_when_written("slurm-1.out");
    let [revoked, kept] = [(); 2].map(|()| token_of(&lab, &own_user()));
    let paths = [
        format!("jobs/{job}/log?follow=true"),
        format!("jobs/{job}/steps/0/stream?node=n1"),
        "changes".into(),
    ];
    let opened = paths.map(|path| {
        let mut wire = Wire::tcp(&lab);
        let headers = format!("{revoked}Connection: upgrade\r\nUpgrade: labq-stream\r\n");
        assert!(
            wire.call(&headers, &format!("GET {path}"), "").status < 300,
            "{path}"
        );
        wire
    });
    let mut unharmed = Wire::tcp(&lab);
    let tokens = unharmed.call(&kept, "GET tokens", "").json();
    let first = tokens
        .as_array()
        .unwrap()
        .iter()
        .find(|token| token["kind"] == "personal")
        .unwrap();
    wire::call(
        &lab,
        &revoked,
        &format!("DELETE tokens/{}", first["id"]),
        "",
    )
    .json();
    for wire in opened {
        wire.await_close();
    }
    assert_has(
        unharmed.call(&kept, &format!("GET jobs/{job}"), "").body,
        "RUNNING",
    );
}

/// The headers with a new session's cookie, and with its page key.
fn log_in(lab: &Lab, token: &str) -> (String, String) {
    let mut wire = Wire::tcp(lab);
    assert_eq!(wire.call(token, "POST session", "").status, 204);
    let cookie = wire
        .header("set-cookie")
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    (
        format!("Cookie: {cookie}\r\n"),
        format!("labq-page: {}\r\n", wire.header("labq-page").unwrap()),
    )
}

#[test]
fn either_half_of_a_session_is_useless_alone() {
    let lab = Lab::with_head("");
    let token = token_of(&lab, "ada");
    let (cookie, key) = log_in(&lab, &token);
    let (_, other_key) = log_in(&lab, &token);
    let as_bearer = bearer(cookie.trim().split_once('=').unwrap().1);
    for headers in [
        &cookie,
        &key,
        &format!("{cookie}labq-page: 1\r\n"),
        &format!("{cookie}{other_key}"),
        &as_bearer,
    ] {
        for line in [
            "GET jobs",
            "GET changes",
            "POST jobs",
            "POST tokens",
            "POST session",
            "DELETE session",
        ] {
            assert_eq!(
                wire::call(&lab, headers, line, "").status,
                401,
                "{line} with {headers}"
            );
        }
    }
    assert_eq!(
        wire::call(&lab, &format!("{cookie}{key}"), "GET cluster", "").json()["caller"]["user"],
        "ada"
    );
}

#[test]
fn revoking_a_token_ends_all_that_was_made_with_it_and_nothing_else() {
    let lab = Lab::with_head("");
    let made_with = |headers: &str| {
        bearer(
            wire::call(&lab, headers, "POST tokens", PERSONAL).json()["token"]
                .as_str()
                .unwrap(),
        )
    };
    let leaked = lab.labq("token create --json --user ada").json();
    let unrelated = token_of(&lab, "ada");
    let child = made_with(&bearer(leaked["token"].as_str().unwrap()));
    let [session, closed_session] =
        [(); 2].map(|()| <[String; 2]>::from(log_in(&lab, &child)).concat());
    let grandchild = made_with(&closed_session);
    assert_eq!(
        wire::call(&lab, &closed_session, "DELETE session", "").status,
        204
    );
    let mut stream = Wire::tcp(&lab);
    assert_eq!(stream.call(&grandchild, "GET changes", "").status, 200);

    lab.labq(&format!("token revoke {}", leaked["id"])).ok();
    stream.await_close();
    for headers in [child, session, grandchild] {
        assert_eq!(
            wire::call(&lab, &headers, "GET jobs", "").status,
            401,
            "{headers}"
        );
    }
    assert_eq!(
        wire::call(&lab, &unrelated, "GET tokens", "")
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_tokens_expiry_ends_its_streams_and_what_was_made_with_it() {
    let lab = Lab::with_head("");
    let created = lab
        .call(
            "POST",
            "tokens",
            r#"{"kind": "personal", "valid_for": "10s"}"#,
        )
        .json();
    let token = bearer(created["token"].as_str().unwrap());
    let child = wire::call(&lab, &token, "POST tokens", PERSONAL).json();
    assert!(
        child["expires_at"].is_string() && child["expires_at"] == created["expires_at"],
        "{child}"
    );
    let mut stream = Wire::tcp(&lab);
    assert_eq!(stream.call(&token, "GET changes", "").status, 200);
    stream.await_close();
}
