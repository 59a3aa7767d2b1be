//! cgroup v2 and systemd, which the machine that runs the tests need not have. A boot takes seconds, so each test
//! shows several things.

pub mod guest;

use crate::lab::{LABQ, Lab, Ran, assert_has, is_alive, until};
use guest::{Init, Person, as_root, in_vm, install_executable, lab_of_units};
use serde_json::json;
use std::{fs, path::PathBuf};

const UNITS: [&str; 2] = ["labq-head", "labq-worker"];
/// `tail` keeps its whole last line in memory. The script would go on and succeed, if it were let.
const HOG: &str = "head -c 200M /dev/zero | tail; true";

/// The job writes `NAME.pid` once it runs, and exits with 7 once `NAME.go` exists.
fn waiting_script(lab: &Lab, name: &str) -> String {
    let path = lab.path(name).display().to_string();
    format!("echo $$ >>{path}.pid; until [ -e {path}.go ]; do sleep 0.5; done; exit 7")
}

#[track_caller]
fn assert_waiting_job_ends_intact(lab: &Lab, id: &str, name: &str) {
    lab.write(&format!("{name}.go"), "");
    let job = lab.await_state(id, "FAILED");
    assert_eq!((&job["exit_code"], &job["starts"]), (&json!(7), &json!(1)));
    assert_eq!(lab.read(&format!("{name}.pid")).lines().count(), 1);
}

fn cgroup_of(pid: &str) -> PathBuf {
    let line = fs::read_to_string(format!("/proc/{}/cgroup", pid.trim())).unwrap();
    PathBuf::from(line.trim().replacen("0::", "/sys/fs/cgroup", 1))
}

#[track_caller]
fn assert_runs_out_of_memory(lab: &Lab, id: &str) {
    assert_has(
        &lab.await_state(id, "OUT_OF_MEMORY")["reason"]["text"],
        "(limit 32M, peak 32M)",
    );
}

#[test]
#[ignore = "needs the VM"]
fn cgroup_v2_holds_a_job_to_its_memory_cores_and_processes() {
    in_vm(Init::Bare, || {
        // With swap, a limit on memory alone would let the job live.
        as_root("mkswap /dev/vda && swapon /dev/vda");
        let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
        lab.add_worker("n1", "");
        let enforced = json!({ "cgroup_version": 2, "limits": ["memory", "cpu", "cores", "processes", "gpus"] });
        assert_eq!(lab.get("nodes/n1")["enforcement"], enforced);

        assert_runs_out_of_memory(&lab, &lab.submit("--mem 32M", HOG));
        lab.write("hog", HOG);
        lab.labq("run --mem 32M bash hog")
            .fails(137, "job 2 is OUT_OF_MEMORY");

        let escape = "taskset -pc 0,1 $$ >/dev/null; awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status";
        let first = lab.submit("--mem 32M", &format!("{escape} >first; sleep 600"));
        let cores = [
            lab.read_when_written("first"),
            lab.output_of("--mem 32M", escape),
        ];
        assert_eq!(
            cores,
            ["0\n", "1\n"],
            "each job keeps to a core of its own, even if it asks for both"
        );
        lab.labq(&format!("cancel {first}")).ok();

        // Threads count as processes do, and cost an emulated CPU far less.
        let threads = "#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\n\
            int main() { pthread_t t; pthread_attr_t a; int n = 1; pthread_attr_init(&a);\n\
            pthread_attr_setstacksize(&a, 16384); pthread_attr_setguardsize(&a, 0);\n\
            while (n < 6000 && !pthread_create(&t, &a, (void *(*)(void *))pause, 0)) n++; printf(\"%d\\n\", n); }";
        lab.write("threads.c", threads);
        lab.shell("cc -pthread -o threads threads.c").ok();
        assert_eq!(lab.output_of("--mem 1G", "exec ./threads"), "5120\n");
    });
}

#[test]
#[ignore = "needs the VM"]
fn on_cgroup_v2_a_cancelled_job_leaves_no_process_and_no_cgroup() {
    in_vm(Init::Bare, || {
        let lab = Lab::new();
        let id = lab.submit(
            "",
            "setsid bash -c 'trap \"\" TERM; echo $$ >daemon; exec sleep 600' & sleep 600",
        );
        let daemon = lab.read_when_written("daemon");
        let cgroup = cgroup_of(&daemon);
        assert_has(cgroup.display(), "/sys/fs/cgroup/labq-");

        lab.labq(&format!("cancel {id}")).ok();
        lab.await_state(&id, "CANCELLED");
        assert!(!is_alive(&daemon));
        lab.output_of("", "true");
        assert_eq!(as_root("find /sys/fs/cgroup -mindepth 1 -type d"), "");
    });
}

#[test]
#[ignore = "needs the VM"]
fn a_job_that_the_box_wide_killer_ends_is_not_blamed_and_runs_again() {
    in_vm(Init::Bare, || {
        let lab = Lab::new();
        let script =
            "[ -e pid ] || { echo 1000 >/proc/self/oom_score_adj; echo $$ >pid; exec sleep 600; }";
        let id = lab.submit("--mem 64M", script);
        lab.read_when_written("pid");
        as_root("echo f >/proc/sysrq-trigger");
        assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 2);
        assert_has(
            lab.labq(&format!("show {id}")).ok(),
            "n1 failed: it ran out of memory as a whole",
        );
    });
}

#[test]
#[ignore = "needs the VM"]
fn on_an_installed_worker_a_logout_leaves_a_jobs_shared_memory() {
    in_vm(Init::Systemd, || {
        as_root("systemctl start systemd-logind");
        let alice = Person::add("alice");
        // To logind, the end of lingering is the same as the last logout.
        let log_in_and_out = || {
            as_root("loginctl enable-linger alice; loginctl disable-linger alice");
            // `loginctl list-users` asks again about each user, and fails if one has gone meanwhile.
            let list_users = "busctl call org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager ListUsers";
            until("logind has let go of her", || {
                !as_root(list_users).contains("alice")
            });
        };
        Ran::of(&mut alice.command("touch /dev/shm/before")).ok();
        log_in_and_out();
        as_root("test ! -e /dev/shm/before");
        assert_has(
            as_root(&format!("{LABQ} doctor || true")),
            "last logout removes the shared memory",
        );

        let lab = lab_of_units("--name n1");
        let script = format!(
            "echo kept >/dev/shm/batches; ({}); cat /dev/shm/batches",
            waiting_script(&lab, "job")
        );
        let id = alice.submit("--mem 64M", &script);
        lab.read_when_written("job.pid");
        log_in_and_out();
        lab.write("job.go", "");
        lab.await_state(&id, "COMPLETED");
        assert_has(
            as_root("labq doctor || true"),
            "a logout leaves the shared memory",
        );
    });
}

#[test]
#[ignore = "needs the VM"]
fn the_units_can_be_restarted_under_a_running_job() {
    in_vm(Init::Systemd, || {
        let lab = lab_of_units("--name n1");
        let alice = Person::add("alice");
        let node = lab.await_node("n1", |node| node["state"] == "idle");
        assert_eq!(
            node["enforcement"]["limits"],
            json!(["memory", "cpu", "cores", "processes", "gpus"])
        );
        assert_eq!(
            as_root("stat -c %U /proc/$(systemctl show -P MainPID labq-head)"),
            "labq\n"
        );
        assert_eq!(
            fs::read_link("/run/labq/labq.sock").unwrap(),
            PathBuf::from("/var/lib/labq-worker/labq.sock")
        );
        let last_fed = || {
            UNITS.map(|unit| {
                as_root(&format!(
                    "systemctl show -P WatchdogTimestampMonotonic {unit}"
                ))
            })
        };
        let at_start = last_fed();

        assert_runs_out_of_memory(&lab, &alice.submit("--mem 32M", HOG));
        let id = alice.submit(
            "--mem 64M",
            "id -un; cat /proc/self/oom_score_adj; labq queue --json >/dev/null",
        );
        lab.await_state(&id, "COMPLETED");
        assert_eq!(
            Ran::of(&mut alice.command(&format!("labq logs {id}"))).ok(),
            "alice\n0\n"
        );

        let [long, short] =
            ["long", "short"].map(|name| alice.submit("--mem 64M", &waiting_script(&lab, name)));
        let [long_pid, short_pid] =
            ["long.pid", "short.pid"].map(|name| lab.read_when_written(name));
        let first_scope = cgroup_of(&long_pid).parent().unwrap().to_path_buf();
        until("both units have fed the watchdog", || {
            last_fed()
                .iter()
                .zip(&at_start)
                .all(|(now, then)| now != then)
        });
        assert_eq!(
            UNITS.map(|unit| as_root(&format!("systemctl show -P NRestarts {unit}"))),
            ["0\n", "0\n"]
        );
        as_root(
            "systemctl restart labq-worker; systemctl daemon-reload; systemctl restart labq-head",
        );
        assert!(is_alive(&long_pid) && is_alive(&short_pid));
        assert_eq!(
            fs::read_to_string(cgroup_of(&long_pid).join("memory.max")).unwrap(),
            "67108864\n"
        );

        as_root("systemctl stop labq-worker labq-head");
        lab.write("short.go", "");
        until("the job has ended while both units are stopped", || {
            !is_alive(&short_pid)
        });
        as_root("systemctl start labq-head labq-worker");
        assert_waiting_job_ends_intact(&lab, &short, "short");
        assert_waiting_job_ends_intact(&lab, &long, "long");
        until("the scope has gone with its last job", || {
            !first_scope.exists()
        });

        // The default socket is the worker's whichever unit starts last, and root's commands still reach the head.
        as_root("systemctl restart labq-head");
        assert_eq!(
            lab.get("cluster")["caller"],
            json!({ "user": "root", "admin": false })
        );
        assert_has(
            as_root("labq node add; systemctl reload labq-head"),
            "labqjoin_",
        );
        as_root("systemctl stop labq-worker");
        assert_has(Ran::of(&mut alice.command("labq nodes")).ok(), "n1");
        as_root("systemctl start labq-worker");

        as_root("systemctl stop 'labq-*.scope'");
        assert_runs_out_of_memory(&lab, &alice.submit("--mem 32M", HOG));
    });
}

#[test]
#[ignore = "needs the VM"]
fn under_systemd_an_ordinary_user_runs_a_lab_with_limits() {
    in_vm(Init::Systemd, || {
        install_executable();
        let lab = Lab::empty();
        let alice = Person::add("alice");
        // As a login would.
        as_root(&format!(
            "systemctl start systemd-logind user@{}",
            alice.0.uid
        ));
        std::os::unix::fs::symlink(alice.0.dir.join(".local/state/labq"), lab.dir("head")).unwrap();
        lab.add_daemon("lab", alice.command("exec labq --head --worker --name n1"));
        let enforced = json!({ "cgroup_version": 2, "limits": ["memory", "cpu", "processes"] });
        assert_eq!(
            lab.get("nodes/n1")["enforcement"],
            enforced,
            "{}",
            lab.log("lab")
        );

        assert_runs_out_of_memory(&lab, &alice.submit("--mem 32M", HOG));

        let id = alice.submit("--mem 64M", &waiting_script(&lab, "job"));
        let cgroup = cgroup_of(&lab.read_when_written("job.pid"));
        assert_eq!(
            fs::read_to_string(cgroup.join("cpu.max")).unwrap(),
            "100000 100000\n"
        );
        lab.kill("lab");
        lab.start("lab");
        assert_waiting_job_ends_intact(&lab, &id, "job");
        until("the scope has gone with its last job", || {
            !cgroup.parent().unwrap().exists()
        });
    });
}
