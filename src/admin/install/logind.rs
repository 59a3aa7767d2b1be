//! Keeps a logout from harming jobs. By default logind removes all of a user's shared memory and semaphores once their
//! last login has ended, and a job is no login.

use super::{files, program::run};
use anyhow::Result;
use std::path::Path;

/// The last file in the order of names wins.
const DROP_IN: &str = "/etc/systemd/logind.conf.d/zz-labq.conf";
const SETTING: &str =
    "# Written by `labq install`, so that a logout leaves the shared memory of running jobs alone.
[Login]
RemoveIPC=no
";

pub fn keep_shared_memory() -> Result<()> {
    files::replace(Path::new(DROP_IN), 0o644, SETTING.as_bytes())?;
    // A restart could end desktop sessions. This fails only if logind does not run, and then it reads the file later.
    _ = run(
        "systemctl",
        &["kill", "--kill-who=main", "--signal=HUP", "systemd-logind"],
    );
    Ok(())
}

pub fn remove_setting() -> Result<()> {
    files::remove_if_there(Path::new(DROP_IN)).map(drop)
}

/// What logind does now. `None` if it does not run.
pub fn removes_shared_memory() -> Option<bool> {
    let question = [
        "--auto-start=no",
        "get-property",
        "org.freedesktop.login1",
        "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
        "RemoveIPC",
    ];
    Some(run("busctl", &question).ok()?.trim() == "b true")
}
