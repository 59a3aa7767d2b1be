//! `labq login` and `labq logout`, for a computer that is not one of the lab's boxes. A token is saved only once the
//! head has accepted it.

use crate::{
    client::{self, Client, Login},
    terminal,
    wire::tokens,
};
use anyhow::{Context, Result};
use std::{env, io};

#[derive(clap::Args)]
pub struct Flags {
    /// The head's address, such as https://gpu1:7443. The token is read from LABQ_TOKEN, or else from standard input
    url: String,
}

pub fn log_in(Flags { url }: Flags) -> Result<()> {
    let login = Login {
        url,
        token: token()?,
    };
    tokens::check_personal(&login.token).map_err(anyhow::Error::msg)?;
    let cluster = client::block_on(async { Client::from_login(&login)?.cluster().await })
        .context("cannot log in; check the address and the token")?;
    let file = Login::file();
    login
        .save()
        .with_context(|| format!("cannot write {}", file.display()))?;
    terminal::println(&format!(
        "Logged in to {} as {}. The token is kept in {}.",
        terminal::sanitize(&login.url),
        terminal::sanitize(&cluster.caller.user),
        file.display()
    ));
    if env::var_os("LABQ_URL").is_some() {
        terminal::print_notices(&[
            "LABQ_URL is set, and overrides this login; unset it to use the saved login"
                .to_string(),
        ]);
    }
    Ok(())
}

fn token() -> Result<String> {
    if let Some(token) = env::var("LABQ_TOKEN")
        .ok()
        .filter(|token| !token.trim().is_empty())
    {
        return Ok(token.trim().to_string());
    }
    terminal::prompt("Run `labq token create` on a lab box, and paste the token here:")
        .context(
            "cannot read the token from standard input; pipe it in as text, or set LABQ_TOKEN",
        )?
        .context("no token was given; make one with `labq token create` on a lab box")
}

pub fn log_out() -> Result<()> {
    match std::fs::remove_file(Login::file()) {
        Ok(()) => terminal::println(
            "Logged out. The token itself works until `labq token revoke` ends it.",
        ),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            terminal::println("You were not logged in.")
        }
        Err(error) => {
            return Err(error)
                .with_context(|| format!("cannot remove {}", Login::file().display()));
        }
    }
    Ok(())
}
