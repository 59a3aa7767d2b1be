//! `labq cluster`: opens and closes the login to another cluster, and tries each part of the way there.

use crate::{
    admin::doctor::finding::{self, Finding},
    client::{Client, CommandResult, Format},
    cluster::Rejection,
    model::{Refusal, RemoteCluster, RemoteTrouble},
    runner::forwarder::{
        connection::{Connection, Failure, Script},
        own_settings,
    },
    sys::places,
    terminal,
};
use std::{fs, process::Stdio};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Log in to another cluster, and leave the connection open for your jobs
    Login { name: String },
    /// Close the connection that `labq cluster login` opened
    Logout { name: String },
    /// Check that your jobs can be sent to a cluster, and say what to fix
    Check {
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

/// Each is a topic, what holds if the script succeeds, the script, and what to do if it fails.
const CHECKS: [[&str; 4]; 6] = [
    [
        "programs",
        "it has Slurm's commands and the usual tools",
        "type sbatch squeue scancel tar find flock >/dev/null",
        "make them available to `ssh HOST sbatch`, in ~/.bashrc there",
    ],
    [
        "folder",
        "labq can keep its files there",
        r#"mkdir -p "$base/jobs" && rmdir "$(mktemp -d "$base/jobs/new.XXXXXXXXXX")""#,
        "free some of your quota there, or have an admin set another `folder`",
    ],
    [
        "squeue",
        "its controller answers",
        r#"squeue -h -u "$(id -un)" >/dev/null"#,
        "try again later, or ask its admins",
    ],
    [
        "sacct",
        "it keeps the records of ended jobs",
        r#"sacct -n -X -S now-1minute >/dev/null"#,
        "ask its admins; without sacct, a job that ends during a long outage has an unknown outcome",
    ],
    [
        "set-up",
        "the set-up lines run",
        r#"bash -l -c "$setup" >/dev/null </dev/null"#,
        "correct `setup`, in the lab's configuration or in your clusters.toml",
    ],
    [
        "sbatch",
        "it would accept a job from you",
        r#"sbatch "${arguments[@]}" --test-only --wrap true 2>&1 | paste -s -d ' ' >&2; exit "${PIPESTATUS[0]}""#,
        "add what it asks for, such as an account, to `sbatch_args` in your clusters.toml",
    ],
];

pub async fn run(client: &Client, command: Command) -> CommandResult {
    let (Command::Login { name } | Command::Logout { name } | Command::Check { name, .. }) =
        &command;
    let settings = client.cluster().await?.settings;
    let cluster = settings.clusters.get(name).ok_or_else(|| {
        Refusal::from(Rejection::NoSuchCluster {
            name: name.clone(),
            own: settings.cluster_name.clone(),
            known: settings.clusters.keys().cloned().collect(),
        })
    })?;
    let nodes = client.nodes().await?;
    if !nodes
        .iter()
        .any(|node| node.inventory.hostname == places::hostname())
    {
        let node = nodes.first().map_or("one of them", |node| &node.name);
        return Err(Refusal::invalid(format!(
            "jobs are forwarded from the lab's nodes, and this box is not a node; run this on {node}"
        ))
        .into());
    }
    let local = |error: anyhow::Error| Refusal::invalid(format!("{error:#}"));
    let connection = Connection::to(&cluster.login).map_err(local)?;
    match &command {
        Command::Login { .. } => Ok(login(&connection, name).map_err(local)?),
        Command::Logout { .. } => {
            _ = connection
                .ssh(&["-O", "exit"], true)
                .stderr(Stdio::null())
                .status();
            terminal::println(&format!("No login to {name} is open on this box."));
            Ok(0)
        }
        Command::Check { format, .. } => {
            let findings = check(&connection, name, cluster);
            format.print(&findings, |findings| finding::print(findings))?;
            Ok(findings.iter().any(|finding| finding.fix.is_some()).into())
        }
    }
}

fn login(connection: &Connection, name: &str) -> anyhow::Result<u8> {
    if !connection.is_logged_in() {
        _ = fs::remove_file(connection.socket());
        let options = ["-o", "ControlMaster=yes", "-o", "ControlPersist=yes"];
        let status = connection.ssh(&options, true).arg("true").status();
        anyhow::ensure!(
            status
                .map_err(|error| anyhow::anyhow!("cannot run ssh: {error}"))?
                .success(),
            "the login to {name} failed, and ssh says why above"
        );
    }
    connection.forget_outage();
    terminal::println(&format!(
        "You are logged in to {name}, and your jobs use this connection until it breaks or you run `labq cluster logout {name}`."
    ));
    Ok(0)
}

fn check(connection: &Connection, name: &str, cluster: &RemoteCluster) -> Vec<Finding> {
    let own = match own_settings::read(name) {
        Ok(own) => own,
        Err(error) => {
            let text = format!("{error:#}").replace('\n', " ");
            return vec![Finding::wrong("settings", text, "correct that file")];
        }
    };
    let host = &cluster.login.ssh;
    let login = [
        "ssh",
        &format!("{host} can be reached without a prompt"),
        "true",
        "its login must allow bash",
    ];
    let mut findings = Vec::new();
    for [topic, good, text, mend] in [login].into_iter().chain(CHECKS) {
        let script = Script::new(text)
            .with(
                "setup",
                own_settings::setup_script(cluster.setup.iter().chain(&own.setup)),
            )
            .with_list(
                "arguments",
                cluster.sbatch_args.iter().chain(&own.sbatch_args),
            );
        let (error, mend) = match connection.ask(script) {
            Ok(_) => {
                findings.push(Finding::ok(topic, good));
                continue;
            }
            Err(Failure::Script(error)) => {
                findings.push(Finding::wrong(topic, error, mend));
                continue;
            }
            Err(Failure::Local(error)) => (error.to_string(), "fix that on this box".to_string()),
            Err(Failure::Connection { trouble, .. }) => match trouble {
                RemoteTrouble::NeedsLogin(error) => (
                    error,
                    format!("run `labq cluster login {name}`, or set up a key for `ssh {host}`"),
                ),
                RemoteTrouble::Unreachable(error) | RemoteTrouble::CommandFailed(error) => (
                    error,
                    format!(
                        "make `ssh {host}` work on this box; its settings go into ~/.ssh/config"
                    ),
                ),
            },
        };
        findings.push(Finding::wrong(topic, error, mend));
        break;
    }
    findings
}
