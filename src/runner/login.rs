//! A user's login environment, for a job that brought none.

use super::account::Account;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek},
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub type Variables = BTreeMap<OsString, OsString>;

const PATIENCE: Duration = Duration::from_secs(60);
/// What the profile prints comes before this entry.
pub const MARKER: &str = "LABQ_LOGIN_ENVIRONMENT";

/// What `login` would set before it starts the shell.
fn basics(account: &Account) -> Variables {
    let path = OsStr::new("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    let name = OsStr::new(&account.name);
    let home = account.home.as_os_str();
    let shell = account.shell.as_os_str();
    let pairs = [
        ("HOME", home),
        ("USER", name),
        ("LOGNAME", name),
        ("SHELL", shell),
        ("PATH", path),
    ];
    pairs
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// Runs the login shell, as the user and inside the job's limits. An account without a usable shell gets the basics.
pub fn capture(account: &Account) -> io::Result<Variables> {
    // A file and not a pipe, which an agent started by the profile would keep open.
    let mut printed = File::from(memfd_create("login", MFdFlags::MFD_CLOEXEC)?);
    let mut shell = Command::new(&account.shell);
    // A leading dash is the one way of asking for a login that every shell knows.
    std::os::unix::process::CommandExt::arg0(
        &mut shell,
        format!(
            "-{}",
            account.shell.file_name().unwrap_or_default().display()
        ),
    );
    shell
        .args([
            "-c",
            &format!("printf '\\000{MARKER}\\000'; exec /usr/bin/env -0"),
        ])
        .env_clear()
        .envs(basics(account));
    let Ok(mut shell) = shell
        .stdin(Stdio::null())
        .stdout(printed.try_clone()?)
        .stderr(Stdio::null())
        .spawn()
    else {
        return Ok(basics(account));
    };
    let began = Instant::now();
    while shell.try_wait()?.is_none() {
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other(
                "the login shell took over a minute; mend the profile, or send an environment",
            ));
        }
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(100)),
        );
    }
    let mut bytes = Vec::new();
    printed
        .rewind()
        .and_then(|()| printed.read_to_end(&mut bytes))?;
    let entries = bytes
        .split(|&byte| byte == 0)
        .skip_while(|entry| *entry != MARKER.as_bytes());
    let pairs = entries.filter_map(|entry| {
        entry
            .iter()
            .position(|&byte| byte == b'=')
            .map(|at| (&entry[..at], &entry[at + 1..]))
    });
    let mut variables = basics(account);
    variables.extend(pairs.map(|(name, value)| {
        (
            OsStr::from_bytes(name).into(),
            OsStr::from_bytes(value).into(),
        )
    }));
    Ok(variables)
}
