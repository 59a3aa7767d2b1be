//! The API's documents on mail and webhooks. None has a field for a password or a webhook's URL.

use crate::model::Time;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Channels {
    pub channels: Vec<ChannelView>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelView {
    /// `mail`, or a webhook's name.
    pub name: String,
    /// How it sends. Null if the configuration no longer has it.
    pub via: Option<String>,
    /// Since the head started.
    pub delivered: u64,
    pub waiting: u64,
    /// These are tried again only on request.
    pub refused: u64,
    /// The first few that are waiting or refused.
    pub oldest: Vec<Undelivered>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Undelivered {
    pub queued_at: Time,
    pub recipient: Option<String>,
    pub summary: String,
    pub tries: u32,
    pub refused: bool,
    /// Of the last try.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ChannelQuery {
    /// `mail`, or a webhook's name. Without it, all are meant.
    pub channel: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct TrialQuery {
    /// `mail`, or a webhook's name. Without it, all are meant.
    pub channel: Option<String>,
    /// Where the mail goes. By default, to `mail.admins`, or else to the caller.
    pub to: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub channel: String,
    pub recipient: Option<String>,
    /// Null if the message was accepted.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MessageCount {
    pub messages: usize,
}
