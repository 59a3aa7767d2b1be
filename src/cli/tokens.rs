//! `labq token` and `labq web`.

use super::{Format, Outcome, print_notices};
use crate::{
    api::NewToken,
    client::Client,
    model::{Token, TokenKind},
    terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token: a personal one, or with --worker one that lets a box join
    Create {
        /// For one worker to join with, within an hour
        #[arg(long, conflicts_with = "user")]
        worker: bool,
        /// Whose it is; only admins may name someone else [default: you]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// How long it works, such as 2h or 30d
        #[arg(long, value_name = "DURATION")]
        valid_for: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List tokens and browser sessions
    List(Format),
    /// Make a token or a session stop working
    Revoke {
        /// From `labq token list`
        id: u64,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(client: &Client, command: Command) -> Outcome {
    match command {
        Command::Create {
            worker,
            user,
            valid_for,
            format,
        } => {
            create(
                client,
                NewToken {
                    kind: if worker {
                        TokenKind::Join
                    } else {
                        TokenKind::Personal
                    },
                    user,
                    valid_for,
                },
                format,
            )
            .await
        }
        Command::List(format) => format.print(&client.tokens().await?, |tokens| {
            terminal::table(
                ["ID", "KIND", "USER", "CREATED", "EXPIRES"],
                tokens.iter().map(row),
            );
        }),
        Command::Revoke { id, format } => format.print(&client.revoke_token(id).await?, |_| {
            terminal::say(&format!("Revoked token {id}"))
        }),
    }
}

pub(super) async fn web(client: &Client, format: Format) -> Outcome {
    create(client, NewToken::of_kind(TokenKind::Login), format).await
}

async fn create(client: &Client, wanted: NewToken, format: Format) -> Outcome {
    let created = client.create_token(&wanted).await?;
    print_notices(&created.notices);
    format.print(&created, |created| terminal::say(&created.token))
}

fn row(token: &Token) -> [String; 5] {
    let expires = token
        .expires_at
        .map_or("never".to_string(), terminal::local_time);
    [
        token.id.to_string(),
        token.kind.to_string(),
        token.subject.clone(),
        terminal::local_time(token.created_at),
        expires,
    ]
}
