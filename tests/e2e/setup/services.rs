//! `labq install`, the .deb and the wheel under a real systemd. `LABQ_DIST` names a folder from `packaging/build` to test in place
//! of the debug build.

use crate::{
    lab::{LABQ, Lab, Ran, assert_has, is_alive, until},
    vm::guest::{Init, Person, as_root, in_vm, is_inside},
};
use serde_json::json;
use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};

const UNITS: &str = "labq-head labq-worker";

/// Returns a folder with the bare executable, the .deb and the wheel. They are packed outside the VM, where that is quick.
fn packages(name: &str) -> String {
    let dist = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    if !is_inside() {
        _ = fs::remove_dir_all(&dist);
        let source = env!("CARGO_MANIFEST_DIR");
        match env::var("LABQ_DIST") {
            Ok(given) => Ran::of(Command::new("cp").args(["-rT", &given, &dist])).ok(),
            Err(_) => Ran::of(
                Command::new(format!("{source}/packaging/build"))
                    .env(
                        "PATH",
                        format!("{source}/.ci/venv/bin:{}", env::var("PATH").unwrap()),
                    )
                    .args([&dist, LABQ]),
            )
            .ok(),
        };
    }
    dist
}

#[track_caller]
fn refused(script: &str, saying: &str) {
    assert_has(as_root(&format!("! {{ {script}; }} 2>&1")), saying);
}

/// The emulated CPU lacks AES instructions, without which a debug build takes minutes to serve its executable.
fn prefer_a_cheap_cipher() {
    as_root("echo 'tls13-ciphers = TLS_CHACHA20_POLY1305_SHA256' >~/.curlrc");
}

fn hide_real_slurm() {
    for command in labq::slurm::COMMANDS {
        _ = fs::remove_file(Path::new("/usr/bin").join(command.name));
    }
}

/// Its commands talk to whatever has the default socket.
fn installed_lab() -> Lab {
    let lab = Lab::empty();
    symlink("/run/labq", lab.dir("head")).unwrap();
    lab
}

/// The upgrade must put both services on a new file, and the job must not notice.
fn upgrade_under_a_job(lab: &Lab, alice: &Person, upgrade: &str, executable: &str) {
    let id = alice.submit(
        "--mem 64M",
        "id -un >>ran; echo $$ >pid; until [ -e go ]; do sleep 0.5; done; exit 7",
    );
    let home = &alice.0.dir;
    until("the job runs", || {
        fs::read_to_string(home.join("pid")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    let running = || {
        as_root(&format!(
            "for p in $(systemctl show -P MainPID {UNITS}); do stat -Lc %i /proc/$p/exe; done"
        ))
    };
    let before = running();
    as_root(upgrade);
    assert_eq!(
        running(),
        as_root(&format!("stat -c %i {executable} {executable}"))
    );
    assert_ne!(running(), before);
    assert!(is_alive(&fs::read_to_string(home.join("pid")).unwrap()));

    fs::write(home.join("go"), "").unwrap();
    let job = lab.await_state(&id, "FAILED");
    assert_eq!((&job["exit_code"], &job["starts"]), (&json!(7), &json!(1)));
    assert_eq!(fs::read_to_string(home.join("ran")).unwrap(), "alice\n");
}

fn assert_only_the_data_is_left() {
    let left = "find /etc/systemd /usr/local/bin /usr/bin /run/labq/ -mindepth 1 -name '*labq*' -o -lname '*labq*' -o -name sbatch";
    assert_eq!(as_root(left), "");
    assert_eq!(
        as_root(&format!("systemctl show -P ActiveState {UNITS} | xargs")),
        "inactive inactive\n"
    );
    as_root("test -s /var/lib/labq/labq.db -a -s /var/lib/labq/labq.toml");
}

#[test]
#[ignore = "needs the VM"]
fn the_bare_executable_installs_upgrades_and_uninstalls() {
    let dist = packages("bare");
    in_vm(Init::Systemd, || {
        let lab = installed_lab();
        let alice = Person::add("alice");
        hide_real_slurm();
        refused(&format!("{dist}/labq install"), "nothing here to upgrade");
        refused(
            &format!("{dist}/labq install --worker --join labqjoin_x"),
            "cut short",
        );
        refused(
            &format!("LABQ_JOIN=labqjoin_x {dist}/labq install --worker"),
            "cut short",
        );
        refused(
            &format!("{dist}/labq install --worker --join - </dev/null"),
            "no token was given",
        );
        assert!(!Path::new("/usr/local/bin/labq").exists());

        prefer_a_cheap_cipher();
        let said = as_root(&format!("umask 077; {dist}/labq install --head"));
        let line = said.lines().last().unwrap();
        assert_has(
            as_root(&format!("{line} --name n1 --features fast,new")),
            "n1: 2 CPUs",
        );
        assert_eq!(
            as_root(&format!("systemctl is-enabled {UNITS}")),
            "enabled\nenabled\n"
        );
        assert_eq!(
            as_root("stat -c %U /proc/$(systemctl show -P MainPID labq-head)"),
            "labq\n"
        );
        Ran::of(&mut alice.command("labq install")).fails(1, "run it with sudo");
        let job = "sbatch -Q --wait --mem 64M -o out --wrap 'id -un'; cat out";
        assert_eq!(Ran::of(&mut alice.command(job)).ok(), "alice\n");

        // The same line once more, with its token spent.
        upgrade_under_a_job(&lab, &alice, line, "/usr/local/bin/labq");
        assert_eq!(lab.get("nodes/n1")["features"], json!(["fast", "new"]));
        assert_has(
            as_root("journalctl -u labq-worker -o cat -p info..info"),
            "\njob 1 of alice starts with 1 CPU, 64M\n",
        );
        assert_has(
            as_root("journalctl -u labq-worker -o cat -p warning"),
            "jobs run on",
        );

        as_root("echo 'admin = 1' >>/var/lib/labq/labq.toml");
        refused("labq install", "nothing was changed");
        as_root("sed -i '$d' /var/lib/labq/labq.toml; labq uninstall");
        assert_only_the_data_is_left();

        as_root(&format!("{dist}/labq install --head --worker"));
        assert_eq!(lab.job("2")["exit_code"], 7);
        assert_eq!(lab.get("nodes")["nodes"].as_array().unwrap().len(), 1);
    });
}

#[test]
#[ignore = "needs the VM"]
fn the_deb_installs_upgrades_and_uninstalls() {
    let dist = packages("deb");
    in_vm(Init::Systemd, || {
        let lab = installed_lab();
        let alice = Person::add("alice");
        // An empty database of packages but for libc, since reading this machine's would take the VM a minute.
        as_root("dpkg -s libc6 | grep -vE '^(Depends|Recommends|Conffiles| /)' >/tmp/status
            mount -t tmpfs dpkg /var/lib/dpkg; cd /var/lib/dpkg; mkdir info updates; echo 1 >info/format; mv /tmp/status .");
        let unpack = format!("dpkg --path-include '/*' -i {dist}/labq_*.deb");
        assert_has(as_root(&unpack), "sudo labq install --head");
        as_root(
            "test -s /usr/share/man/man1/labq-submit.1.gz -a -s /usr/share/bash-completion/completions/labq",
        );

        hide_real_slurm();
        as_root("install /bin/true /usr/bin/squeue");
        let said = as_root("labq install --head --worker");
        assert_has(&said, "/usr/bin/squeue is not labq's");
        assert_has(&said, "echo labqjoin_");
        assert_has(&said, "install --worker --join -\n");
        assert_eq!(
            as_root("find /usr/local/bin -name labq -o -name sbatch -o -name squeue"),
            ""
        );
        as_root("rm /usr/bin/squeue");

        upgrade_under_a_job(&lab, &alice, &unpack, "/usr/bin/labq");
        let page = "curl -fsSkL --noproxy '*' -c jar \"$(labq web | sed 's|//vm:|//127.0.0.1:|')\"";
        assert_has(Ran::of(&mut alice.command(page)).ok(), "<title>");
        assert_eq!(
            Ran::of(&mut alice.command("sacct -nXPo user")).ok(),
            "alice\n"
        );

        as_root("dpkg --remove labq");
        assert_only_the_data_is_left();
    });
}

#[test]
#[ignore = "needs the VM"]
fn a_lab_that_is_installed_from_the_wheel_outlives_the_python_environment() {
    let dist = packages("wheel");
    if !is_inside() {
        let script =
            "python3 -m venv venv && venv/bin/pip install --quiet --no-index --find-links . labq";
        Ran::of(Command::new("sh").args(["-c", script]).current_dir(&dist)).ok();
    }
    in_vm(Init::Systemd, || {
        let alice = Person::add("alice");
        hide_real_slurm();
        as_root(&format!(
            "{dist}/venv/bin/labq install --head --worker; mount -t tmpfs gone {dist}/venv; systemctl restart {UNITS}"
        ));
        let job = "sbatch -Q --wait --mem 64M -o out --wrap 'id -un'; cat out";
        assert_eq!(Ran::of(&mut alice.command(job)).ok(), "alice\n");
    });
}

#[test]
#[ignore = "needs the VM"]
fn the_install_line_makes_a_worker_for_a_head_elsewhere() {
    in_vm(Init::Systemd, || {
        let lab = Lab::with_head("");
        let alice = Person::add("alice");
        prefer_a_cheap_cipher();
        assert_has(
            as_root(&format!("{} --name n2", lab.labq("node add").ok().trim())),
            "n2: 2 CPUs",
        );
        assert!(!Path::new("/etc/systemd/system/labq-head.service").exists());
        let id = alice.submit("--mem 64M", "id -un");
        lab.await_state(&id, "COMPLETED");
        assert_eq!(lab.labq(&format!("logs {id}")).ok(), "alice\n");
    });
}
