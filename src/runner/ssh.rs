//! Runs the node's OpenSSH server inside a job, as its owner, for one connection on standard input and output.
//!
//! Only someone who may start a step in the job gets this far. So the server takes any key, and its own host key
//! protects nothing.

use super::{
    container,
    job::environment::{CHOSEN_TMPDIR, own_tmpdir},
};
use crate::sys::places;
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::unistd::Uid;
use sha2::{Digest, Sha256};
use std::{
    env,
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

pub const SESSION: &str = "__ssh-session";

/// Where distributions keep `sftp-server`, beside the folder of `sshd`.
const SFTP_FOLDERS: [&str; 5] = [
    "lib/openssh",
    "libexec/openssh",
    "lib/ssh",
    "libexec/ssh",
    "libexec",
];
/// The starts of the names of variables that describe the terminal or editor from which the job was submitted.
const OF_THE_SUBMITTER: [&str; 8] = [
    "SSH_", "TERM", "TMUX", "VSCODE_", "STY=", "DISPLAY=", "PWD=", "OLDPWD=",
];

/// Stays until the connection has ended, since each session reads the job's variables from this process.
pub fn serve() -> Result<u8> {
    let sshd = find_sshd().with_context(|| {
        format!(
            "{} has no OpenSSH server; ask an admin to install openssh-server there",
            places::hostname()
        )
    })?;
    let mut key = tempfile::NamedTempFile::new_in(own_tmpdir()?)
        .context("cannot write to the job's $TMPDIR")?;
    key.write_all(host_key().as_bytes())?;
    if Uid::effective().is_root() {
        // Only as root does sshd insist on this folder, which its service would have made.
        _ = fs::create_dir("/run/sshd");
    }
    let pid = std::process::id();
    let mut options = vec![
        "AuthorizedKeysCommand /bin/echo %t %k".to_string(),
        format!("ForceCommand exec /proc/{pid}/exe {SESSION} {pid}"),
    ];
    options
        .extend(find_sftp_server(&sshd).map(|path| format!("Subsystem sftp {}", path.display())));
    options.extend(
        [
            "AuthorizedKeysCommandUser %u",
            "AuthorizedKeysFile none",
            "PasswordAuthentication no",
            "ChallengeResponseAuthentication no",
            "UsePAM no",
            "PrintMotd no",
            "PrintLastLog no",
            "LogLevel FATAL",
        ]
        .map(String::from),
    );
    // A job's LD_LIBRARY_PATH could give it another OpenSSL than it was built for.
    Command::new(&sshd)
        .env_clear()
        .args(["-i", "-e", "-f", "/dev/null", "-h"])
        .arg(key.path())
        .args(options.iter().flat_map(|option| ["-o", option]))
        .status()
        .with_context(|| format!("cannot run {}", sshd.display()))?;
    // Its status is 255 after every ordinary connection too.
    Ok(0)
}

fn find_sshd() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let usual = ["/usr/sbin", "/usr/local/sbin"].map(PathBuf::from);
    let folders = usual.into_iter().chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join("sshd"))
        .find(|file| file.is_absolute() && file.is_file())
}

fn find_sftp_server(sshd: &Path) -> Option<PathBuf> {
    let prefix = sshd.parent()?.parent()?;
    let candidates = SFTP_FOLDERS.map(|folder| prefix.join(folder).join("sftp-server"));
    candidates.into_iter().find(|file| file.is_file())
}

/// The same for a user in every job and on every node, so that no client warns of a change.
fn host_key() -> String {
    // An `ECPrivateKey` of RFC 5915 on the curve P-256, around its 32 bytes.
    const BEFORE: &[u8] = b"\x30\x31\x02\x01\x01\x04\x20";
    const AFTER: &[u8] = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    let scalar = Sha256::digest(format!("labq host key of {}", places::own_user()));
    let text = BASE64_STANDARD.encode([BEFORE, &scalar, AFTER].concat());
    let (first, second) = text.split_at(64);
    format!("-----BEGIN EC PRIVATE KEY-----\n{first}\n{second}\n-----END EC PRIVATE KEY-----\n")
}

/// sshd runs this for each session. It gives back the variables that sshd has cleared, and becomes what was asked for.
pub fn run_session(server_pid: &str) -> Result<u8> {
    let entries = fs::read(format!("/proc/{server_pid}/environ"))
        .context("cannot read the job's variables")?;
    let mut variables = Vec::new();
    for entry in entries.split(|&byte| byte == 0) {
        if let Some(at) = entry.iter().position(|&byte| byte == b'=')
            && !OF_THE_SUBMITTER
                .iter()
                .any(|start| entry.starts_with(start.as_bytes()))
        {
            variables.push((
                OsStr::from_bytes(&entry[..at]),
                OsStr::from_bytes(&entry[at + 1..]),
            ));
        }
    }
    let of_job = |wanted: &str| {
        variables
            .iter()
            .find(|(name, _)| *name == wanted)
            .map(|(_, value)| *value)
    };
    let shell = env::var_os("SHELL").unwrap_or("/bin/sh".into());
    let line = env::var_os("SSH_ORIGINAL_COMMAND");
    // Few images have an SFTP server, and the folders that they can write to are the node's.
    let is_sftp = line
        .as_ref()
        .is_some_and(|line| line.as_bytes().ends_with(b"/sftp-server"));
    let in_container = of_job(container::PLAN_VARIABLE).is_some() && !is_sftp;
    // Not a login shell, whose profile would set PATH anew.
    let mut command = container::command(&shell, in_container);
    command.envs(variables.iter().copied());
    if in_container {
        command.env("SHELL", &shell);
    }
    if let Some(folder) = of_job(CHOSEN_TMPDIR) {
        command.env(
            "VSCODE_AGENT_FOLDER",
            Path::new(folder).join(".vscode-server"),
        );
    }
    if let Some(line) = line {
        command
            .arg("-c")
            .arg(line)
            .env_remove("SSH_ORIGINAL_COMMAND");
    }
    Err(command.exec()).with_context(|| format!("cannot run {}", shell.display()))
}
