//! Where a daemon's socket and state are by default, and the user, host name and address that this process goes by.

use nix::{
    ifaddrs::getifaddrs,
    net::if_::InterfaceFlags,
    unistd::{Uid, User},
};
use std::{env, net::Ipv4Addr, path::PathBuf};

pub const SOCKET_NAME: &str = "labq.sock";
pub const SYSTEM_SOCKET: &str = "/run/labq/labq.sock";
pub const SYSTEM_STATE_DIR: &str = "/var/lib/labq";

pub fn default_state_dir() -> PathBuf {
    if Uid::effective().is_root() {
        return SYSTEM_STATE_DIR.into();
    }
    in_home("XDG_STATE_HOME", ".local/state")
}

pub fn config_dir() -> PathBuf {
    in_home("XDG_CONFIG_HOME", ".config")
}

fn in_home(variable: &str, usual: &str) -> PathBuf {
    let from_home = || env::home_dir().unwrap_or_default().join(usual);
    env::var_os(variable)
        .filter(|dir| !dir.is_empty())
        .map_or_else(from_home, PathBuf::from)
        .join("labq")
}

pub fn default_socket() -> PathBuf {
    if Uid::effective().is_root() {
        SYSTEM_SOCKET.into()
    } else {
        default_state_dir().join(SOCKET_NAME)
    }
}

/// An account that has no name, as in many containers, goes by its number.
pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid)
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn has_user(name: &str) -> bool {
    nix::unistd::User::from_name(name).is_ok_and(|user| user.is_some())
}

pub fn own_user() -> String {
    user_name(Uid::effective())
}

pub fn hostname() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The address of the interface with the default route, or else of any that is up. A host's name often resolves to
/// loopback, so it is no help.
pub fn own_address() -> Ipv4Addr {
    let default = default_route_interface();
    let mut candidates = Vec::new();
    for interface in getifaddrs().into_iter().flatten() {
        if let Some(address) = interface
            .address
            .as_ref()
            .and_then(|any| any.as_sockaddr_in())
            && interface.flags.contains(InterfaceFlags::IFF_RUNNING)
        {
            let is_default = default.as_ref() == Some(&interface.interface_name);
            candidates.push((is_default, address.ip()));
        }
    }
    let best = candidates
        .into_iter()
        .min_by_key(|(is_default, address)| (!is_default, address.is_loopback()));
    best.map_or(Ipv4Addr::LOCALHOST, |(_, address)| address)
}

/// This reads `/proc` by hand, because sysinfo does not give routes.
fn default_route_interface() -> Option<String> {
    let routes = std::fs::read_to_string("/proc/net/route").ok()?;
    routes.lines().find_map(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [interface, "00000000", ..] => Some(interface.to_string()),
            _ => None,
        },
    )
}

/// A file of `/sys`. `LABQ_SYSFS` names a folder that stands in for it, as for a lab with mock GPUs.
pub fn sysfs(path: &str) -> PathBuf {
    env::var_os("LABQ_SYSFS")
        .map_or("/sys".into(), PathBuf::from)
        .join(path)
}
