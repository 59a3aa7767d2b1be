//! Which Docker container a process is in, and who has started that. Docker's daemon runs containers as root, and
//! records no user.

use super::process_info::{self, Owners};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

const SOCKET: &str = "/var/run/docker.sock";
const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 1000;
const SHORT_ID_LENGTH: usize = 12;
const JOB_VARIABLE: &str = "SLURM_JOB_ID=";

#[derive(Clone, Default)]
pub struct DockerContainer {
    /// Its short id, if the daemon does not answer this process.
    pub name: String,
    pub user: Option<String>,
    pub job: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Inspection {
    name: String,
    config: Config,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    image: String,
    env: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

/// Remembers containers by their ids, so that the daemon is asked once about each.
#[derive(Default)]
pub struct Containers(BTreeMap<String, DockerContainer>);

impl Containers {
    pub fn of(&mut self, pid: u32, owners: &mut Owners) -> Option<DockerContainer> {
        let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        let id = container_id(&cgroups)?;
        if self.0.len() > MAX_REMEMBERED {
            self.0.clear();
        }
        let known = self.0.entry(id.to_string());
        Some(known.or_insert_with(|| describe(id, owners)).clone())
    }
}

/// The cgroup is `docker-ID.scope` under systemd, and `docker/ID` elsewhere.
fn container_id(cgroups: &str) -> Option<&str> {
    let after_docker = cgroups.split("/docker").skip(1);
    after_docker
        .filter_map(|rest| rest.get(1..65))
        .find(|id| crate::model::is_digest(id))
}

fn inspect(id: &str) -> Option<Inspection> {
    let host = env::var("DOCKER_HOST").unwrap_or_default();
    let mut daemon = UnixStream::connect(host.strip_prefix("unix://").unwrap_or(SOCKET)).ok()?;
    daemon.set_read_timeout(Some(TIMEOUT)).ok()?;
    let request = format!("GET /containers/{id}/json HTTP/1.0\r\n\r\n");
    daemon.write_all(request.as_bytes()).ok()?;
    let answer = io::read_to_string(daemon).ok()?;
    serde_json::from_slice(answer.split_once("\r\n\r\n")?.1.as_bytes()).ok()
}

fn describe(id: &str, owners: &mut Owners) -> DockerContainer {
    let Inspection { name, config } = inspect(id).unwrap_or_default();
    let name = name.strip_prefix('/').unwrap_or(&id[..SHORT_ID_LENGTH]);
    let labels = config.labels.unwrap_or_default();
    let mut variables = config.env.unwrap_or_default();
    let client = find_client(name, &config.image);
    if let Some(pid) = client {
        variables.splice(..0, process_info::environment(pid));
    }
    let mut jobs = variables
        .iter()
        .filter_map(|pair| pair.strip_prefix(JOB_VARIABLE));
    let job = jobs.next().or(labels.get("labq.job").map(String::as_str));
    let stated_user = ["SUDO_USER=", "SLURM_JOB_USER="]
        .iter()
        .find_map(|start| variables.iter().find_map(|pair| pair.strip_prefix(start)));
    let client_user = client.and_then(|pid| owners.of(pid));
    DockerContainer {
        name: format!("{name:.64}"),
        user: client_user
            .filter(|user| user != "root")
            .or(stated_user.map(String::from))
            .or(labels.get("labq.user").cloned())
            .map(|user| format!("{user:.32}")),
        job: job
            .or(name.strip_prefix("labq-"))
            .and_then(|id| id.parse().ok()),
    }
}

/// The `docker run` that is still attached to the container, if only one can be that.
fn find_client(name: &str, image: &str) -> Option<u32> {
    let mut clients = process_info::command_lines_of("docker");
    clients.retain(|(_, words)| {
        let given_name = words
            .iter()
            .enumerate()
            .find_map(|(at, word)| match word.as_str() {
                "--name" => words.get(at + 1).map(String::as_str),
                _ => word.strip_prefix("--name="),
            });
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        has("run") && given_name.map_or(has(image), |given| given == name)
    });
    match clients[..] {
        [(pid, _)] => Some(pid),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_under_either_cgroup_driver() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("/system.slice/docker-{id}.scope"),
            format!("/docker/{id}"),
        ] {
            assert_eq!(container_id(&format!("0::{path}\n")), Some(&id[..]));
        }
        assert_eq!(container_id("0::/system.slice/docker.service\n"), None);
    }
}
