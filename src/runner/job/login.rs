//! A user's login environment, for a job that brought none. The user's shell and profile run as the user, inside the
//! job's limits, and for a bounded time. The tasks of an array share one result on each node, through a file in the spool.

use crate::sys::account::Account;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek},
    os::unix::{ffi::OsStrExt, fs::FileExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub type Variables = BTreeMap<OsString, OsString>;

const TIMEOUT: Duration = Duration::from_secs(60);
/// What the profile prints comes before this entry.
pub const MARKER: &str = "LABQ_LOGIN_ENVIRONMENT";

/// No program can be started with more, so more is not worth room in the spool.
const MAX_SHARED_BYTES: usize = 2 << 20;

/// Whether a process gets the login environment, and from where.
pub enum Login {
    No,
    Own,
    /// The file is opened before the process becomes the user, who cannot open it by name.
    Shared(File),
}

impl Login {
    pub fn variables(&self, account: &Account) -> io::Result<Variables> {
        match self {
            Login::No => Ok(Variables::new()),
            Login::Own => capture(account),
            Login::Shared(file) => capture_once(account, file),
        }
    }
}

/// The first task locks the file while it runs the profile, and those that start meanwhile wait for it.
fn capture_once(account: &Account, file: &File) -> io::Result<Variables> {
    let is_first = file.try_lock().is_ok();
    if !is_first {
        file.lock_shared()?;
    }
    let mut stored = Vec::new();
    (&*file).read_to_end(&mut stored)?;
    if let Some(entries) = stored.strip_suffix(MARKER.as_bytes()) {
        file.unlock()?;
        return Ok(parse(entries.split(|&byte| byte == 0)).collect());
    }
    if !is_first {
        // The first has failed. If the others took turns, each would wait for all the timeouts before its own.
        file.unlock()?;
        return capture(account);
    }
    let variables = capture(account)?;
    let mut bytes = Vec::new();
    for (name, value) in &variables {
        bytes.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    // The marker at the end shows that the file is whole.
    bytes.extend(MARKER.as_bytes());
    if bytes.len() <= MAX_SHARED_BYTES {
        _ = file.set_len(0).and_then(|()| file.write_all_at(&bytes, 0));
    }
    file.unlock()?;
    Ok(variables)
}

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
fn capture(account: &Account) -> io::Result<Variables> {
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
        // As at a login. Tasks that share the result may each have a folder of their own.
        .current_dir(if account.home.is_dir() {
            &account.home
        } else {
            Path::new("/")
        })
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
    variables.extend(parse(
        entries.skip_while(|entry| *entry != MARKER.as_bytes()),
    ));
    Ok(variables)
}

/// Entries that are not `NAME=VALUE` are left out.
fn parse<'a>(
    entries: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = (OsString, OsString)> {
    entries.filter_map(|entry| {
        let at = entry.iter().position(|&byte| byte == b'=')?;
        let name = OsStr::from_bytes(&entry[..at]);
        let value = OsStr::from_bytes(&entry[at + 1..]);
        Some((name.into(), value.into()))
    })
}
