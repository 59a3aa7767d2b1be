//! `labq config`: checks a head's configuration as the head would at its start, or prints an example. It changes no
//! file.

use crate::{head, sys::places, terminal};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub const EXAMPLE: &str = include_str!("../../packaging/labq.toml");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a configuration file for errors, without applying it
    Check {
        /// The file to check [default: labq.toml in the head's state folder]
        file: Option<PathBuf>,
        /// The head's state folder
        #[arg(long, value_name = "DIR", conflicts_with = "file")]
        state_dir: Option<PathBuf>,
    },
    /// Print an example configuration with comments
    Example,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Example => terminal::write(EXAMPLE.as_bytes()),
        Command::Check {
            state_dir: Some(dir),
            ..
        } => check(&dir.join("labq.toml"))?,
        Command::Check {
            file,
            state_dir: None,
        } => {
            let folders = [places::default_state_dir(), places::SYSTEM_STATE_DIR.into()];
            let found = || {
                folders
                    .iter()
                    .map(|dir| dir.join("labq.toml"))
                    .find(|file| file.exists())
            };
            let none =
                "this box has no labq.toml; name a file, or begin one with `labq config example`";
            check(&file.or_else(found).context(none)?)?;
        }
    }
    Ok(())
}

fn check(file: &Path) -> Result<()> {
    let config = crate::client::block_on(head::check_config(file))?;
    terminal::print_notices(config.warning.as_slice());
    let unknown = config
        .named_users()
        .into_iter()
        .filter(|user| !places::has_user(user));
    let notice = |user| {
        format!(
            "this box knows no user {user:?}; check the spelling, or ignore this if the user exists on another box"
        )
    };
    terminal::print_notices(&Vec::from_iter(unknown.map(notice)));
    terminal::println(&format!(
        "{} is valid. Run `labq reload` to apply it to a running head.",
        file.display()
    ));
    Ok(())
}
