//! The head and the token that `labq login` has saved.

use super::Client;
use crate::{
    model::Refusal,
    sys::{places, state_dir},
    wire::tokens,
};
use serde::{Deserialize, Serialize};
use std::{fs, io, path::PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Login {
    pub url: String,
    pub token: String,
}

impl Login {
    pub fn file() -> PathBuf {
        places::config_dir().join("login.json")
    }

    pub(super) fn saved() -> Result<Option<Login>, Refusal> {
        // A home that cannot be entered, as after `su`, must not keep anyone from the socket.
        let Ok(json) = fs::read(Login::file()) else {
            return Ok(None);
        };
        let mend = "run `labq login` again, or `labq logout`";
        serde_json::from_slice(&json).map(Some).map_err(|_| {
            Refusal::invalid(format!("{} is damaged; {mend}", Login::file().display()))
        })
    }

    pub fn save(&self) -> io::Result<()> {
        fs::create_dir_all(places::config_dir())?;
        state_dir::replace_durably(&Login::file(), &serde_json::to_vec(self)?)
    }

    pub fn client(&self) -> Result<Client, Refusal> {
        Client::new(
            std::slice::from_ref(&self.url),
            Some(&self.token),
            tokens::split(&self.token).1,
        )
    }
}
