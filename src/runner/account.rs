//! Finding a job's user on this node, and becoming them.

use crate::{model::Accounts, sys::places};
use nix::unistd::{self, Gid, Uid, User};
use std::{
    env,
    ffi::CString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Debian, Ubuntu and Red Hat all number people from here.
const FIRST_PERSON: u32 = 1000;

pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub home: PathBuf,
    pub shell: PathBuf,
    groups: Vec<Gid>,
}

/// For the worker's own user, `$HOME` names the home, as it does for any program that they start. `sudo` may have left
/// another person's there, whose profile must not run as root.
fn own_home(uid: Uid) -> Option<PathBuf> {
    let home = env::var_os("HOME")
        .map(PathBuf::from)
        .filter(|home| uid == Uid::effective() && home.is_absolute())?;
    home.metadata()
        .is_ok_and(|found| found.uid() == uid.as_raw())
        .then_some(home)
}

impl Account {
    pub fn find(name: &str, accounts: &Accounts) -> Result<Account, String> {
        let found = User::from_name(name)
            .map_err(|error| format!("cannot look up the user {name}: {error}"))?;
        let mut account = match found {
            Some(User {
                name,
                uid,
                gid,
                dir,
                shell,
                ..
            }) => Account {
                name,
                uid,
                gid,
                home: own_home(uid).unwrap_or(dir),
                shell,
                groups: Vec::new(),
            },
            None if name == places::own_user() => Account {
                name: name.to_string(),
                uid: Uid::effective(),
                gid: Gid::effective(),
                home: env::home_dir().unwrap_or_else(|| "/".into()),
                shell: "/bin/sh".into(),
                groups: Vec::new(),
            },
            None => return Err(format!("it has no user {name}; make the account there")),
        };
        // Here and not in each child, which would load the directory service's libraries anew.
        let groups = unistd::getgrouplist(&CString::new(name).unwrap_or_default(), account.gid);
        account.groups =
            groups.map_err(|error| format!("cannot look up the groups of {name}: {error}"))?;
        match accounts {
            Accounts::People if account.uid.as_raw() < FIRST_PERSON => Err(format!(
                "{name} is a system account, which needs a worker with --allow-root"
            )),
            Accounts::Only(only) if only != name => Err(format!(
                "its worker is not root, and runs only jobs of {only}"
            )),
            _ => Ok(account),
        }
    }

    /// There is no way back.
    pub fn assume(&self) -> Result<(), String> {
        if !Uid::effective().is_root() {
            return Ok(());
        }

        let switched = unistd::setgroups(&self.groups).and_then(|()| unistd::setgid(self.gid));
        switched
            .and_then(|()| unistd::setuid(self.uid))
            .map_err(|error| format!("cannot become {}: {error}", self.name))
    }

    /// A job's folder. No shell has expanded a `~` that came by curl or stood in a directive.
    pub fn folder(&self, chdir: Option<&str>) -> PathBuf {
        self.path(&self.home, chdir.unwrap_or_default())
    }

    pub fn path(&self, base: &Path, name: &str) -> PathBuf {
        let path = Path::new(name)
            .strip_prefix("~")
            .map_or_else(|_| base.join(name), |rest| self.home.join(rest));
        path.components().collect()
    }
}
