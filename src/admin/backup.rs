//! `labq backup` and `labq restore`. They work on the head's files, so its keys never cross the network.

use crate::{head::backup, model::units, sys::places, terminal};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Flags {
    /// The backup file, such as labq-backup.tar
    file: PathBuf,
    /// The head's state folder
    #[arg(long, value_name = "DIR", default_value_os_t = places::default_state_dir())]
    state_dir: PathBuf,
}

pub fn take(Flags { file, state_dir }: Flags) -> Result<()> {
    backup::take(&state_dir, &file)?;
    terminal::println(&format!(
        "Wrote {}. It has the lab's keys and everyone's scripts, so keep it private.",
        file.display()
    ));
    Ok(())
}

pub fn restore(Flags { file, state_dir }: Flags) -> Result<()> {
    let restored = backup::restore(&file, &state_dir)?;
    terminal::println(&format!(
        "Restored. Start the head at the old one's address; new jobs are numbered from {}.\n\
         Held, because they may have run since the backup: {}. `labq release` lets one start.",
        restored.next_id,
        units::counted(restored.held as u64, "waiting job")
    ));
    Ok(())
}
