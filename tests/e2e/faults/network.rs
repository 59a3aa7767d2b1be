//! A head and a worker in network namespaces of their own, and a worker whose clock is wrong.

use crate::lab::{Lab, until};
use std::process::Command;

const UNTIL_TOLD: &str = "echo >>began; until [ -e go ]; do sleep 0.05; done; exit 3";

/// Two namespaces and a cable between them: the head's end is 192.0.2.1, and the worker's 192.0.2.2.
struct Cable([String; 2]);

impl Cable {
    fn new(lab: &Lab, name: &str) -> Cable {
        let cable = Cable(
            ["head", "worker"].map(|end| format!("labq-{}-{name}-{end}", std::process::id())),
        );
        let [head, worker] = &cable.0;
        lab.shell(&format!(
            "set -e; ip netns add {head}; ip netns add {worker}
             ip -n {head} link add eth type veth peer name eth netns {worker}
             ip -n {head} address add 192.0.2.1/24 dev eth; ip -n {worker} address add 192.0.2.2/24 dev eth
             ip -n {head} link set eth up; ip -n {worker} link set eth up"
        ))
        .ok();
        cable
    }

    /// `ip netns exec` would also hide the cgroups.
    fn start(&self, lab: &Lab, end: usize, name: &str, flags: &str) {
        let mut command = lab.command("nsenter");
        command
            .arg(format!("--net=/run/netns/{}", self.0[end]))
            .arg(env!("CARGO_BIN_EXE_labq"));
        command
            .args(flags.split(' '))
            .arg("--state-dir")
            .arg(lab.dir(name));
        lab.add_daemon(name, command);
    }

    /// What that end sends vanishes, and nothing tells it so.
    fn swallow(&self, lab: &Lab, end: usize) {
        lab.shell(&format!(
            "ip -n {} neigh replace 192.0.2.{} lladdr 02:00:00:00:00:99 dev eth",
            self.0[end],
            2 - end
        ))
        .ok();
    }

    fn mend(&self, lab: &Lab) {
        for end in self.0.iter() {
            lab.shell(&format!("ip -n {end} neigh flush dev eth nud all"))
                .ok();
        }
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        for end in self.0.iter() {
            _ = Command::new("ip").args(["netns", "delete", end]).status();
        }
    }
}

fn lab_with_a_job(name: &str) -> (Lab, Cable, String) {
    let lab = Lab::empty();
    let cable = Cable::new(&lab, name);
    cable.start(&lab, 0, "head", "--head --listen https://192.0.2.1:7443");
    let token = lab.labq("token create --worker").ok();
    cable.start(
        &lab,
        1,
        "n1",
        &format!(
            "--worker --name n1 --allow-root --cpus 2 --mem 2G --join {}",
            token.trim()
        ),
    );
    let id = lab.submit("", UNTIL_TOLD);
    lab.read_when_written("began");
    (lab, cable, id)
}

fn assert_unharmed(lab: &Lab, running: &str, launched_meanwhile: &str) {
    assert_eq!(lab.await_state(running, "FAILED")["exit_code"], 3);
    lab.await_state(launched_meanwhile, "COMPLETED");
    assert_eq!([lab.read("began"), lab.read("later")], ["\n", "\n"]);
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_partition_heals() {
    let (lab, cable, id) = lab_with_a_job("partition");
    for end in 0..2 {
        cable.swallow(&lab, end);
    }
    let later = lab.submit("", "echo >>later");
    lab.write("go", "");
    until("the head notices", || {
        lab.log("head").contains("n1 is silent")
    });
    assert_eq!(lab.job(&id)["state"], "RUNNING");
    cable.mend(&lab);
    assert_unharmed(&lab, &id, &later);
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_half_open_connection_heals() {
    let (lab, cable, id) = lab_with_a_job("half-open");
    // The worker's side closes, and the head never hears of that.
    cable.swallow(&lab, 1);
    let later = lab.submit("", "echo >>later");
    lab.read_when_written("later");
    lab.kill("n1");
    lab.write("go", "");
    lab.spawn("n1");
    cable.mend(&lab);
    assert_unharmed(&lab, &id, &later);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_worker_whose_clock_is_13_hours_off_works() {
    for offset in [13, -13] {
        let lab = Lab::with_head("");
        let library = lab.shell("ls /usr/lib/*/faketime/libfaketimeMT.so.1").ok();
        let wrong = [
            ("LD_PRELOAD", library.trim()),
            ("FAKETIME", &format!("{offset:+}h")),
            ("DONT_FAKE_MONOTONIC", "1"),
        ];
        let mut worker = lab.worker_command("n1", "--allow-root --cpus 2 --mem 2G");
        worker.envs(wrong);
        lab.add_daemon("n1", worker);
        let job = lab.await_state(&lab.submit("-t 1", "sleep 1"), "COMPLETED");
        let hours_off = |time: &str| {
            (time
                .parse::<jiff::Timestamp>()
                .unwrap()
                .duration_since(jiff::Timestamp::now())
                .as_secs_f64()
                / 3600.0)
                .round()
        };
        assert_eq!(hours_off(job["ended_at"].as_str().unwrap()), 0.0);
        assert!((1..30).contains(&job["elapsed"].as_u64().unwrap()), "{job}");

        lab.kill("head");
        until("the worker logs the time", || {
            lab.log("n1").contains("WARN")
        });
        let logged = lab
            .log("n1")
            .lines()
            .find(|line| line.contains("WARN"))
            .unwrap()
            .split(' ')
            .next()
            .map(hours_off);
        assert_eq!(logged, Some(offset.into()));
    }
}
