//! docs/slurm.md against the option tables, and those against Slurm's.

use super::reference::Reference;
use crate::lab::Lab;
use labq::{
    options::{Effect, Launcher, TABLE},
    slurm::COMMANDS,
};
use std::collections::BTreeSet;

const PAGE: &str = include_str!("../../../docs/slurm.md");

/// The words that begin with two dashes.
fn long_options(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    let names = words.filter_map(|word| word.strip_prefix("--"));
    names
        .filter(|name| name.starts_with(char::is_alphabetic))
        .map(str::to_string)
        .collect()
}

/// The options in a row of the table under a command's heading.
fn documented(command: &str, kind: &str) -> BTreeSet<String> {
    let section = PAGE
        .split("\n## ")
        .find(|section| section.starts_with(&format!("{command}\n")));
    let rows = section
        .unwrap_or_else(|| panic!("no section on {command}"))
        .lines();
    rows.filter_map(|row| row.strip_prefix(&format!("| {kind} |")))
        .flat_map(long_options)
        .collect()
}

const WITH_JOB_OPTIONS: [&str; 3] = ["sbatch", "srun", "salloc"];

#[test]
fn the_page_lists_each_job_option_under_its_kind() {
    let tables = [
        TABLE,
        Launcher::Srun.own_options(),
        Launcher::Salloc.own_options(),
    ];
    let kinds = ["Work", "Labels", "Notice", "Refused"];
    for ((command, table), kind) in WITH_JOB_OPTIONS
        .into_iter()
        .zip(tables)
        .flat_map(|one| kinds.map(|kind| (one, kind)))
    {
        let is_of_kind = |effect: &Effect<_>| match effect {
            Effect::Works(_) | Effect::Command(_) => kind == "Work",
            Effect::Label(_) => kind == "Labels",
            Effect::Notice(_) => kind == "Notice",
            Effect::Refused(_) => kind == "Refused",
        };
        let in_table = table
            .iter()
            .filter(|option| is_of_kind(&option.effect))
            .map(|option| option.long.to_string());
        assert_eq!(
            documented(command, kind),
            in_table.collect(),
            "{command}: {kind}"
        );
    }
}

#[test]
fn the_page_lists_each_option_of_the_other_commands_under_its_kind() {
    let lab = Lab::empty();
    for command in COMMANDS
        .iter()
        .map(|command| command.name)
        .filter(|name| !WITH_JOB_OPTIONS.contains(name) && *name != "scrontab")
    {
        let help = lab.labq(&format!("{command} --help")).ok();
        let rows = help
            .split_once("Options:\n")
            .unwrap()
            .1
            .lines()
            .map(|row| row.trim().split_once("  ").unwrap());
        for kind in ["Work", "Changes nothing", "Refused"] {
            let kind_of = |help: &str| {
                ["Changes nothing", "Refused"]
                    .into_iter()
                    .find(|k| help.trim().starts_with(k))
            };
            let of_kind = rows
                .clone()
                .filter(|(_, help)| kind_of(help).unwrap_or("Work") == kind);
            let in_help = of_kind
                .flat_map(|(synopsis, _)| long_options(synopsis))
                .collect();
            assert_eq!(documented(command, kind), in_help, "{command}: {kind}");
        }
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn every_option_in_slurms_help_and_manual_is_known() {
    let slurm = Reference::up("slurm", 16930);
    let lab = Lab::empty();
    let mut unknown = Vec::new();
    // seff is not part of Slurm itself, and scrontab only says what to use in its place.
    for command in COMMANDS
        .iter()
        .map(|command| command.name)
        .filter(|name| !["seff", "scrontab"].contains(name))
    {
        // Only the lines that introduce an option. Some systems install no manual pages.
        let manual = format!(
            "zcat /usr/share/man/man1/{command}.1.gz | grep -A1 '^.TP' | sed 's/\\\\f.//g; s/\\\\//g'"
        );
        let lines = slurm.shell(&format!(
            "{{ {command} --help; {manual}; }} | grep -oE '^ *(-. ?(,|or) )?--[-_a-zA-Z]+'"
        ));
        // An option that takes a value takes the first --help.
        let is_unknown = |name: &String| {
            lab.labq(&format!("{command} --{name} --help --help"))
                .stderr
                .contains("unrecognized option")
        };
        unknown.extend(
            long_options(&lines.ok())
                .into_iter()
                .filter(is_unknown)
                .map(|name| (command, name)),
        );
    }
    assert_eq!(unknown, []);
}
