//! Every route against every kind of credential. A route that has no row here fails the test.

use super::{
    node_secret, token_of,
    wire::{self, Wire, bearer},
};
use crate::lab::{Lab, own_user};
use labq::wire::tokens::Ticket;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use {Open::*, Subject::*};

/// To whom.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Anyone,
    /// Members and, with `public_queue`, anyone.
    PublicQueue,
    Members,
    /// And admins.
    Owner,
    OwnerAlone,
    Admins,
    /// Whoever shows a personal token, or a session's cookie, as the case may be.
    Tokens,
    Sessions,
}

/// What `{id}` or `{name}` stands for.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Nothing,
    HeldJob,
    RunningJob,
    /// Finished, with results.
    SnapshotJob,
    /// Interactive, with step 0 running.
    Allocation,
    Node,
    Reservation,
    Token,
}

const PRIVATE: &str = "only-for-its-owner";
const STEP: &str =
    r#"{"command": ["sleep", "600"], "overlap": true, "env": {"PATH": "/usr/bin:/bin"}}"#;
const RESERVATION: &str =
    r#"{"nodes": "n1", "from": "2090-01-01T00:00:00Z", "until": "2090-01-02T00:00:00Z"}"#;

/// The call, who may make it, on what, its body, and the status that they get.
const ROUTES: &[(&str, Open, Subject, &str, u16)] = &[
    ("POST jobs?hold=true", Members, Nothing, "true", 201),
    ("GET jobs", Members, Nothing, "", 200),
    ("GET tasks?attempts=true", Members, Nothing, "", 200),
    ("GET jobs/{id}", Members, RunningJob, "", 200),
    ("GET jobs/{id}/events", Members, RunningJob, "", 200),
    ("GET jobs/{id}/usage", Members, RunningJob, "", 200),
    ("GET jobs/{id}/why", Members, HeldJob, "", 200),
    ("GET jobs/{id}/script", Owner, HeldJob, "", 200),
    ("GET jobs/{id}/environment", Owner, HeldJob, "", 200),
    // The job is no array.
    ("GET jobs/{id}/tasks", Owner, HeldJob, "", 400),
    (
        "POST jobs/{id}/resubmit?hold=true",
        OwnerAlone,
        HeldJob,
        "",
        201,
    ),
    ("GET jobs/{id}/log", Owner, RunningJob, "", 200),
    ("GET jobs/{id}/results", Owner, SnapshotJob, "", 200),
    // The body is no archive, and each caller finds only their own uploads.
    ("POST snapshots", Members, Nothing, "text", 400),
    ("GET snapshots/{id}", Members, Node, "", 404),
    ("GET storage", Members, Nothing, "", 200),
    ("POST storage/refresh", Members, Nothing, "", 200),
    // No area is purged.
    ("POST storage/purge?dry_run=true", Members, Nothing, "", 409),
    ("POST storage/purge", Admins, Nothing, "", 409),
    ("DELETE jobs/{id}", Owner, HeldJob, "", 200),
    (
        "PATCH jobs/{id}",
        Owner,
        HeldJob,
        r#"{"name": "other"}"#,
        200,
    ),
    ("POST jobs/{id}/hold", Owner, RunningJob, "", 200),
    ("POST jobs/{id}/release", Owner, HeldJob, "", 200),
    (
        "POST jobs/{id}/requeue?hold=true",
        Owner,
        RunningJob,
        "",
        200,
    ),
    (
        "POST jobs/{id}/signal?signal=CONT",
        Owner,
        RunningJob,
        "",
        200,
    ),
    ("GET jobs/{id}/allocation", Owner, Allocation, "", 200),
    ("GET jobs/{id}/attend", Owner, Allocation, "", 200),
    (
        "POST jobs/{id}/finish",
        Owner,
        Allocation,
        r#"{"exit": {"code": 0}}"#,
        200,
    ),
    ("POST jobs/{id}/steps", Owner, Allocation, STEP, 201),
    ("GET jobs/{id}/steps/{number}", Owner, Allocation, "", 200),
    (
        "DELETE jobs/{id}/steps/{number}",
        Owner,
        Allocation,
        "",
        200,
    ),
    (
        "POST jobs/{id}/steps/{number}/signal?signal=CONT",
        Owner,
        Allocation,
        "",
        200,
    ),
    (
        "GET jobs/{id}/steps/{number}/stream?node=n1",
        Owner,
        Allocation,
        "",
        101,
    ),
    (
        "POST jobs/{id}/forward?port=80",
        OwnerAlone,
        RunningJob,
        "",
        201,
    ),
    // Each caller finds only their own jobs.
    ("GET lookup?job=none", Members, Nothing, "", 404),
    ("GET report", Members, Nothing, "", 200),
    ("GET standings", Members, Nothing, "", 200),
    ("GET shares", Members, Nothing, "", 200),
    ("GET outline", Members, Nothing, "", 200),
    ("GET reservations", Members, Nothing, "", 200),
    (
        "PUT reservations/{name}",
        Admins,
        Reservation,
        RESERVATION,
        200,
    ),
    ("DELETE reservations/{name}", Admins, Reservation, "", 200),
    (
        "PUT rules/{user}/{kind}",
        Admins,
        Nothing,
        r#"{"until": "2090-01-01T00:00:00Z"}"#,
        200,
    ),
    ("DELETE rules/{user}/{kind}", Admins, Nothing, "", 200),
    ("POST reload", Admins, Nothing, "", 200),
    ("GET nodes", PublicQueue, Nothing, "", 200),
    ("GET gpus", PublicQueue, Nothing, "", 200),
    ("GET nodes/{name}", Members, Node, "", 200),
    ("POST nodes/{name}/drain", Admins, Node, "", 200),
    ("POST nodes/{name}/down", Admins, Node, "", 200),
    ("POST nodes/{name}/resume", Admins, Node, "", 200),
    ("DELETE nodes/{name}", Admins, Node, "", 200),
    ("GET tokens", Members, Nothing, "", 200),
    (
        "POST tokens",
        Members,
        Nothing,
        r#"{"kind": "personal"}"#,
        201,
    ),
    (
        "POST tokens",
        Admins,
        Nothing,
        r#"{"kind": "personal", "user": "carol"}"#,
        201,
    ),
    (
        "POST tokens",
        Admins,
        Nothing,
        r#"{"kind": "login", "user": "carol"}"#,
        201,
    ),
    ("POST tokens", Admins, Nothing, r#"{"kind": "join"}"#, 201),
    ("DELETE tokens/{id}", Owner, Token, "", 200),
    ("GET notifications", Admins, Nothing, "", 200),
    // No channel is configured.
    ("POST notifications/test", Admins, Nothing, "", 404),
    ("POST notifications/retry", Admins, Nothing, "", 200),
    ("DELETE notifications", Admins, Nothing, "", 200),
    ("GET /metrics", Members, Nothing, "", 200),
    ("GET cluster", Members, Nothing, "", 200),
    ("GET changes", PublicQueue, Nothing, "", 200),
    ("GET queue", PublicQueue, Nothing, "", 200),
    ("GET report/days?days=2", Members, Nothing, "", 200),
    ("GET session", Anyone, Nothing, "", 200),
    ("POST session", Tokens, Nothing, "", 204),
    // Last, since it ends the session that the other rows use.
    ("DELETE session", Sessions, Nothing, "", 204),
];

/// Each credential is the headers that show it.
struct Callers {
    lab: Lab,
    admin: String,
    owner: String,
    /// A token, and a browser's session.
    others: [String; 2],
    worker: String,
    /// What speaks for no user.
    invalid_credentials: Vec<(&'static str, String)>,
}

impl Callers {
    fn new() -> Callers {
        let lab = Lab::with_head("admins = ['alice']\n[defaults]\nkill_grace = '1s'");
        lab.add_worker("n1", "--cpus 100 --mem 100G");
        lab.add_worker("spare", "--cpus 0");
        let admin = token_of(&lab, "alice");
        // Made by someone else, a token of the head's own user is no admin's.
        let make =
            |wanted: Value| wire::call(&lab, &admin, "POST tokens", &wanted.to_string()).json();
        let text = |made: &Value| made["token"].as_str().unwrap().to_string();
        let code = |user: &str| {
            text(&make(json!({ "kind": "login", "user": user })))
                .split_once('=')
                .unwrap()
                .1
                .to_string()
        };
        let session = |code: &str| {
            let mut browser = Wire::tcp(&lab);
            browser.call("", &format!("GET /login?code={code}"), "");
            let cookie = browser
                .header("set-cookie")
                .unwrap()
                .split(';')
                .next()
                .unwrap();
            let key = browser
                .header("location")
                .unwrap()
                .strip_prefix("/#key=")
                .unwrap();
            format!("Cookie: {cookie}\r\nlabq-page: {key}\r\n")
        };
        let ended_session = session(&code("alice"));
        let revoked = make(json!({ "kind": "personal" }));
        for token in lab.get("tokens").as_array().unwrap() {
            if token["kind"] == "session" || token["id"] == revoked["id"] {
                lab.call("DELETE", &format!("tokens/{}", token["id"]), "")
                    .json();
            }
        }
        let expired = bearer(&text(&make(
            json!({ "kind": "personal", "valid_for": "0s" }),
        )));
        let invalid_credentials = vec![
            ("nothing", String::new()),
            ("a made-up token", bearer("labq_made.up")),
            ("a revoked token", bearer(&text(&revoked))),
            ("an expired token", expired),
            ("a revoked session", ended_session),
            (
                "a join token",
                bearer(
                    &Ticket::decode(&text(&make(json!({ "kind": "join" }))))
                        .unwrap()
                        .secret,
                ),
            ),
            ("a login link's code", bearer(&code("alice"))),
        ];
        let owner = bearer(&text(&make(
            json!({ "kind": "personal", "user": own_user() }),
        )));
        let others = [token_of(&lab, "bob"), session(&code("bob"))];
        let worker = bearer(&node_secret(&lab, "n1"));
        Callers {
            admin,
            owner,
            others,
            worker,
            invalid_credentials,
            lab,
        }
    }

    /// The call, aimed at a subject of its own.
    fn aim(&self, line: &str, subject: Subject) -> String {
        let as_owner = |line: &str, body: &str| {
            wire::call(&self.lab, &self.owner, line, body).json()["id"].to_string()
        };
        let script = format!("echo {PRIVATE}; sleep 600");
        let job = json!({
            "script": script, "args": [PRIVATE], "env": { "PATH": "/usr/bin:/bin", "KEY": PRIVATE }, "chdir": self.lab.path(""),
        });
        let name = match subject {
            Nothing => String::new(),
            HeldJob => as_owner("POST jobs?hold=true", &job.to_string()),
            RunningJob => {
                let id = as_owner("POST jobs", &job.to_string());
                self.lab.read_when_written(&format!("slurm-{id}.out"));
                id
            }
            SnapshotJob => {
                self.lab.shell("mkdir -p code; touch code/file").ok();
                self.lab
                    .labq("submit --parsable --wait --snapshot -D code -- true")
                    .ok()
                    .trim()
                    .to_string()
            }
            Allocation => {
                let id = as_owner(
                    "POST jobs",
                    &json!({ "interactive": true, "chdir": self.lab.path("") }).to_string(),
                );
                self.lab.await_state(&id, "RUNNING");
                as_owner(&format!("POST jobs/{id}/steps"), STEP);
                id
            }
            Node => "spare".to_string(),
            Reservation => {
                if line.starts_with("DELETE") {
                    self.lab.call("PUT", "reservations/kept", RESERVATION);
                }
                "kept".to_string()
            }
            Token => as_owner("POST tokens", r#"{"kind": "personal"}"#),
        };
        line.replace("{id}", &name)
            .replace("{name}", &name)
            .replace("{number}", "0")
            .replace("{user}/{kind}", "carol/boost")
    }

    /// What a refused call must leave as it was.
    fn state(&self, line: &str) -> Value {
        let job = if line.contains(" jobs/") {
            line.split(['/', '?', ' ']).nth(2)
        } else {
            None
        };
        let read =
            |path: &str| wire::call(&self.lab, &self.admin, &format!("GET {path}"), "").json();
        let events = job.map(|id| read(&format!("jobs/{id}/events")));
        let node = wire::call(&self.lab, &self.admin, "GET nodes/spare", "");
        let node = (node.status == 200).then(|| node.json()["state"].clone());
        json!([
            events,
            node,
            read("jobs?limit=1")["jobs"][0]["id"],
            read("tokens"),
            read("reservations")
        ])
    }

    /// Past the limit on failed logins, the status says that too.
    #[track_caller]
    fn assert_unknown(&self, who: &str, headers: &str, line: &str, body: &str) {
        let reply = wire::call(&self.lab, headers, line, body);
        let is_repeated = reply.status == 429 && reply.body.contains("wrong tokens");
        assert!(
            reply.status == 401 || is_repeated,
            "{line} with {who}: {reply:?}"
        );
    }
}

#[test]
fn the_table_has_every_documented_route() {
    let document = Lab::with_head("").get("openapi.json");
    let mut documented = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        documented.extend(
            methods.map(|method| {
                format!("{} {}", method.to_uppercase(), path.replace("/api/v1/", ""))
            }),
        );
    }
    let listed = ROUTES
        .iter()
        .map(|(line, ..)| line.split('?').next().unwrap().to_string())
        .collect();
    assert_eq!(
        documented.symmetric_difference(&listed).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn each_route_serves_those_whom_it_is_for_and_nobody_else() {
    let callers = Callers::new();
    for &(route, open, subject, body, status) in ROUTES {
        let mut line = callers.aim(route, subject);
        let before = callers.state(&line);
        for (who, headers) in callers
            .invalid_credentials
            .iter()
            .chain([&("a node's credential", callers.worker.clone())])
        {
            let answers =
                open == Anyone && wire::call(&callers.lab, headers, &line, body).status == status;
            if answers {
                assert_eq!(
                    wire::call(&callers.lab, headers, &line, body).json()["caller"],
                    Value::Null,
                    "{who}"
                );
            } else {
                callers.assert_unknown(who, headers, &line, body);
            }
        }
        let may = match open {
            Anyone | PublicQueue | Members => [true; 4],
            Owner => [true, true, false, false],
            OwnerAlone => [false, true, false, false],
            Admins => [true, false, false, false],
            Tokens => [true, true, true, false],
            Sessions => [false, false, false, true],
        };
        let (allowed, refused) = [
            &callers.admin,
            &callers.owner,
            &callers.others[0],
            &callers.others[1],
        ]
        .into_iter()
        .zip(may)
        .partition::<Vec<_>, _>(|(_, may)| *may);
        for (headers, _) in refused {
            if matches!(open, Tokens | Sessions) {
                callers.assert_unknown("the other kind of credential", headers, &line, body);
                continue;
            }
            let reply = wire::call(&callers.lab, headers, &line, body);
            // Others' tokens are not even seen.
            assert_eq!(
                reply.status,
                if subject == Token { 404 } else { 403 },
                "{line}: {reply:?}"
            );
        }
        assert_eq!(
            callers.state(&line),
            before,
            "{line} was refused, and changed something"
        );

        for (turn, (headers, _)) in allowed.into_iter().enumerate() {
            if turn > 0 && !route.starts_with("GET") {
                line = callers.aim(route, subject);
            }
            let upgrade = if status == 101 {
                "Connection: upgrade\r\nUpgrade: labq-stream\r\n"
            } else {
                ""
            };
            let reply = wire::call(&callers.lab, &format!("{headers}{upgrade}"), &line, body);
            // Without root, the workers run nobody else's jobs. Whoever hears that has been let in.
            let lacks_a_node = own_user() != "root"
                && reply.status == 422
                && reply.body.contains("no node runs jobs of");
            assert!(
                reply.status == status || lacks_a_node && *headers != callers.owner,
                "{line}: {reply:?}"
            );
            assert!(
                !callers.others.contains(headers) || !reply.body.contains(PRIVATE),
                "{line}: {reply:?}"
            );
        }
    }
    let as_bob = |line: &str| wire::call(&callers.lab, &callers.others[0], line, "");
    assert!(
        as_bob("GET tokens")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .all(|token| token["subject"] == "bob")
    );
    for line in ["GET jobs?attempts=true", "GET tasks?attempts=true"] {
        assert!(
            wire::call(&callers.lab, &callers.owner, line, "")
                .body
                .contains(PRIVATE)
        );
        assert!(!as_bob(line).body.contains(PRIVATE), "{line}");
    }
}

#[test]
fn a_public_queue_opens_only_the_routes_for_onlookers() {
    let lab = Lab::with_head("public_queue = true");
    for &(route, open, _, body, status) in ROUTES {
        let line = route
            .replace("{id}", "1")
            .replace("{name}", "n1")
            .replace("{number}", "0")
            .replace("{user}/{kind}", "carol/boost");
        let expected = if matches!(open, Anyone | PublicQueue) {
            status
        } else {
            401
        };
        assert_eq!(wire::call(&lab, "", &line, body).status, expected, "{line}");
    }
}

#[test]
fn the_workers_routes_take_nobodys_credential_but_a_nodes() {
    let callers = Callers::new();
    let people = [
        ("an admin's token", &callers.admin),
        ("a token", &callers.others[0]),
        ("a session", &callers.others[1]),
    ];
    let everyone_else = || {
        callers
            .invalid_credentials
            .iter()
            .map(|(who, headers)| (*who, headers))
            .chain(people)
    };
    let relay = format!("GET link/relay?user={}", own_user());
    // Only the last is a call that can succeed, but the credential has been taken.
    for (line, status) in [
        ("GET link?protocol=1", 400),
        ("GET link/snapshot?task=1", 404),
        ("GET link/carry-plan?task=1", 404),
        ("GET link/results?task=1&source=1&attempt=1&node=n1", 404),
        ("POST link/expired", 400),
        ("GET link/stream?id=none", 404),
        (&relay, 101),
    ] {
        for (who, headers) in everyone_else() {
            callers.assert_unknown(who, headers, line, "");
        }
        assert_eq!(
            Wire::unix(&callers.lab, "head").call("", line, "").status,
            401,
            "{line}"
        );
        assert_eq!(
            wire::call(&callers.lab, &callers.worker, line, "").status,
            status,
            "{line}"
        );
    }
    let join = r#"{"name": "new", "secret": "chosen-by-the-worker"}"#;
    for (who, headers) in everyone_else().chain([("a node's credential", &callers.worker)]) {
        match who {
            "a join token" => {
                assert_eq!(
                    wire::call(
                        &callers.lab,
                        headers,
                        "POST link/join",
                        &join.replace("-the", "")
                    )
                    .status,
                    200
                )
            }
            _ => callers.assert_unknown(who, headers, "POST link/join", join),
        }
    }
    let mut browser = Wire::tcp(&callers.lab);
    for secret in
        [&callers.admin, &callers.worker].map(|header| header.trim().rsplit(' ').next().unwrap())
    {
        browser.call(
            "",
            &format!("GET /login?code={}", labq::wire::tokens::split(secret).0),
            "",
        );
        assert_eq!(browser.header("set-cookie"), None);
    }
}
