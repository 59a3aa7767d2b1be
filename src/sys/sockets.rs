//! Finds where given processes listen for TCP connections. This reads `/proc` by hand, because sysinfo has no sockets.

use nix::unistd::Pid;
use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

const LISTENING: &str = "0A";

/// An address at which one of the processes takes connections to the port.
pub fn listening_at(port: u16, processes: &[Pid]) -> Option<SocketAddr> {
    let tables = ["tcp", "tcp6"]
        .map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let lines = tables.iter().flat_map(|table| table.lines());
    let listeners: Vec<_> = lines
        .filter_map(listener)
        .filter(|(address, _)| address.port() == port)
        .collect();
    let descriptors = processes
        .iter()
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
    let mut open = descriptors
        .flatten()
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let &(address, _) =
        open.find_map(|file| listeners.iter().find(|(_, socket)| *socket == file))?;
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    Some(SocketAddr::new(ip, port))
}

/// For a line of a table that is a listening socket: its address, and what a descriptor of it links to.
fn listener(line: &str) -> Option<(SocketAddr, PathBuf)> {
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (ip, port) = local.split_once(':')?;
    // The kernel prints each four bytes as one number of the machine's own order.
    let word = |at: usize| {
        u32::from_str_radix(ip.get(at..at + 8)?, 16)
            .ok()
            .map(u32::to_ne_bytes)
    };
    let bytes = (0..ip.len())
        .step_by(8)
        .map(word)
        .collect::<Option<Vec<_>>>()?
        .concat();
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(four) => IpAddr::from(four),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    let address = SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?);
    Some((address, format!("socket:[{inode}]").into()))
}
