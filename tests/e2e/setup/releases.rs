//! A head and a worker of different releases, and how a box gets the head's.

use crate::lab::{LABQ, Lab, Ran, assert_has, until};

#[test]
fn neighbouring_releases_work_together_and_others_say_which_to_upgrade() {
    let lab = Lab::empty();
    let mut head = lab.daemon_command("head", &format!("--head --listen {}", lab.https()));
    head.env("LABQ_PROTOCOL", "5");
    lab.add_daemon("head", head);
    let worker = |name: &str, protocol: &str| {
        let mut command = lab.worker_command(name, "--allow-root --cpus 1 --mem 1G");
        command.env("LABQ_PROTOCOL", protocol);
        command
    };
    for (name, protocol) in [("older", "4"), ("newer", "6")] {
        lab.add_daemon(name, worker(name, protocol));
        assert_eq!(lab.output_of(&format!("-w {name}"), "echo hello"), "hello\n");
    }
    for (name, protocol, mend) in [("oldest", "3", "upgrade this worker"), ("newest", "7", "upgrade the head")] {
        let log = std::fs::File::create(lab.dir(&format!("{name}.log"))).unwrap();
        let mut refused = worker(name, protocol).stderr(log).spawn().unwrap();
        until("the worker has been refused", || lab.log(name).contains("keeps trying"));
        refused.kill().and_then(|()| refused.wait()).unwrap();
        assert_has(lab.log(name), mend);
        assert_eq!(lab.call("GET", &format!("nodes/{name}"), "").status, 404);
    }
}

/// Runs the line with a `sudo` that installs nothing: it compares what was fetched, and prints its arguments and
/// its input.
fn paste(lab: &Lab, line: &str) -> Ran {
    lab.shell(&format!("export TMPDIR=$PWD; sudo() {{ cmp \"$1\" {LABQ} && echo \"${{@:2}}\" && cat; }}; {line}"))
}

#[test]
fn the_install_line_fetches_the_executable_from_this_head_only() {
    let (lab, other) = (Lab::with_head(""), Lab::with_head(""));
    let line = lab.labq("node add").ok();
    let given = paste(&lab, &line).ok();
    let token = given.trim().strip_prefix("install --worker --join -\n").unwrap();
    lab.add_daemon("n1", lab.daemon_command("n1", &format!("--worker --name n1 --join {token}")));

    paste(&lab, &line.replace(&lab.https(), &other.https())).fails(90, "pinned public key");
    paste(&lab, &line.replace("$(uname -m)", "vax")).fails(22, "404");
}

#[test]
fn the_install_line_works_beside_an_admins_certificate() {
    let files = Lab::empty();
    let made = rcgen::generate_simple_self_signed(["lab.example.org".to_string()]).unwrap();
    let (certificate, key) =
        (files.write("c.pem", made.cert.pem()), files.write("k.pem", made.signing_key.serialize_pem()));
    let lab = Lab::with_head(&format!("tls = {{ certificate = {certificate:?}, key = {key:?} }}"));
    assert_has(paste(&lab, &lab.labq("node add").ok()).ok(), "install --worker --join -\nlabqjoin_");
}

#[test]
fn a_head_without_https_has_no_install_line() {
    let lab = Lab::empty();
    lab.add_daemon("head", lab.daemon_command("head", &format!("--head --listen {}", lab.http())));
    lab.labq("node add").fails(1, "https://0.0.0.0:7443");
}
