//! The file in which `labq login` saves a head's address and a token.

use crate::{
    model::Refusal,
    sys::{places, state_dir},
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
        let remedy = "run `labq login` again, or `labq logout`";
        serde_json::from_slice(&json).map(Some).map_err(|_| {
            Refusal::invalid(format!("{} is damaged; {remedy}", Login::file().display()))
        })
    }

    pub fn save(&self) -> io::Result<()> {
        fs::create_dir_all(places::config_dir())?;
        state_dir::replace_durably(&Login::file(), &serde_json::to_vec(self)?)
    }
}
