//! Who runs a process and which program it is, as sysinfo tells it.

use nix::unistd::{Uid, User};
use std::{collections::BTreeMap, ffi::OsString};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// This bounds a loop, which ids that are reused during the walk could make.
const MAX_ANCESTORS: usize = 256;

/// `None` if the process is gone.
fn read(system: &mut System, pid: Pid, facts: ProcessRefreshKind) -> Option<&Process> {
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, facts);
    system.process(pid)
}

fn only_parent() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

/// The parent comes first.
pub fn ancestors(pid: u32) -> Vec<u32> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let mut ancestors = Vec::new();
    let mut child = Pid::from_u32(pid);
    while ancestors.len() < MAX_ANCESTORS
        && let Some(parent) = read(&mut system, child, only_parent()).and_then(Process::parent)
    {
        ancestors.push(parent.as_u32());
        child = parent;
    }
    ancestors
}

pub fn command_line(pid: u32) -> Option<Vec<OsString>> {
    let mut system = System::new().ok()?;
    let facts = only_parent().with_cmd(UpdateKind::Always);
    Some(read(&mut system, Pid::from_u32(pid), facts)?.cmd().to_vec())
}

fn texts(words: &[OsString]) -> Vec<String> {
    let texts = words.iter().map(|word| word.to_string_lossy().into_owned());
    texts.collect()
}

/// As `NAME=value`. Empty if this process may not read it.
pub fn environment(pid: u32) -> Vec<String> {
    let facts = only_parent().with_environ(UpdateKind::Always);
    let find = || {
        Some(texts(
            read(&mut System::new().ok()?, Pid::from_u32(pid), facts)?.environ(),
        ))
    };
    find().unwrap_or_default()
}

/// Each process of a program, with its arguments.
pub fn command_lines_of(program: &str) -> Vec<(u32, Vec<String>)> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let facts = only_parent().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
    let processes = system.processes_by_exact_name(program.as_ref());
    processes
        .map(|process| (process.pid().as_u32(), texts(process.cmd())))
        .collect()
}

/// The program's name alone, since any argument may be a secret.
pub fn program(pid: u32) -> Option<String> {
    let words = command_line(pid)?;
    // A program that retitles itself joins its arguments with spaces.
    let first = words.first()?.to_string_lossy();
    let path = first.split_whitespace().next()?;
    Some(format!("{:.40}", path.rsplit('/').next()?))
}

/// Whether a program of this name runs. `None` where this process cannot see all others, as in a container.
pub fn runs_on_host(program: &str) -> Option<bool> {
    /// The kernel cuts a process's name off after so many bytes.
    const NAME_BYTES: usize = 15;
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_parent());
    let runs = |name: &str| {
        let name = name.get(..NAME_BYTES).unwrap_or(name);
        system
            .processes()
            .values()
            .any(|process| process.name() == name)
    };
    runs("kthreadd").then(|| runs(program))
}

/// Remembers users' names, since each may cost a trip to a directory server.
#[derive(Default)]
pub struct Owners(BTreeMap<u32, String>);

impl Owners {
    pub fn of(&mut self, pid: u32) -> Option<String> {
        let mut system = System::new().ok()?;
        let facts = only_parent().with_user(UpdateKind::Always);
        let uid = **read(&mut system, Pid::from_u32(pid), facts)?.user_id()?;
        let look_up = || match User::from_uid(Uid::from_raw(uid)) {
            Ok(Some(user)) => user.name,
            _ => format!("uid {uid}"),
        };
        Some(self.0.entry(uid).or_insert_with(look_up).clone())
    }
}
