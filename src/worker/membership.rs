//! Joining a lab, and the node's name and credential that come of it. They are stored durably, and a join that was
//! interrupted can be repeated with the same token.

use crate::{
    client::{Client, Error},
    model::Code,
    model::check_name,
    sys::{places, state_dir},
    wire::{
        link::{JoinRequest, Joined},
        tokens::{self, Ticket},
    },
};
use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use std::{fs, path::Path};

/// The worker's part of a state folder.
pub(super) const FOLDER: &str = "worker";
const FILE: &str = "membership.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub name: String,
    pub cluster_name: String,
    pub credential: Ticket,
}

/// A value that only the holder of `seed` can make, different for each head and purpose.
fn derive(seed: &str, pin: &str, purpose: &str) -> String {
    tokens::pin_of(format!("{seed} {pin} {purpose}").as_bytes())
}

impl Membership {
    pub(super) fn client(&self) -> Result<Client> {
        client_for(&self.credential)
    }

    pub(super) fn spool_id(&self, seed: &str) -> String {
        derive(seed, &self.credential.pin, "spool")
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(8)
            .collect()
    }
}

fn client_for(ticket: &Ticket) -> Result<Client> {
    Ok(Client::new(
        &ticket.urls,
        Some(&ticket.secret),
        Some(&ticket.pin),
    )?)
}

pub fn default_name() -> String {
    places::hostname()
        .split('.')
        .next()
        .unwrap_or_default()
        .to_string()
}

/// The state folder's own secret. The credential comes from it, so a join whose answer was lost can be repeated.
pub(super) fn seed(dir: &Path) -> Result<String> {
    let path = dir.join("seed");
    if !path.exists() {
        state_dir::replace_durably(&path, tokens::new_secret().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn has_joined(state_dir: &Path) -> bool {
    state_dir.join(FOLDER).join(FILE).exists()
}

/// Joins on behalf of a worker that is yet to start, and returns the node's name.
pub async fn join(state_dir: &Path, token: Option<&str>, name: Option<String>) -> Result<String> {
    let dir = state_dir.join(FOLDER);
    state_dir::make_passable(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    Ok(establish(&dir, &seed(&dir)?, token, name).await?.name)
}

pub(super) async fn establish(
    dir: &Path,
    seed: &str,
    token: Option<&str>,
    name: Option<String>,
) -> Result<Membership> {
    let path = dir.join(FILE);
    let read = || anyhow::Ok(serde_json::from_slice::<Membership>(&fs::read(&path)?)?);
    let stored = path
        .exists()
        .then(read)
        .transpose()
        .with_context(|| format!("cannot read {}", path.display()))?;
    let name = name
        .or(stored.as_ref().map(|stored| stored.name.clone()))
        .unwrap_or_else(default_name);
    check_name("node", &name).map_err(|why| anyhow!("{why}, with --name"))?;
    let Some(token) = token else {
        return match stored {
            Some(stored) if stored.name == name => Ok(stored),
            Some(stored) => bail!(
                "this worker joined as {}; drop --name, or join again with --join",
                stored.name
            ),
            None => bail!(
                "this worker has not joined a lab; run `labq token create --worker` on the head, and add \
                 `--join -` here, which asks for it"
            ),
        };
    };
    let ticket = Ticket::decode(token).map_err(|why| anyhow!(why))?;
    let request = JoinRequest {
        name: name.clone(),
        secret: derive(seed, &ticket.pin, &name),
    };
    let answer = client_for(&ticket)?
        .send_json(hyper::Method::POST, "link/join", &request, true)
        .await;
    let Joined { cluster_name } = match (answer, stored) {
        // A --join that was left in a service file must not keep a member from starting while its head is away.
        (Err(error), Some(stored))
            if error.code() == Code::HeadUnreachable
                && stored.credential.secret == request.secret =>
        {
            return Ok(stored);
        }
        (Err(Error::Unreachable(why)), _) => {
            bail!(
                "cannot join: {why}; see that the head runs, and that no firewall closes its port"
            )
        }
        (answer, _) => answer.context("cannot join")?,
    };
    let membership = Membership {
        name,
        cluster_name,
        credential: Ticket {
            secret: request.secret,
            ..ticket
        },
    };
    state_dir::replace_durably(&path, &serde_json::to_vec(&membership)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(membership)
}
