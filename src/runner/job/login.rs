//! A user's login environment, for a job that brought none. The user's shell and profile run as the user, inside the
//! job's limits, and for a bounded time.

use crate::sys::account::Account;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub type Variables = BTreeMap<OsString, OsString>;

const TIMEOUT: Duration = Duration::from_secs(60);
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

/// An account without a usable shell gets the basics.
pub fn capture(account: &Account) -> io::Result<Variables> {
    let mut variables = basics(account);
    // A file and not a pipe, which an agent started by the profile would keep open.
    let mut printed = File::from(memfd_create("login", MFdFlags::MFD_CLOEXEC)?);
    let name = account.shell.file_name().unwrap_or_default();
    let spawned = Command::new(&account.shell)
        // A leading dash is the one way of asking for a login that every shell knows.
        .arg0(format!("-{}", name.display()))
        .arg("-c")
        .arg(format!("printf '\\000{MARKER}\\000'; exec /usr/bin/env -0"))
        .env_clear()
        .envs(&variables)
        .stdin(Stdio::null())
        .stdout(printed.try_clone()?)
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut shell) = spawned else {
        return Ok(variables);
    };
    let began = Instant::now();
    while shell.try_wait()?.is_none() {
        if began.elapsed() > TIMEOUT {
            return Err(io::Error::other(
                "the login shell took over a minute; mend the profile, or send an environment",
            ));
        }
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(100)),
        );
    }
    let mut bytes = Vec::new();
    printed.rewind()?;
    printed.read_to_end(&mut bytes)?;
    let entries = bytes.split(|&byte| byte == 0);
    for entry in entries.skip_while(|entry| *entry != MARKER.as_bytes()) {
        if let Some(at) = entry.iter().position(|&byte| byte == b'=') {
            let name = OsStr::from_bytes(&entry[..at]);
            let value = OsStr::from_bytes(&entry[at + 1..]);
            variables.insert(name.into(), value.into());
        }
    }
    Ok(variables)
}
