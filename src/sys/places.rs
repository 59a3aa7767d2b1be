//! Where a daemon's socket and state are when nobody says, and who this process is.

use nix::{
    ifaddrs::{InterfaceAddress, getifaddrs},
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

pub fn own_user() -> String {
    user_name(Uid::effective())
}

pub fn hostname() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// That of the interface with the default route, or else of any that is up. A host's name often resolves to loopback.
pub fn own_address() -> Ipv4Addr {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default =
        routes.lines().find_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [interface, "00000000", ..] => Some(interface),
                _ => None,
            },
        );
    let candidate = |interface: InterfaceAddress| {
        let address = interface.address?.as_sockaddr_in()?.ip();
        let is_other = Some(interface.interface_name.as_str()) != default;
        interface
            .flags
            .contains(InterfaceFlags::IFF_RUNNING)
            .then_some(((is_other, address.is_loopback()), address))
    };
    let best = getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(candidate)
        .min_by_key(|(rank, _)| *rank);
    best.map_or(Ipv4Addr::LOCALHOST, |(_, address)| address)
}
