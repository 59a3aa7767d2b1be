//! The commands that work on this box's files, and so run without a lab to talk to.

use super::{Arguments, conclude, login, report};
use crate::{
    admin::{backup, config, install, manual, slurm_links},
    slurm, terminal,
};
use clap::CommandFactory;
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make links named sbatch, squeue... in a folder; `labq sbatch ...` works without them
    SlurmLinks { folder: PathBuf },
    /// Copy the head's database, keys and configuration into one file, while it runs
    Backup(backup::Flags),
    /// Make a new head's state folder from a backup
    Restore(backup::Flags),
    /// Set this box up as a head, a worker or both, under systemd; with no flags, upgrade it to this executable
    Install(install::Flags),
    /// Remove what `labq install` set up, and keep the data
    Uninstall,
    /// Check the head's configuration, or print an example
    #[command(subcommand)]
    Config(config::Command),
    /// Have commands on this computer go to a lab elsewhere
    Login(login::Flags),
    /// Forget what `labq login` saved
    Logout,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    ManPages { folder: PathBuf },
}

impl Command {
    pub fn run(self) -> ExitCode {
        match self {
            Command::SlurmLinks { folder } => make_links(&folder),
            Command::Backup(flags) => conclude(backup::take(flags)),
            Command::Restore(flags) => conclude(backup::restore(flags)),
            Command::Install(flags) => conclude(install::install(flags, &slurm::command_names())),
            Command::Uninstall => conclude(install::uninstall(&slurm::command_names())),
            Command::Config(command) => conclude(config::run(command)),
            Command::Login(flags) => conclude(login::log_in(flags)),
            Command::Logout => conclude(login::log_out()),
            Command::Completions { shell } => {
                manual::print_completions(Arguments::command(), shell);
                ExitCode::SUCCESS
            }
            Command::ManPages { folder } => {
                conclude(manual::write_pages(Arguments::command(), &folder))
            }
        }
    }
}

fn make_links(folder: &Path) -> ExitCode {
    match slurm_links::make(folder, &slurm::command_names()) {
        Ok(links) => {
            for link in links.iter() {
                terminal::say(&link.display().to_string());
            }
            ExitCode::SUCCESS
        }
        Err(refusal) => report(&refusal.into()).into(),
    }
}
