//! A user's account on this node, found by name, and the switch to that user. An [`Account`] exists only for a user
//! whom the node's [`Accounts`] rule allows.

use super::places;
use crate::model::Accounts;
use nix::unistd::{self, Gid, Uid, User};
use std::{
    env,
    ffi::CString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Debian, Ubuntu and Red Hat all number people from here.
const FIRST_PERSON: u32 = 1000;

#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub home: PathBuf,
    pub shell: PathBuf,
    pub(super) groups: Vec<Gid>,
}

/// For the worker's own user, `$HOME` names the home, as it does for any program that they start. `sudo` may have left
/// another person's there, whose profile must not run as root.
fn own_home(uid: Uid) -> Option<PathBuf> {
    let home = PathBuf::from(env::var_os("HOME")?);
    if uid != Uid::effective() || !home.is_absolute() {
        return None;
    }
    let is_own = home.metadata().ok()?.uid() == uid.as_raw();
    is_own.then_some(home)
}

impl Account {
    pub fn find(name: &str, accounts: &Accounts) -> Result<Account, String> {
        let found = User::from_name(name)
            .map_err(|error| format!("cannot look up the user {name}: {error}"))?;
        let mut account = match found {
            Some(user) => Account {
                name: user.name,
                uid: user.uid,
                gid: user.gid,
                home: own_home(user.uid).unwrap_or(user.dir),
                shell: user.shell,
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
        account.groups = unistd::getgrouplist(&CString::new(name).unwrap_or_default(), account.gid)
            .map_err(|error| format!("cannot look up the groups of {name}: {error}"))?;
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

    /// The first lookup in a process loads the directory service's libraries, which takes longer than the lookup.
    pub fn load_lookup_libraries() {
        _ = User::from_name("root");
        _ = unistd::getgrouplist(c"root", Gid::from_raw(0));
    }

    /// Finds the user, and makes this process theirs.
    pub fn find_and_switch_to(name: &str, accounts: &Accounts) -> Result<Account, String> {
        let account = Account::find(name, accounts)?;
        account.switch_to()?;
        Ok(account)
    }

    /// Makes this process the user's for good. A process that is not root stays as it is.
    pub fn switch_to(&self) -> Result<(), String> {
        if !Uid::effective().is_root() {
            return Ok(());
        }
        unistd::setgroups(&self.groups)
            .and_then(|()| unistd::setgid(self.gid))
            .and_then(|()| unistd::setuid(self.uid))
            .map_err(|error| format!("cannot become {}: {error}", self.name))
    }

    /// A job's working folder, which is the home unless `chdir` names another.
    pub fn folder(&self, chdir: Option<&str>) -> PathBuf {
        self.path(&self.home, chdir.unwrap_or_default())
    }

    /// Resolves `name` against `base`. It expands `~`, since no shell has if it came by curl or stood in a directive.
    pub fn path(&self, base: &Path, name: &str) -> PathBuf {
        let path = match Path::new(name).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => base.join(name),
        };
        path.components().collect()
    }
}
