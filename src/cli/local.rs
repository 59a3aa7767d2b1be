//! The commands that work on this box's files, and so run without a head to talk to. Most of their code is in `admin/`.

use super::{
    errors::{exit_code_of, report_error},
    login,
};
use crate::{
    admin::{backup, config, install, manual, slurm_links},
    slurm, terminal,
};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create sbatch, squeue and Slurm's other commands as links in a folder; `labq sbatch ...` works without them
    SlurmLinks { folder: PathBuf },
    /// Back up the head's database, keys and configuration to one file; the head can keep running
    Backup(backup::Flags),
    /// Restore a backup into the state folder of a new head
    Restore(backup::Flags),
    /// Install a head, a worker or both as systemd services; with no flags, upgrade them to this version
    Install(install::Flags),
    /// Remove what `labq install` set up, and keep the data
    Uninstall,
    /// Check the head's configuration, or print an example
    #[command(subcommand)]
    Config(config::Command),
    /// Log in to a remote lab, so that labq commands on this computer use it
    Login(login::Flags),
    /// Delete the address and token that `labq login` saved
    Logout,
    /// Print the tab-completion script for a shell, such as bash
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    ManPages { folder: PathBuf },
}

impl Command {
    /// `definition` builds labq's whole command line, for the completions and the manual.
    pub fn run(self, definition: fn() -> clap::Command) -> ExitCode {
        match self {
            Command::SlurmLinks { folder } => make_links(&folder),
            Command::Backup(flags) => exit_code_of(backup::take(flags)),
            Command::Restore(flags) => exit_code_of(backup::restore(flags)),
            Command::Install(flags) => {
                exit_code_of(install::install(flags, &slurm::command_names()))
            }
            Command::Uninstall => exit_code_of(install::uninstall(&slurm::command_names())),
            Command::Config(command) => exit_code_of(config::run(command)),
            Command::Login(flags) => exit_code_of(login::log_in(flags)),
            Command::Logout => exit_code_of(login::log_out()),
            Command::Completions { shell } => {
                manual::print_completions(definition(), shell);
                ExitCode::SUCCESS
            }
            Command::ManPages { folder } => {
                exit_code_of(manual::write_pages(definition(), &folder))
            }
        }
    }
}

fn make_links(folder: &Path) -> ExitCode {
    match slurm_links::make(folder, &slurm::command_names()) {
        Ok(links) => {
            for link in links.iter() {
                terminal::println(&link.display().to_string());
            }
            ExitCode::SUCCESS
        }
        Err(refusal) => report_error(&refusal.into()).into(),
    }
}
