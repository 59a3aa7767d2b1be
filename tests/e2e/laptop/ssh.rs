//! The real OpenSSH client and server, from a laptop through a lab box into a job on another node.

use super::{lab, on_n1};
use crate::{
    as_root::Person,
    lab::{Lab, Screen, assert_has, is_alive, until},
};

/// Writes `ssh_config`, whose hop to the lab box is an `sshd` without a port, and a key that no node knows.
fn set_up_laptop(lab: &Lab) {
    lab.shell("mkdir -p /run/sshd; for key in box_key laptop_key; do ssh-keygen -qt ed25519 -N '' -f $key; done").ok();
    let folder = lab.path("").display().to_string();
    let block = lab
        .shell(&format!("{}; labq ssh-config box", on_n1(lab)))
        .ok();
    lab.write(
        "ssh_config",
        format!(
            "{}
Host box
    ProxyCommand /usr/sbin/sshd -i -f /dev/null -h {folder}/box_key -o StrictModes=no -o AuthorizedKeysFile={folder}/laptop_key.pub
    StrictHostKeyChecking no
    UserKnownHostsFile /dev/null
    LogLevel ERROR
Host *
    IdentityFile {folder}/laptop_key
    BatchMode yes
",
            block.replace("ProxyCommand ssh", &format!("ProxyCommand ssh -F {folder}/ssh_config"))
        ),
    );
}

const SSH: &str = "ssh -F ssh_config";

#[test]
#[ignore = "needs root and OpenSSH"]
fn ssh_scp_rsync_and_a_forwarded_port_reach_a_job_on_another_node() {
    let lab = lab();
    set_up_laptop(&lab);
    lab.write("server.c", include_str!("server.c"));
    lab.shell("cc -o server server.c; head -c 20M /dev/urandom >data")
        .ok();
    lab.submit(
        "-J dev --gpus 1 -o port --export 'ALL,COLOUR=two words'",
        "cat /proc/self/cgroup >cgroup; ./server",
    );
    let port = lab.read_when_written("port");

    let ran = lab.shell(&format!("{SSH} dev.labq 'echo $LABQ_JOB_NODE $CUDA_VISIBLE_DEVICES $COLOUR; cat /proc/self/cgroup; exit 7'"));
    assert_eq!(
        ran.stdout,
        format!("n2 0 two words\n{}", lab.read("cgroup"))
    );
    assert_eq!((ran.status, &ran.stderr[..]), (7, ""));
    lab.shell(&format!(
        "set -e; scp -F ssh_config data dev.labq:$PWD/there; scp -OF ssh_config dev.labq:$PWD/there back
         rsync -e '{SSH}' back dev.labq:$PWD/synced; cmp data synced"
    ))
    .ok();
    let _tunnel = lab.background(&format!(
        "{SSH} -NL $PWD/tunnel:127.0.0.1:{} 1.labq",
        port.trim()
    ));
    until("the tunnel leads to the server", || {
        lab.shell("curl -s --unix-socket tunnel http://job/page")
            .stdout
            .starts_with("GET /page")
    });
    Screen::open(&lab, &format!("{SSH} dev.labq"))
        .answers("test -t 0 && echo job-$SLURM_JOB_ID", "job-1");
}

#[test]
#[ignore = "needs root and OpenSSH"]
fn what_ssh_starts_outlives_the_connection_and_ends_with_the_job() {
    let lab = lab();
    set_up_laptop(&lab);
    let blocker = lab.submit("--gpus 2", "sleep 600");
    lab.submit("-J dev --gpus 1", "sleep 600");
    lab.write("said", "");
    let mut ssh = lab.background(&format!(
        "{SSH} dev.labq 'nohup sleep 600 >/dev/null 2>&1 & echo $!' >pid 2>said"
    ));
    until("it says why it waits", || {
        lab.read("said").contains("job 2 waits: ")
    });
    lab.labq(&format!("cancel {blocker}")).ok();
    assert_eq!(ssh.status(), 0);
    lab.await_job("dev", |job| {
        job["attempts"][0]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .any(|step| step["name"] == "ssh" && step["state"] == "COMPLETED")
    });
    assert!(is_alive(&lab.read("pid")));

    lab.submit("-J other --gpus 1", "sleep 600");
    let [first, second] = ["dev", "other"].map(|job| {
        lab.shell(&format!("{SSH} {job}.labq printenv VSCODE_AGENT_FOLDER"))
            .ok()
    });
    assert_ne!(first, second);

    lab.labq("cancel dev").ok();
    lab.await_state("2", "CANCELLED");
    assert!(!is_alive(&lab.read("pid")));
    lab.shell(&format!("{SSH} dev.labq true"))
        .fails(255, "job 2 is CANCELLED");
}

#[test]
#[ignore = "needs root and OpenSSH"]
fn only_the_owner_gets_into_a_job_by_ssh_and_sees_one_host_key() {
    let lab = lab();
    let [ada, bob] = ["ada", "bob"].map(|name| Person::new(&lab, name));
    for person in [&ada, &bob] {
        person
            .shell(
                &lab,
                "mkdir .ssh; ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519",
            )
            .ok();
    }
    ada.shell(
        &lab,
        "for node in n1 n2; do labq submit -w $node --wrap 'sleep 600'; done",
    )
    .ok();
    let ssh = |job: u32, checking: &str| {
        format!(
            "ssh -o 'ProxyCommand labq ssh-proxy {job}' -o BatchMode=yes -o StrictHostKeyChecking={checking} {}@job id -un",
            ada.0.name
        )
    };
    for line in [ssh(1, "accept-new"), ssh(2, "yes")] {
        assert_eq!(ada.shell(&lab, &line).ok().trim(), ada.0.name);
    }
    bob.shell(&lab, &ssh(1, "no")).fails(255, "belongs to");
    bob.shell(&lab, "labq attach 1").fails(4, "belongs to");
    let stranger = format!("LABQ_URL={} {}", lab.http(), ssh(1, "no"));
    assert_has(bob.shell(&lab, &stranger).stderr, "token");
}
