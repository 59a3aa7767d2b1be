//! Scratch space, shared areas and snapshots, mostly on workers that each see the disks in their own way.

mod areas;
mod copies;
mod folders;
mod scratch;
mod snapshots;

use crate::lab::Lab;
use std::process::Command;

const QUICK_KILL: &str = "[defaults]\nkill_grace = '1s'\n";

fn quick(mut command: Command) -> Command {
    command.env("LABQ_PROBE_INTERVAL_MS", "100");
    command
}

/// A worker that looks at its box ten times a second.
fn add_worker(lab: &Lab, name: &str, flags: &str) {
    lab.add_daemon(
        name,
        quick(lab.worker_command(name, &format!("--allow-root --cpus 2 --mem 2G {flags}"))),
    );
}

/// The same in a mount namespace of its own, which the shell line `mounts` furnishes from the lab's work folder.
fn add_isolated_worker(lab: &Lab, name: &str, mounts: &str, flags: &str) {
    let worker = lab.worker_command(name, &format!("--allow-root --cpus 2 --mem 2G {flags}"));
    let script = format!("echo $$ > ../{name}.pid; {mounts}; exec \"$@\"");
    let mut command = lab.command("unshare");
    command
        .args(["--mount", "bash", "-ec", &script, "-", "labq"])
        .args(worker.get_args());
    lab.add_daemon(name, quick(command));
}

/// A shell line that runs `line` in that worker's namespace.
fn on_node(lab: &Lab, name: &str, line: &str) -> String {
    let pid = lab.read(&format!("../{name}.pid"));
    let work = lab.path("");
    let line = format!("cd {}; {line}", work.display());
    format!(
        "nsenter --mount --target {} bash -ec {}",
        pid.trim(),
        shlex::try_quote(&line).unwrap()
    )
}
