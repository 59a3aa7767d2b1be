//! The API's routes for mail and webhooks, one method each.

use super::{Client, Error};
use crate::api::{ChannelQuery, Channels, MessageCount, Trial, TrialQuery};
use hyper::Method;

impl Client {
    pub async fn channels(&self) -> Result<Channels, Error> {
        self.call(Method::GET, "notifications", &()).await
    }

    pub async fn test_channels(&self, query: &TrialQuery) -> Result<Vec<Trial>, Error> {
        self.call(Method::POST, "notifications/test", query).await
    }

    pub async fn retry_messages(&self, channel: Option<String>) -> Result<MessageCount, Error> {
        self.call(
            Method::POST,
            "notifications/retry",
            &ChannelQuery { channel },
        )
        .await
    }

    pub async fn discard_messages(&self, channel: String) -> Result<MessageCount, Error> {
        self.call(
            Method::DELETE,
            "notifications",
            &ChannelQuery {
                channel: Some(channel),
            },
        )
        .await
    }
}
