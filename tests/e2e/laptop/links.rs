//! `labq forward`: who gets through a link, and what the server behind it can see and set.

use super::{lab, on_n1};
use crate::lab::{Lab, Ran, Reply, assert_has};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

/// Starts `server.c` in job 1, named `board`, on `n2`. Returns its port.
fn start_server(lab: &Lab) -> String {
    lab.write("server.c", include_str!("server.c"));
    lab.shell("cc -o server server.c").ok();
    lab.submit("-J board -w n2 -o port", "./server");
    lab.read_when_written("port").trim().to_string()
}

/// curl with a cookie jar of this name, which follows redirections.
pub fn fetch(lab: &Lab, jar: &str, url: &str, headers: &[&str]) -> Reply {
    let mut curl = lab.command("curl");
    curl.args(["-kL", "-b", jar, "-c", jar, url.trim()]);
    curl.args(headers.iter().flat_map(|header| ["-H", header]));
    Reply::of(&mut curl, b"")
}

/// The link without its code. It ends with a slash.
pub fn base(link: &str) -> &str {
    link.split_once('?').unwrap().0
}

fn origin(url: &str) -> String {
    Vec::from_iter(url.split('/').take(3)).join("/")
}

fn cookie_in(lab: &Lab, jar: &str) -> String {
    let jar = lab.read(jar);
    let line = jar.lines().find(|line| line.contains("labq_link")).unwrap();
    format!("Cookie: labq_link={}", line.rsplit('\t').next().unwrap())
}

#[test]
fn a_link_lets_in_one_cookie_jar_and_outlives_the_daemons_but_not_the_job() {
    let lab = lab();
    let port = start_server(&lab);
    let link = lab
        .shell(&format!("{}; labq forward board {port}", on_n1(&lab)))
        .ok();
    assert_eq!(link.lines().count(), 1);
    assert_ne!(origin(&link), lab.http());
    assert_eq!(fetch(&lab, "stranger", base(&link), &[]).status, 401);
    assert_has(fetch(&lab, "jar", &link, &[]).body, "GET / HTTP/1.1");
    assert_eq!(fetch(&lab, "stranger", &link, &[]).status, 401);
    assert_eq!(fetch(&lab, "jar", &link, &[]).status, 200, "a reload works");

    for name in ["head", "n2"] {
        lab.kill(name);
        lab.start(name);
    }
    let page = format!("{}data?run=1", base(&link));
    assert_has(
        fetch(&lab, "jar", &page, &[]).body,
        "GET /data?run=1 HTTP/1.1",
    );
    let secret = base(&link).rsplit('/').nth(1).unwrap();
    for text in [
        lab.log("head"),
        lab.log("n2"),
        lab.labq("show --json board").ok(),
    ] {
        assert!(!text.contains(secret), "{text}");
    }

    lab.labq("cancel board").ok();
    lab.await_state("1", "CANCELLED");
    assert_eq!(fetch(&lab, "jar", &page, &[]).status, 409);
}

#[test]
fn a_links_cookie_goes_only_to_its_own_path_and_counts_nowhere_else() {
    let lab = lab();
    let port = start_server(&lab);
    let [link, second] = [(); 2].map(|()| lab.labq(&format!("forward board {port}")).ok());
    fetch(&lab, "jar", &link, &[]);
    let path = &base(&link)[origin(&link).len()..];
    assert_has(lab.read("jar"), &format!("\t{path}\t"));
    assert_has(lab.read("jar"), "#HttpOnly_");

    let cookie = cookie_in(&lab, "jar");
    assert_eq!(fetch(&lab, "empty", base(&link), &[&cookie]).status, 200);
    assert_eq!(fetch(&lab, "empty", base(&second), &[&cookie]).status, 401);
    let api = format!("{}/api/v1/jobs", lab.http());
    assert_eq!(fetch(&lab, "empty", &api, &[&cookie]).status, 401);
    let bearer = cookie.replace("Cookie: labq_link=", "Authorization: Bearer ");
    assert_eq!(fetch(&lab, "empty", &api, &[&bearer]).status, 401);
    let from_elsewhere = format!("Origin: {}", lab.http());
    assert_eq!(
        fetch(&lab, "jar", base(&link), &[&from_elsewhere]).status,
        403
    );
}

#[test]
fn a_server_sees_none_of_labqs_credentials_and_sets_nothing_beyond_its_path() {
    let lab = lab();
    let link = lab
        .labq(&format!("forward board {}", start_server(&lab)))
        .ok();
    fetch(&lab, "jar", &lab.labq("web").ok(), &[]);
    fetch(&lab, "jar", &link, &[]);
    let path = &base(&link)[origin(&link).len()..];
    let headers = lab
        .shell(&format!(
            "curl -si --noproxy '*' -b jar -c jar {}greedy",
            base(&link)
        ))
        .ok();
    assert_has(&headers, &format!("set-cookie: own=1; Path={path}\r\n"));
    assert_has(&headers, &format!("location: {path}next\r\n"));
    assert!(
        !headers.contains("planted") && !headers.contains("clear-site-data"),
        "{headers}"
    );

    // A page that knows nothing of the secret path names its files from the root.
    let token = format!(
        "Authorization: Bearer {}",
        lab.labq("token create").ok().trim()
    );
    let referrer = format!("Referer: {}", base(&link));
    let seen = fetch(
        &lab,
        "jar",
        &format!("{}/style.css", origin(&link)),
        &[&token, &referrer],
    )
    .body;
    assert_has(&seen, "GET /style.css HTTP/1.1");
    assert_has(&seen, "cookie: own=1\r\n");
    assert!(!seen.contains("labq"), "{seen}");
}

#[test]
fn a_websocket_passes_through_a_link() {
    let lab = lab();
    let port = start_server(&lab);
    let mut forward = lab.labq_command(&format!("forward board {port}"));
    forward
        .env("LABQ_URL", lab.http())
        .env("LABQ_TOKEN", lab.labq("token create").ok().trim());
    let link = Ran::of(&mut forward).ok();
    fetch(&lab, "jar", &link, &[]);
    let (host, path) = base(&link)
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    let mut lines = BufReader::new(stream.try_clone().unwrap())
        .lines()
        .map(Result::unwrap);
    let cookie = cookie_in(&lab, "jar");
    write!(
        stream,
        "GET /{path}socket HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{host}\r\n{cookie}\r\n\
         Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"
    )
    .unwrap();
    assert_has(lines.next().unwrap(), "101");
    lines.find(String::is_empty);
    writeln!(stream, "there and back").unwrap();
    assert_eq!(lines.next().unwrap(), "there and back");

    // The link was made with a token, and ends with it.
    lab.labq(&format!("token revoke {}", own_token_id(&lab)))
        .ok();
    assert_eq!(lines.next(), None);
    assert_eq!(fetch(&lab, "jar", base(&link), &[]).status, 401);
}

fn own_token_id(lab: &Lab) -> serde_json::Value {
    let tokens = lab.get("tokens");
    let link = tokens
        .as_array()
        .unwrap()
        .iter()
        .find(|token| token["kind"] == "forward");
    link.unwrap()["made_with"].clone()
}

#[test]
fn a_link_leads_only_to_a_process_of_its_own_job() {
    let lab = lab();
    let port = start_server(&lab);
    lab.await_state(&lab.submit("-J other -w n2", "sleep 600"), "RUNNING");
    let made = lab.labq(&format!("forward other {port}"));
    assert_has(&made.stderr, "no process of job 2 listens");
    let reply = fetch(&lab, "jar", &made.ok(), &[]);
    assert_eq!(reply.status, 503);
    assert_has(reply.body, "start the server, and reload");
    lab.labq("forward other").fails(2, "name the port");
    lab.labq("forward other 80 --node n1")
        .fails(2, "it runs on n2");
}
