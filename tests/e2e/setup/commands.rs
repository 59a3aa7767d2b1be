//! The commands around a lab: `config`, `login`, the manual's, and `--help`.

use crate::lab::{Lab, Ran, assert_has, own_user};

#[test]
fn the_example_configuration_is_valid_with_every_line_in_use() {
    let lab = Lab::empty();
    lab.shell("labq config example >labq.toml && labq config check labq.toml")
        .ok();

    let made = rcgen::generate_simple_self_signed(["lab.example.org".to_string()]).unwrap();
    lab.write("fullchain.pem", made.cert.pem());
    lab.shell(r"sed -i 's/^#\([^ ]\)/\1/; s|/etc/labq/||' labq.toml")
        .ok();
    lab.labq("config check labq.toml")
        .fails(1, "cannot read a PEM key from key.pem");
    lab.write("key.pem", made.signing_key.serialize_pem());
    assert_has(
        lab.labq("config check labq.toml").ok(),
        "labq.toml is valid",
    );
}

#[test]
fn config_check_names_what_would_keep_a_head_from_starting() {
    let lab = Lab::empty();
    for (text, saying) in [
        ("\nadmin = 'ada'", "line 2"),
        ("[defaults]\nkill_grace = 30", "needs quotes and a unit"),
        ("listen = 'gpu1'", "write it like"),
        ("listen = 'http://0.0.0.0:7070'", "unencrypted"),
    ] {
        lab.write("bad.toml", text);
        lab.labq("config check bad.toml").fails(1, saying);
    }
    lab.shell("mkdir state; cp bad.toml state/labq.toml").ok();
    lab.labq("config check --state-dir state")
        .fails(1, "unencrypted");
    lab.labq("config check absent.toml")
        .fails(1, "cannot read absent.toml");
}

#[test]
fn a_laptop_logs_in_once_and_then_submits() {
    let lab = Lab::new();
    let laptop = |line: &str| lab.shell(&format!("unset LABQ_URL; {line}"));
    let token = lab.labq("token create").ok();
    let url = lab.https();
    let file = lab.path(".config/labq/login.json");
    let log_in = |token: &str| {
        Ran::with_input(
            &mut lab.labq_command(&format!("login {url}")),
            token.as_bytes(),
        )
    };
    log_in("").fails(1, "no token was given");
    log_in(&token.replacen("labq_", "labq_x", 1)).fails(1, "the token is unknown");
    log_in(&token[..20]).fails(1, "cut short");
    log_in(&token[..token.len() - 9]).fails(1, "cut short");
    log_in(&lab.labq("token create --worker").ok()).fails(1, "for a worker");
    for (mixed_up, saying) in [
        (url.replace("https", "http"), "try https://"),
        (lab.http().replace("http", "https"), "try http://"),
    ] {
        Ran::with_input(
            &mut lab.labq_command(&format!("login {mixed_up}")),
            token.as_bytes(),
        )
        .fails(1, saying);
    }
    assert!(!file.exists());

    assert_has(
        log_in(&token).ok(),
        &format!("Logged in to {url} as {}.", own_user()),
    );
    assert_eq!(laptop("stat -c %a .config/labq/login.json").ok(), "600\n");
    assert_eq!(
        laptop("labq submit -Q --wait -- echo hello && labq logs 1").ok(),
        "hello\n"
    );
    assert_eq!(laptop("labq sacct -nXPo state").ok(), "COMPLETED\n");
    // The saved token goes to no other address.
    laptop(&format!("LABQ_URL={} labq queue", lab.http())).fails(4, "needs a token");

    std::fs::write(&file, "{").unwrap();
    laptop("labq queue").fails(2, "run `labq login` again");
    assert_has(laptop("labq logout").ok(), "Logged out");
    assert!(!file.exists());
}

#[test]
fn manual_pages_and_completions_know_the_job_options() {
    let lab = Lab::empty();
    lab.labq("man-pages man").ok();
    assert_has(lab.read("man/labq-submit.1"), r"\-\-cpus\-per\-task");
    assert_has(lab.read("man/labq-install.1"), r"\-\-prolog");
    let complete = "source <(labq completions bash); COMP_WORDS=(labq run --gpu-m) COMP_CWORD=2
        _labq labq --gpu-m run; echo \"${COMPREPLY[@]}\"";
    assert_eq!(lab.shell(complete).ok(), "--gpu-mem\n");
}

/// The headings under which a help text lists a command or an option.
fn headings(help: &str, name: &str) -> Vec<String> {
    let names_it = |line: &str| {
        let synopsis = line
            .strip_prefix("  ")
            .and_then(|row| row.split("  ").next());
        synopsis.is_some_and(|synopsis| synopsis.split(' ').any(|word| word == name))
    };
    let sections = help.split("\n\n").filter_map(|text| text.split_once(":\n"));
    sections
        .filter(|(_, rows)| rows.lines().any(names_it))
        .map(|(heading, _)| heading.to_string())
        .collect()
}

#[test]
fn help_lists_each_command_under_one_heading() {
    let lab = Lab::empty();
    let help = lab.labq("--help").ok();
    let complete = "source <(labq completions bash); COMP_WORDS=(labq '') COMP_CWORD=1
        _labq labq '' labq; echo \"${COMPREPLY[@]}\"";
    let words = lab.shell(complete).ok();
    assert_has(&words, " queue ");
    for command in words.split_whitespace() {
        if !command.starts_with('-') && command != "help" {
            assert_eq!(headings(&help, command).len(), 1, "{command}");
        }
    }
    assert_eq!(headings(&help, "why"), ["Watch jobs"]);
    assert_has(lab.labq("help queue").ok(), "Usage: labq queue");
    lab.labq("qeue").fails(2, "'queue'");
}

#[test]
fn help_lists_job_options_under_headings() {
    let lab = Lab::empty();
    for (command, option, heading) in [
        ("submit", "--tmp", "Resources"),
        ("sbatch", "--grid", "Arrays and sweeps"),
        ("resubmit", "--failed", "Options"),
        ("srun", "--pty", "Options"),
        // The option that begins this section, --wrap, is only for scripts.
        ("srun", "--chdir", "Script, files and environment"),
    ] {
        let help = lab.labq(&format!("{command} --help")).ok();
        assert_eq!(headings(&help, option), [heading], "{command} {option}");
    }
}
