//! Shows a warning to a job's owner: on each terminal in the job, whoever has opened it, and in its script's log.

use crate::{
    runner::{job::workspace, spool::Spec},
    sys::{account::Account, files, helper, process_table::ProcessTable},
};
use nix::unistd::Pid;
use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    time::Duration,
};

/// For a log on a mount that hangs.
const TIMEOUT: Duration = Duration::from_secs(3);

/// The calling process must be the job's supervisor, and have one thread.
pub fn show(spec: &Spec, account: &Account, line: &str) {
    let table = ProcessTable::read();
    let processes = table.descendants_of(&[Pid::this()]);
    let terminals: BTreeSet<u32> = processes
        .iter()
        .filter_map(|&pid| table.get(pid)?.terminal)
        .collect();
    _ = helper::call_in_fork(account, Some(TIMEOUT), || {
        for &number in &terminals {
            _ = write_to_terminal(number, line);
        }
        if let Some(batch) = &spec.launch.batch {
            let log = account.path(
                &workspace::script_folder(spec, batch, account),
                &batch.stderr,
            );
            _ = files::append_lines(&log, line);
        }
    });
}

fn write_to_terminal(number: u32, line: &str) -> io::Result<()> {
    let mut terminal = File::options()
        .write(true)
        .custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK)
        .open(format!("/dev/pts/{number}"))?;
    terminal.write_all(format!("\r\n{line}\r\n").as_bytes())
}
