//! `labq token` makes, lists and revokes tokens, `labq web` prints a login link, and `labq shell-function` a token with
//! the curl commands that use it. That is all that goes to standard output, so a script can capture it.

use crate::{
    api::NewToken,
    client::{Client, CommandResult, Format},
    model::{Token, TokenKind},
    terminal::{self, print_notices},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create and print a personal token, or with --worker a token for adding a node
    Create {
        /// Create a token that lets one worker join within an hour
        #[arg(long, conflicts_with = "user")]
        worker: bool,
        /// The token's owner; only admins may name someone else [default: you]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// A name for the token, such as laptop
        #[arg(long)]
        name: Option<String>,
        /// How long the token is valid, such as 2h or 30d
        #[arg(long, value_name = "DURATION")]
        valid_for: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List tokens and browser sessions
    List(Format),
    /// Revoke a token or a browser session, so that it stops working
    Revoke {
        /// The token's id, as shown by `labq token list`
        id: u64,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(client: &Client, command: Command) -> CommandResult {
    match command {
        Command::Create {
            worker,
            user,
            valid_for,
            name,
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
                    name,
                },
                format,
            )
            .await
        }
        Command::List(format) => format.print(&client.tokens().await?, |tokens| {
            terminal::print_table(
                ["ID", "KIND", "USER", "CREATED", "EXPIRES", "NAME"],
                tokens.iter().map(row),
            );
        }),
        Command::Revoke { id, format } => format.print(&client.revoke_token(id).await?, |_| {
            terminal::println(&format!("Revoked token {id}"))
        }),
    }
}

pub(super) async fn web(client: &Client, format: Format) -> CommandResult {
    create(client, NewToken::of_kind(TokenKind::Login), format).await
}

#[derive(clap::Args)]
pub struct FunctionFlags {
    /// How long the function's token is valid, such as 30d [default: until it is revoked]
    #[arg(long, value_name = "DURATION")]
    valid_for: Option<String>,
}

pub(super) async fn shell_function(client: &Client, flags: FunctionFlags) -> CommandResult {
    let wanted = NewToken {
        valid_for: flags.valid_for,
        name: Some("shell function".into()),
        ..NewToken::of_kind(TokenKind::Personal)
    };
    let created = client.create_token(&wanted).await?;
    let Some(function) = created.shell_function else {
        client.revoke_token(created.record.id).await?;
        let why = "the head listens on no port; start it with --listen https://0.0.0.0:7443";
        return Err(crate::model::Code::Conflict.because(why).into());
    };
    print_notices(&created.notices);
    terminal::write(function.as_bytes());
    Ok(0)
}

async fn create(client: &Client, wanted: NewToken, format: Format) -> CommandResult {
    let created = client.create_token(&wanted).await?;
    print_notices(&created.notices);
    format.print(&created, |created| terminal::println(&created.token))
}

fn row(token: &Token) -> [String; 6] {
    let expires = token
        .expires_at
        .map_or("never".to_string(), terminal::local_time);
    [
        token.id.to_string(),
        token.kind.to_string(),
        token.subject.clone(),
        terminal::local_time(token.created_at),
        expires,
        token.name.clone().unwrap_or_default(),
    ]
}
