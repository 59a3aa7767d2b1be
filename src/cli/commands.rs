//! Declares labq's commands for clap, and runs the one that the command line names. The comments on the variants are
//! their help.

use super::{
    control,
    errors::{exit_code_of, report_error},
    forward, gpus, interactive, local, logs, nodes, notify, pull, queue, reload, report,
    reservations, resubmit, rules, share, show, ssh, storage, submit, tokens, wait, why,
};
use crate::{
    admin::{cluster, doctor, simulate},
    client::{Client, CommandResult, Format, JobAction},
    daemon,
};
use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;

/// A batch scheduler for a research group with a few GPU boxes.
///
/// Start a one-box lab with `labq --head --worker`. Commands find it by themselves, or go by LABQ_URL and LABQ_TOKEN.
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
    /// Run a command in a new job and stay with it, as in `labq run --gpus 1 bash`
    #[command(disable_help_flag = true)]
    Run,
    /// Open a shell inside a running job of yours
    Shell(interactive::ShellFlags),
    /// Take up a kept shell or a terminal whose connection dropped, or join a step's output
    Attach(interactive::AttachFlags),
    /// Start JupyterLab in a new job, and print a link to it
    #[command(disable_help_flag = true)]
    Notebook,
    /// Print a link to a web server in a job of yours, such as TensorBoard
    Forward(forward::Flags),
    /// Print the settings with which ssh and VS Code on your laptop get into your jobs
    SshConfig(ssh::ConfigFlags),
    /// Print a shell function with which your laptop submits and watches jobs through curl
    ShellFunction(tokens::FunctionFlags),
    /// Join standard input and output to an ssh server in a job, as ssh's ProxyCommand
    SshProxy(ssh::ProxyFlags),
    /// List waiting and running jobs
    Queue(queue::Flags),
    /// Show a job, what it used and what has happened to it
    Show(show::Flags),
    /// Print a job's output
    Logs(logs::Flags),
    /// Fetch what a job with --snapshot wrote
    Pull(pull::Flags),
    /// Cancel jobs or tasks
    Cancel(control::CancelFlags),
    /// Keep jobs from starting
    Hold(control::Targets),
    /// Let held jobs start
    Release(control::Targets),
    /// Run jobs or tasks again
    Requeue(control::RequeueFlags),
    /// Send a signal to running jobs
    Signal(control::SignalFlags),
    /// Change the options of a job that has not ended
    Update(control::UpdateFlags),
    /// Say why a job waits, and what would start now
    Why(why::Flags),
    /// List each user's recent use, limits and budget
    Share(Format),
    /// Add up what was held and used in a period
    Report(report::Flags),
    /// Put a job, or for a time all jobs of a user, before all others
    Boost(rules::BoostFlags),
    /// Change how much a user may have at once, for a time
    Limit(rules::LimitFlags),
    /// Set nodes or cards aside for a user, or for maintenance
    #[command(subcommand)]
    Reservation(reservations::Command),
    /// Have the head read its configuration again
    Reload(Format),
    /// Replay the lab's history or a log, with other hardware or settings
    Simulate(simulate::Flags),
    /// Show who uses how much of the shared areas, and the scratch disks
    Storage(storage::Flags),
    /// List the nodes
    Nodes(Format),
    /// List the GPUs, and who is on each
    Gpus(Format),
    /// Say what this box enforces, what it cannot, and how to mend that
    Doctor(doctor::Flags),
    /// Add a node, take it or a card out of service, or put it back
    #[command(subcommand)]
    Node(nodes::Command),
    /// Log in to another cluster that jobs are forwarded to, or check the way there
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Try out mail and webhooks, and see what is stuck
    #[command(subcommand)]
    Notify(notify::Command),
    /// Make, list and revoke tokens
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
    let arguments = Arguments::parse_from(
        ["labq"]
            .into_iter()
            .chain(for_clap.iter().map(String::as_str)),
    );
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
