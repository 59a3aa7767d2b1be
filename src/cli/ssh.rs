//! `labq ssh-proxy` joins an ssh client to a server inside a job, and `labq ssh-config` prints the settings that make
//! a laptop use it.

use crate::{
    client::{Client, CommandResult, Purpose},
    launcher::{self, Context},
    model::Refusal,
    sys::places,
    terminal,
};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::{env, io, net::IpAddr, os::fd::AsFd, time::Duration};

const HOST_SUFFIX: &str = ".labq";
const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct ProxyFlags {
    /// Your job's id or name, or `last`; it may end in `.labq`
    job: String,
    /// The node to connect to [default: the job's first node]
    #[arg(long)]
    node: Option<String>,
}

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// The lab box that your laptop connects to with ssh, such as gpu1 [default: this box]
    #[arg(value_name = "BOX")]
    via: Option<String>,
}

pub async fn proxy(flags: ProxyFlags) -> CommandResult {
    let context = Context::new("labq", false)?;
    let word = flags.job.strip_suffix(HOST_SUFFIX).unwrap_or(&flags.job);
    let id = context.client.find_job(word, Purpose::Look).await?;
    let started = context
        .signals
        .unless_interrupted(launcher::until_started(&context, &id, None));
    tokio::select! {
        started = started => match started {
            Ok(started) => _ = started?,
            Err(status) => return Ok(status),
        },
        () = client_has_gone() => return Ok(1),
    }
    launcher::ssh_server_in_job(&context, &id, flags.node).await
}

/// Under `ssh BOX labq ssh-proxy`, no signal says that the laptop has given up.
async fn client_has_gone() {
    loop {
        tokio::time::sleep(HANG_UP_CHECK_INTERVAL).await;
        let output = io::stdout();
        // With no events asked for, only an error or a hang-up is reported.
        if poll(
            &mut [PollFd::new(output.as_fd(), PollFlags::empty())],
            PollTimeout::ZERO,
        ) == Ok(1)
        {
            return;
        }
    }
}

pub async fn print_config(client: &Client, flags: ConfigFlags) -> CommandResult {
    let user = client.cluster().await?.caller.user;
    let destination = match flags.via {
        Some(via)
            if via.starts_with('-')
                || via.contains(|c: char| c.is_whitespace() || c.is_control()) =>
        {
            return Err(Refusal::invalid(format!(
                "{via:?} is not a box; write it like gpu1 or {user}@gpu1"
            ))
            .into());
        }
        Some(via) => quote(&via),
        None => this_box(&user),
    };
    let home = env::home_dir().unwrap_or_default();
    let server_folder = serde_json::json!(home.join(".vscode-server-dev"));
    terminal::println(&format!(
        "# Put this into ~/.ssh/config on your laptop. Then `ssh NAME{HOST_SUFFIX}` enters your job NAME.
# Any key of the laptop's will do. If it has none, run ssh-keygen there once.
Host *{HOST_SUFFIX}
    User {user}
    ProxyCommand ssh -T {destination} {} ssh-proxy %n
    # The login to the box has proved where you are, so a job's host key adds nothing.
    StrictHostKeyChecking no
    UserKnownHostsFile /dev/null
    LogLevel ERROR

# In VS Code's settings.json, give each job name a server of its own, and time to wait for a card:
#   \"remote.SSH.serverInstallPath\": {{ \"dev{HOST_SUFFIX}\": {server_folder} }},
#   \"remote.SSH.connectTimeout\": 600",
        remote_labq()?
    ));
    Ok(0)
}

/// If the caller has come by ssh, that shows an address and a port that their laptop can reach.
fn this_box(user: &str) -> String {
    let connection = env::var("SSH_CONNECTION").unwrap_or_default();
    let user = quote(user);
    match connection.split(' ').collect::<Vec<_>>()[..] {
        [_, _, address, port]
            if let (Ok(address), Ok(port)) = (address.parse::<IpAddr>(), port.parse::<u16>()) =>
        {
            format!("-p {port} {user}@{address}")
        }
        _ => format!("{user}@{}", quote(&places::hostname())),
    }
}

/// A command that ssh runs gets no profile, so neither PATH nor LABQ_URL can be relied on.
fn remote_labq() -> Result<String, Refusal> {
    // The laptop's shell reads it first, and then the box's.
    let for_two_shells = |word: &str| quote(&shlex::try_quote(word).unwrap_or_default());
    let executable = env::current_exe()
        .map_err(|error| Refusal::invalid(format!("cannot find this executable: {error}")))?;
    let executable = for_two_shells(&executable.to_string_lossy());
    // In a job it names the socket of that job's node, which another box need not have.
    let url = env::var("LABQ_URL")
        .ok()
        .filter(|url| url.starts_with("unix:") && env::var_os("LABQ_JOB_ID").is_none());
    Ok(match url {
        Some(url) => format!("env LABQ_URL={} {executable}", for_two_shells(&url)),
        None => executable,
    })
}

/// For a ProxyCommand, in which ssh replaces what follows a `%`.
fn quote(word: &str) -> String {
    shlex::try_quote(word)
        .unwrap_or_default()
        .replace('%', "%%")
}
