//! `labq notify`: shows the state of mail and webhooks, tests them, and retries or discards undelivered messages.

use crate::{
    api::{ChannelView, Channels, MessageCount, Trial, TrialQuery, Undelivered},
    client::{Client, CommandResult, Format},
    model::units,
    terminal::{self, print_notices},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the status of mail and each webhook, with undelivered messages and their errors
    Status(Format),
    /// Send a test message now, and say whether it was delivered
    Test {
        /// `mail`, or a webhook's name [default: all]
        channel: Option<String>,
        /// The address to send the test mail to [default: mail.admins, or else you]
        #[arg(long, value_name = "ADDRESS")]
        to: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Resend undelivered messages now, including those that were refused
    Retry {
        /// `mail`, or a webhook's name [default: all]
        channel: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Delete the undelivered messages for mail or a webhook
    Discard {
        /// `mail`, or a webhook's name
        channel: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(client: &Client, command: Command) -> CommandResult {
    let print_count = |verb: &str, count: &MessageCount| {
        terminal::println(&format!(
            "{verb} {}",
            units::counted(count.messages as u64, "message")
        ));
    };
    match command {
        Command::Status(format) => format.print(&client.channels().await?, print_status),
        Command::Test {
            channel,
            to,
            format,
        } => {
            let trials = client.test_channels(&TrialQuery { channel, to }).await?;
            format.print(&trials, |trials| {
                terminal::print_table(["CHANNEL", "TO", "RESULT"], trials.iter().map(trial_row))
            })?;
            Ok(trials.iter().any(|trial| trial.error.is_some()).into())
        }
        Command::Retry { channel, format } => format
            .print(&client.retry_messages(channel).await?, |count| {
                print_count("Retrying", count)
            }),
        Command::Discard { channel, format } => format
            .print(&client.discard_messages(channel).await?, |count| {
                print_count("Discarded", count)
            }),
    }
}

fn print_status(Channels { channels, notices }: &Channels) {
    print_notices(notices);
    if channels.is_empty() {
        return terminal::println(
            "Nothing is set up. Add [mail] or [webhooks.NAME] to the head's configuration.",
        );
    }
    terminal::print_table(
        ["CHANNEL", "DELIVERED", "WAITING", "REFUSED", "VIA"],
        channels.iter().map(channel_row),
    );
    let stuck = channels
        .iter()
        .flat_map(|channel| channel.oldest.iter().map(|one| message_row(channel, one)));
    let stuck: Vec<_> = stuck.collect();
    if !stuck.is_empty() {
        terminal::println("");
        terminal::print_table(["QUEUED", "TO", "MESSAGE", "TRIES", "ERROR"], stuck);
    }
}

fn channel_row(channel: &ChannelView) -> [String; 5] {
    let via = channel
        .via
        .clone()
        .unwrap_or_else(|| "no longer configured".to_string());
    [
        channel.name.clone(),
        channel.delivered.to_string(),
        channel.waiting.to_string(),
        channel.refused.to_string(),
        via,
    ]
}

fn message_row(channel: &ChannelView, message: &Undelivered) -> [String; 5] {
    let error = message.error.as_deref().unwrap_or("-");
    [
        terminal::local_time(message.queued_at),
        message
            .recipient
            .clone()
            .unwrap_or_else(|| channel.name.clone()),
        terminal::truncate(&message.summary, 40),
        message.tries.to_string(),
        if message.refused {
            format!("refused: {error}")
        } else {
            error.to_string()
        },
    ]
}

fn trial_row(trial: &Trial) -> [String; 3] {
    let result = trial
        .error
        .as_ref()
        .map_or("accepted".to_string(), |error| format!("failed: {error}"));
    [
        trial.channel.clone(),
        trial.recipient.clone().unwrap_or_else(|| "-".to_string()),
        result,
    ]
}
