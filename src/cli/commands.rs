//! Declares labq's commands for clap, and runs the one that the command line names. The comments on the variants are
//! their help.

use super::{
    control,
    errors::{exit_code_of, report_error},
    forward, gpus, help, interactive, local, logs, nodes, notify, pull, queue, reload, report,
    reservations, resubmit, rules, share, show, ssh, storage, submit, tokens, wait, why,
};
use crate::{
    admin::{cluster, doctor, simulate},
    client::{Client, CommandResult, Format, JobAction},
    daemon,
};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

/// A batch scheduler for a research group with a few GPU boxes.
///
/// Start a one-box lab with `labq --head --worker`. Commands find that lab automatically. To use another lab, set LABQ_URL and LABQ_TOKEN.
///
/// `labq COMMAND --help` explains a command and its options.
#[derive(Parser)]
#[command(
    name = "labq",
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true
)]
struct Arguments {
    #[command(flatten)]
    daemon: daemon::Flags,
    #[command(subcommand)]
    command: Option<AnyCommand>,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a script, or a command after `--`
    #[command(disable_help_flag = true)]
    Submit,
    /// Submit a job again, with some options changed
    #[command(disable_help_flag = true)]
    Resubmit,
    /// Wait until jobs have ended, and exit with their status
    Wait(wait::Flags),
    /// Run a command interactively in a new job, such as `labq run --gpus 1 bash`
    #[command(disable_help_flag = true)]
    Run,
    /// Open a shell inside a running job of yours
    Shell(interactive::ShellFlags),
    /// Reconnect to a job's terminal (after --keep or a lost connection), or watch a step's output
    Attach(interactive::AttachFlags),
    /// Start JupyterLab in a new job, and print a link to it
    #[command(disable_help_flag = true)]
    Notebook,
    /// Print a link to a web server in a job of yours, such as TensorBoard
    Forward(forward::Flags),
    /// Print ssh settings that let your laptop and VS Code connect to your jobs
    SshConfig(ssh::ConfigFlags),
    /// Print a shell function that lets your laptop submit and watch jobs using curl
    ShellFunction(tokens::FunctionFlags),
    /// Connect ssh to a job; used as the ProxyCommand in `labq ssh-config`
    SshProxy(ssh::ProxyFlags),
    /// List waiting and running jobs
    Queue(queue::Flags),
    /// Show a job's details, resource use and history
    Show(show::Flags),
    /// Print a job's output
    Logs(logs::Flags),
    /// Download the files written by a job that was submitted with --snapshot
    Pull(pull::Flags),
    /// Cancel jobs or tasks
    Cancel(control::CancelFlags),
    /// Keep jobs from starting until they are released
    Hold(control::Targets),
    /// Let held jobs start
    Release(control::Targets),
    /// Run jobs or tasks again
    Requeue(control::RequeueFlags),
    /// Send a signal to running jobs
    Signal(control::SignalFlags),
    /// Change the options of a job that has not ended
    Update(control::UpdateFlags),
    /// Explain why a job is waiting, and what to change so that it starts now
    Why(why::Flags),
    /// Show fair share: each user's recent use, limits and budget
    Share(Format),
    /// Report the resources that were allocated and used in a period
    Report(report::Flags),
    /// Move a job to the front of the queue, or all of a user's jobs for a set time
    Boost(rules::BoostFlags),
    /// Temporarily change how many GPUs, CPUs or jobs a user may have at once
    Limit(rules::LimitFlags),
    /// Reserve nodes or GPUs for a user, or for maintenance
    #[command(subcommand)]
    Reservation(reservations::Command),
    /// Reload the head's configuration file
    Reload(Format),
    /// Simulate how past jobs would have run with other hardware or settings
    Simulate(simulate::Flags),
    /// Show disk use in the shared storage areas and on the scratch disks
    Storage(storage::Flags),
    /// List the nodes
    Nodes(Format),
    /// List the GPUs and who is using them
    Gpus(Format),
    /// Check which job limits this box can enforce, and say how to fix problems
    Doctor(doctor::Flags),
    /// Add or remove a node, or take a node or GPU out of service and back
    #[command(subcommand)]
    Node(nodes::Command),
    /// Log in to another cluster that jobs are forwarded to, or check the connection
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Test mail and webhooks, and manage undelivered messages
    #[command(subcommand)]
    Notify(notify::Command),
    /// Create, list and revoke access tokens
    #[command(subcommand)]
    Token(tokens::Command),
    /// Print a link that logs you in to the queue page
    #[command(alias = "page")]
    Web(Format),
}

#[derive(Subcommand)]
enum AnyCommand {
    #[command(flatten)]
    Api(Command),
    #[command(flatten)]
    Local(local::Command),
}

/// `words` lacks the program's name.
pub fn run(words: &[String]) -> ExitCode {
    // Job options have getopt's grammar and a table of their own.
    let for_clap = if words
        .first()
        .is_some_and(|word| ["submit", "resubmit", "run", "notebook"].contains(&word.as_str()))
    {
        &words[..1]
    } else {
        words
    };
    let matches = help::with_sections(Arguments::command()).get_matches_from(
        ["labq"]
            .into_iter()
            .chain(for_clap.iter().map(String::as_str)),
    );
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let command = match arguments.command {
        None => return exit_code_of(daemon::run(arguments.daemon)),
        Some(AnyCommand::Local(local)) => return local.run(Arguments::command),
        Some(AnyCommand::Api(command)) => command,
    };
    let outcome = crate::client::block_on(async {
        dispatch(&Client::from_environment()?, command, &words[1..]).await
    });
    outcome.unwrap_or_else(|error| report_error(&error)).into()
}

async fn dispatch(client: &Client, command: Command, words: &[String]) -> CommandResult {
    match command {
        Command::Submit => submit::run(client, words).await,
        Command::Resubmit => resubmit::run(client, words).await,
        Command::Wait(flags) => wait::run(client, flags).await,
        Command::ShellFunction(flags) => tokens::shell_function(client, flags).await,
        Command::Run => interactive::run(words).await,
        Command::Shell(flags) => interactive::shell(flags).await,
        Command::Attach(flags) => interactive::attach(flags).await,
        Command::Notebook => forward::notebook(words).await,
        Command::Forward(flags) => forward::forward(flags).await,
        Command::SshConfig(flags) => ssh::print_config(client, flags).await,
        Command::SshProxy(flags) => ssh::proxy(flags).await,
        Command::Queue(flags) => queue::run(client, flags).await,
        Command::Show(flags) => show::run(client, flags).await,
        Command::Logs(flags) => logs::run(client, flags).await,
        Command::Pull(flags) => pull::run(client, flags).await,
        Command::Storage(flags) => storage::run(client, flags).await,
        Command::Cancel(flags) => flags.run(client).await,
        Command::Hold(targets) => targets.hold(client).await,
        Command::Release(targets) => {
            targets
                .act(client, JobAction::Release, Default::default())
                .await
        }
        Command::Requeue(flags) => flags.run(client).await,
        Command::Signal(flags) => flags.run(client).await,
        Command::Update(flags) => flags.run(client).await,
        Command::Why(flags) => why::run(client, flags).await,
        Command::Share(format) => share::run(client, format).await,
        Command::Report(flags) => report::run(client, flags).await,
        Command::Boost(flags) => rules::boost(client, flags).await,
        Command::Limit(flags) => rules::limit(client, flags).await,
        Command::Reservation(command) => reservations::run(client, command).await,
        Command::Reload(format) => reload::run(client, format).await,
        Command::Simulate(flags) => simulate::run(client, flags).await,
        Command::Nodes(format) => nodes::list(client, format).await,
        Command::Gpus(format) => gpus::list(client, format).await,
        Command::Doctor(flags) => doctor::run(client, flags).await,
        Command::Node(command) => nodes::change(client, command).await,
        Command::Cluster(command) => cluster::run(client, command).await,
        Command::Notify(command) => notify::run(client, command).await,
        Command::Token(command) => tokens::run(client, command).await,
        Command::Web(format) => tokens::web(client, format).await,
    }
}
