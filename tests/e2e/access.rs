//! Tokens, TLS, joining, and the first minute.

use crate::lab::{Lab, Ran, Reply, assert_has, own_user, until};
use serde_json::json;

fn over_tcp(lab: &Lab, path: &str, flags: &[&str]) -> Reply {
    Reply::of(
        lab.command("curl")
            .args(flags)
            .arg(format!("{}/api/v1/{path}", lab.http())),
        b"",
    )
}

#[test]
fn one_command_starts_a_lab_whose_printed_lines_work() {
    let lab = Lab::empty();
    // The link is printed only where others cannot read it.
    lab.shell("umask 077; touch ../head.log").ok();
    let mut command =
        lab.daemon_command("head", &format!("--head --worker --listen {}", lab.http()));
    command.env_remove("LABQ_URL");
    lab.add_daemon("head", command);
    let greeting = lab.log("head");
    let row = |name: &str| {
        greeting
            .lines()
            .find_map(|line| line.trim().strip_prefix(name))
            .unwrap()
            .trim()
    };

    lab.shell(row("Try")).ok();
    lab.await_state("1", "COMPLETED");
    assert_eq!(lab.read("slurm-1.out"), "hello\n");

    let follow_link = |jar: &str| {
        lab.shell(&format!(
            "curl -fsSL --noproxy '*' -D - -c {jar} {}",
            row("Page")
        ))
        .ok()
    };
    let page = follow_link("jar");
    assert_has(&page, "<title>");
    let key = page
        .lines()
        .find_map(|line| line.strip_prefix("location: /#key="))
        .unwrap();
    let key = format!("labq-page: {key}");
    assert_eq!(
        over_tcp(&lab, "cluster", &["-b", "jar", "-H", &key]).json()["caller"],
        json!({ "user": own_user(), "admin": true })
    );
    follow_link("second");
    over_tcp(&lab, "cluster", &["-b", "second", "-H", &key]).refused(401, "needs a token");
}

#[test]
fn the_openapi_document_is_public_and_defines_what_it_refers_to() {
    let lab = Lab::with_head("");
    let document = over_tcp(&lab, "openapi.json", &[]).json();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/api/v1/jobs/{id}/log") && paths.contains_key("/api/v1/nodes"));
    assert!(
        !document.to_string().contains(r#""items":["#),
        "OpenAPI 3.1 has no such way to write a tuple"
    );
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(
            document["components"]["schemas"].get(name).is_some(),
            "{name} is not defined"
        );
    }
}

#[test]
fn a_token_speaks_for_its_user_over_pinned_tls_until_it_is_revoked() {
    let lab = Lab::with_head("");
    lab.submit("", "echo secret");
    let token = lab.labq("token create --user ada").ok().trim().to_string();
    let as_ada = |line: &str| {
        Ran::of(
            lab.labq_command(line)
                .env("LABQ_URL", lab.https())
                .env("LABQ_TOKEN", &token),
        )
    };
    assert_eq!(as_ada("submit --json --wrap true").json()["user"], "ada");
    assert_has(as_ada("queue").ok(), &own_user());
    for line in [
        "cancel 1",
        "hold 1",
        "logs 1",
        "show --script 1",
        "update 1 time=1",
    ] {
        as_ada(line).fails(4, "belongs to");
    }
    for line in [
        "token create --user bob",
        "token create --worker",
        "node drain n1",
    ] {
        as_ada(line).fails(4, "only an admin");
    }
    let secret = &token[5..20];
    assert_eq!(
        lab.shell(&format!("grep -rlF -- {secret} ../head")).stdout,
        "",
        "tokens are stored hashed"
    );

    let other = Lab::with_head("");
    Ran::of(
        lab.labq_command("queue")
            .env("LABQ_URL", other.https())
            .env("LABQ_TOKEN", &token),
    )
    .fails(5, "another head");
    lab.labq(&format!(
        "token revoke {}",
        as_ada("token list --json").json()[0]["id"]
    ))
    .ok();
    as_ada("queue").fails(4, "revoked");
    as_ada("queue").fails(4, "`labq login`");
}

#[test]
fn a_join_token_buys_one_node_and_is_needed_only_once() {
    let lab = Lab::with_head("");
    let token = lab.labq("token create --worker").ok().trim().to_string();
    let join = |dir: &str, flags: &str| lab.daemon_command(dir, &format!("--worker {flags}"));
    Ran::of(&mut join("a", "")).fails(1, "has not joined");
    Ran::of(&mut join(
        "a",
        &format!("--join {}", &token[..token.len() - 9]),
    ))
    .fails(1, "cut short");
    over_tcp(&lab, "jobs", &["--oauth2-bearer", &token]).refused(401, "unknown");
    lab.add_daemon("a", join("a", &format!("--name a --join {token}")));
    Ran::of(&mut join("b", &format!("--name b --join {token}"))).fails(1, "used or expired");
    let piped =
        |input: &str| Ran::with_input(&mut join("b", "--name b --join -"), input.as_bytes());
    piped(&format!("{token}\n")).fails(1, "used or expired");
    piped("\n").fails(1, "no token was given");
    let another = lab.labq("token create --worker").ok();
    Ran::of(&mut join("b", &format!("--name a --join {another}"))).fails(1, "named a already");

    lab.kill("a");
    lab.add_daemon("a", join("a", "--cpus 0"));
    let relayed = Ran::of(
        lab.labq_command("nodes --json")
            .env("LABQ_URL", format!("unix:{}", lab.socket("a"))),
    )
    .json();
    assert_eq!(
        (&relayed[0]["name"], &relayed[0]["cpus"]),
        (&json!("a"), &json!(0))
    );

    lab.labq("node remove a").ok();
    until("the removed worker gives up", || lab.has_exited("a"));
    assert_has(lab.log("a"), "join again");
}

#[test]
fn plain_http_beyond_loopback_needs_a_setting() {
    let lab = Lab::empty();
    Ran::of(&mut lab.daemon_command("head", "--head --listen http://0.0.0.0:1"))
        .fails(1, "allow_plain_http");
}

#[test]
fn a_command_says_when_there_is_no_head() {
    Lab::empty().labq("queue").fails(5, "labq --head --worker");
}
