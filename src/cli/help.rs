//! Lists the commands in `labq --help` under headings, which clap cannot do by itself.

use crate::terminal;
use clap::Command;

/// A test checks that every command is here.
const SECTIONS: [(&str, &str); 8] = [
    ("Run jobs", "submit resubmit run notebook"),
    ("Watch jobs", "queue show logs why wait pull"),
    ("Change jobs", "cancel hold release requeue signal update"),
    (
        "Connect to a running job",
        "shell attach forward ssh-config ssh-proxy",
    ),
    ("See the lab", "web nodes gpus share storage report"),
    (
        "Set up your account or laptop",
        "login logout token shell-function cluster slurm-links completions man-pages",
    ),
    (
        "Set priorities and limits",
        "boost limit reservation simulate",
    ),
    (
        "Install and maintain the lab",
        "install uninstall doctor node config reload notify backup restore",
    ),
];

pub fn with_sections(labq: Command) -> Command {
    let row = |name| {
        let about = labq.find_subcommand(name)?.get_about()?;
        // The same width in every section.
        Some((format!("{name:14}"), about.to_string()))
    };
    let sections = SECTIONS.map(|(heading, names)| {
        terminal::list(&format!("{heading}:"), names.split(' ').filter_map(row))
    });
    labq.after_help(sections.join("\n\n"))
        .help_template("{about-with-newline}\n{usage-heading} {usage}{after-help}\n\n{all-args}")
        .override_usage("labq COMMAND [OPTIONS]\n       labq [--head] [--worker] [OPTIONS]")
        .mut_subcommands(|command| command.hide(true))
}
