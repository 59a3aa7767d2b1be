//! A head and a worker of different releases, and how a box gets the head's.

use crate::lab::{LABQ, Lab, Ran, assert_has, eventually, until};
use labq::wire::{link::PROTOCOL, tokens::Ticket};
use serde_json::{Value, json};
use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
    time::Duration,
};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket, client::IntoClientRequest};

/// Returns the URL of a proxy for the lab's head, through which a worker claims to speak another protocol.
fn proxy_claiming(lab: &Lab, protocol: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let address = lab.http().replace("http://", "");
    thread::spawn(move || {
        for worker in listener.incoming().flatten() {
            if let Ok(head) = TcpStream::connect(&address) {
                thread::spawn(move || forward_claiming(&worker, &head, protocol));
            }
        }
    });
    url
}

fn forward_claiming(mut worker: &TcpStream, mut head: &TcpStream, protocol: u32) -> io::Result<()> {
    let mut requests = BufReader::new(worker);
    let mut line = String::new();
    requests.read_line(&mut line)?;
    let claim = |protocol: u32| format!("/link?protocol={protocol} ");
    head.write_all(line.replace(&claim(PROTOCOL), &claim(protocol)).as_bytes())?;
    thread::scope(|scope| {
        scope.spawn(move || {
            _ = io::copy(&mut requests, &mut head);
            _ = head.shutdown(Shutdown::Write);
        });
        _ = io::copy(&mut head, &mut worker);
        worker.shutdown(Shutdown::Both)
    })
}

#[test]
fn neighbouring_releases_work_together_and_others_say_which_to_upgrade() {
    let lab = Lab::with_head("");
    let worker = |name: &str, protocol: u32| {
        let mut ticket = Ticket::decode(&lab.labq("token create --worker").ok()).unwrap();
        ticket.urls = vec![proxy_claiming(&lab, protocol)];
        let token = ticket.encode();
        let flags = format!("--worker --name {name} --join {token} --allow-root --cpus 1 --mem 1G");
        lab.daemon_command(name, &flags)
    };
    for (name, protocol) in [("older", PROTOCOL - 1), ("newer", PROTOCOL + 1)] {
        lab.add_daemon(name, worker(name, protocol));
        assert_eq!(
            lab.output_of(&format!("-w {name}"), "echo hello"),
            "hello\n"
        );
    }
    for (name, protocol, advice) in [
        ("oldest", PROTOCOL - 2, "upgrade this worker"),
        ("newest", PROTOCOL + 2, "upgrade the head"),
    ] {
        let log = fs::File::create(lab.dir(&format!("{name}.log"))).unwrap();
        let mut refused = worker(name, protocol).stderr(log).spawn().unwrap();
        until("the worker has been refused", || {
            lab.log(name).contains("keeps trying")
        });
        refused.kill().and_then(|()| refused.wait()).unwrap();
        assert_has(lab.log(name), advice);
        assert_eq!(lab.call("GET", &format!("nodes/{name}"), "").status, 404);
    }
}

fn receive(socket: &mut WebSocket<TcpStream>) -> Value {
    socket
        .get_ref()
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap()
}

fn send_after_an_unknown_message(socket: &mut WebSocket<TcpStream>, known: Value) {
    for message in [json!({"novelty": [1, 2]}), known] {
        socket.send(Message::text(message.to_string())).unwrap();
    }
}

#[test]
fn each_side_passes_over_what_a_later_release_adds() {
    let lab = Lab::with_head("");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.add_worker("n1", "--cpus 1 --mem 1G");
    lab.kill("n1");
    let file = lab.dir("n1/worker/membership.json");
    let mut membership: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    membership["credential"]["urls"] = json!([format!("http://{}", proxy.local_addr().unwrap())]);
    fs::write(&file, membership.to_string()).unwrap();
    lab.set_daemon("n1", lab.daemon_command("n1", "--worker --cpus 1 --mem 1G"));
    lab.spawn("n1");
    proxy.set_nonblocking(true).unwrap();
    // Its first connection only tries the address.
    let mut worker = eventually("the worker dials", || {
        tungstenite::accept(proxy.accept().ok()?.0).ok()
    });

    let address = lab.http().replace("http://", "");
    let mut request = format!("ws://{address}/api/v1/link?protocol=2")
        .into_client_request()
        .unwrap();
    let bearer = format!(
        "Bearer {}",
        membership["credential"]["secret"].as_str().unwrap()
    );
    request
        .headers_mut()
        .insert("authorization", bearer.parse().unwrap());
    let (mut head, _) = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap();

    let mut hello = receive(&mut worker);
    hello["hello"][0]["novelty"] = true.into();
    hello["hello"][0]["inventory"]["novelty"] = true.into();
    send_after_an_unknown_message(&mut head, hello);
    assert_eq!(receive(&mut head), "welcome");
    assert_has(lab.log("head"), "upgrade the head");

    send_after_an_unknown_message(&mut worker, "welcome".into());
    until("the worker is ready again", || {
        lab.log("n1").matches("labq is ready.").count() == 2
    });
    assert_has(lab.log("n1"), "upgrade this worker");
}

/// Runs the line with a `sudo` that installs nothing: it compares what was fetched, and prints its arguments and
/// its input.
fn paste(lab: &Lab, line: &str) -> Ran {
    lab.shell(&format!(
        "export TMPDIR=$PWD; sudo() {{ cmp \"$1\" {LABQ} && echo \"${{@:2}}\" && cat; }}; {line}"
    ))
}

#[test]
fn the_install_line_fetches_the_executable_from_this_head_only() {
    let lab = Lab::with_head("");
    let other = Lab::with_head("");
    let line = lab.labq("node add").ok();
    let given = paste(&lab, &line).ok();
    let token = given
        .trim()
        .strip_prefix("install --worker --join -\n")
        .unwrap();
    lab.add_daemon(
        "n1",
        lab.daemon_command("n1", &format!("--worker --name n1 --join {token}")),
    );

    paste(&lab, &line.replace(&lab.https(), &other.https())).fails(90, "pinned public key");
    paste(&lab, &line.replace("$(uname -m)", "vax")).fails(22, "404");
}

#[test]
fn the_install_line_works_beside_an_admins_certificate() {
    let files = Lab::empty();
    let made = rcgen::generate_simple_self_signed(["lab.example.org".to_string()]).unwrap();
    let certificate = files.write("c.pem", made.cert.pem());
    let key = files.write("k.pem", made.signing_key.serialize_pem());
    let lab = Lab::with_head(&format!(
        "tls = {{ certificate = {certificate:?}, key = {key:?} }}"
    ));
    assert_has(
        paste(&lab, &lab.labq("node add").ok()).ok(),
        "install --worker --join -\nlabqjoin_",
    );
}

#[test]
fn a_head_without_https_has_no_install_line() {
    let lab = Lab::empty();
    lab.add_daemon(
        "head",
        lab.daemon_command("head", &format!("--head --listen {}", lab.http())),
    );
    lab.labq("node add").fails(1, "https://0.0.0.0:7443");
}
