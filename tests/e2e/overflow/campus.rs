//! A lab whose user can reach a real Slurm through a real sshd, both on loopback.

use crate::{
    as_root::Person,
    lab::{Background, Lab, Ran, eventually, until},
    slurm::reference::Reference,
};
use serde_json::Value;
use std::{
    fs,
    net::{TcpListener, TcpStream},
};

/// Its commands note each call in `calls`, and sbatch runs `before-sbatch` and `after-sbatch` if they are there.
const WRAPPER: &str = r#"#!/bin/bash
name=${0##*/}
echo "$name" >>~/calls
[[ ! -e ~/before-$name ]] || . ~/before-$name
said=$("/usr/bin/$name" "$@") || exit
[[ ! -e ~/after-$name ]] || . ~/after-$name
[[ -z $said ]] || echo "$said"
"#;

pub struct Campus {
    /// It goes first, while its jobs can still be cancelled.
    pub lab: Lab,
    sshd: Option<Background>,
    port: u16,
    /// The same person has an account in each place.
    pub ada: Person,
    pub there: Person,
    pub slurm: Reference,
}

impl Campus {
    /// `table` has further keys of `[clusters.campus]`. The lab has one CPU.
    pub fn new(slurm_port: u16, table: &str) -> Campus {
        let lab = Lab::with_head(&format!("[clusters.campus]\nssh = \"campus\"\n{table}"));
        lab.add_worker("n1", "--cpus 1 --mem 2G");
        let (ada, there) = (Person::new(&lab, "ada"), Person::new(&lab, "far"));
        let slurm = Reference::up("slurm", slurm_port);
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let (dir, conf) = (lab.path("").display().to_string(), slurm.dir().display());
        lab.write("wrapper", WRAPPER);
        lab.write(
            "sshd.conf",
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {dir}/host-key\nPidFile none\nStrictModes no\nUsePAM no\n\
                 PasswordAuthentication no\nKbdInteractiveAuthentication no\nBanner /etc/issue\n\
                 SetEnv SLURM_CONF={conf}/slurm.conf PATH={dir}/slurm-bin:/usr/bin:/bin\n"
            ),
        );
        let far = &there.0.name;
        lab.shell(&format!(
            "ssh-keygen -q -N '' -t ed25519 -f host-key && mkdir -p /run/sshd slurm-bin && /usr/sbin/usermod -p '*' {far}
             for name in sbatch squeue sacct; do install wrapper slurm-bin/$name; done"
        ))
        .ok();
        let key = ada.shell(
            &lab,
            &format!(
                "chmod 700 . && mkdir .ssh && ssh-keygen -q -N '' -t ed25519 -f .ssh/id_ed25519 && cat .ssh/id_ed25519.pub
                 printf 'Host campus\\nHostName 127.0.0.1\\nPort {port}\\nUser {far}\\nStrictHostKeyChecking accept-new\\n' >.ssh/config"
            ),
        );
        let line = format!(
            "mkdir .ssh && echo '{}' >.ssh/authorized_keys",
            key.ok().trim()
        );
        there.shell(&lab, &line).ok();
        let mut campus = Campus {
            sshd: None,
            port,
            ada,
            there,
            slurm,
            lab,
        };
        campus.start_sshd();
        campus
    }

    pub fn start_sshd(&mut self) {
        let line = "/usr/sbin/sshd -D -E $PWD/sshd.log -f $PWD/sshd.conf";
        self.sshd = Some(self.lab.background(line));
        until("sshd listens", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    pub fn stop_sshd(&mut self) {
        self.cut_connections();
        self.sshd = None;
    }

    /// Kills the processes of sshd that serve connections.
    pub fn cut_connections(&self) {
        let pid = self.sshd.as_ref().unwrap().0.id();
        self.lab.shell(&format!(
            "for child in $(pgrep -P {pid}); do kill -9 $(pgrep -P $child sshd) $child; done"
        ));
    }

    /// Runs a line as the user, in their home in the lab.
    pub fn shell(&self, line: &str) -> Ran {
        let home = self.ada.0.dir.display();
        self.ada.shell(
            &self.lab,
            &format!("export HOME={home}; unset XDG_CONFIG_HOME; {line}"),
        )
    }

    pub fn shell_there(&self, line: &str) -> String {
        self.there.shell(&self.lab, line).ok()
    }

    #[track_caller]
    pub fn submit(&self, arguments: &str) -> String {
        let id = self
            .shell(&format!("labq submit --parsable {arguments}"))
            .ok();
        id.trim().to_string()
    }

    pub fn remote_id(&self, job: &str) -> String {
        let has_id = |job: &Value| job["remote"]["id"].is_string();
        let job = self.lab.await_job(job, has_id);
        job["remote"]["id"].as_str().unwrap().to_string()
    }

    /// Waits until Slurm's records show the job in this state.
    pub fn await_remote_state(&self, id: &str, state: &str) {
        eventually("Slurm's record", || {
            let said = self
                .slurm
                .shell(&format!("sacct -nPX -j {id} -o State"))
                .stdout;
            said.starts_with(state).then_some(())
        });
    }

    pub fn calls_of(&self, command: &str) -> usize {
        let calls = fs::read_to_string(self.there.0.dir.join("calls")).unwrap_or_default();
        calls.lines().filter(|name| *name == command).count()
    }

    /// How many jobs Slurm has taken.
    pub fn jobs_there(&self) -> usize {
        let next = self
            .slurm
            .shell("sbatch --parsable -H -o /dev/null --wrap true")
            .ok();
        next.trim().parse::<usize>().unwrap() - 1
    }
}

impl Drop for Campus {
    fn drop(&mut self) {
        self.shell("labq cluster logout campus");
        _ = fs::remove_dir_all(format!("/tmp/labq-clusters-{}", self.ada.0.uid));
    }
}
