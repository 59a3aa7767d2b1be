//! Mail and webhooks, for admins: what is stuck, and whether they work.

use super::extract::{Answer, Query, Shared};
use crate::{
    api::{ChannelQuery, ChannelView, Channels, MessageCount, Trial, TrialQuery, Undelivered},
    head::{auth::Caller, commands::ChangeOutbox, notify},
    model::{Code, OutboxMessage, Refusal, Time},
};
use axum::Json;

const MESSAGES_SHOWN: u32 = 10;

fn undelivered(queued: OutboxMessage) -> Undelivered {
    let OutboxMessage {
        recipient,
        notice,
        tries,
        due_at,
        error,
        ..
    } = queued;
    Undelivered {
        queued_at: notice.at,
        recipient,
        summary: notice.summary,
        tries,
        refused: due_at.is_none(),
        error,
    }
}

/// Lists mail and each webhook, with what they have not delivered. For admins.
#[utoipa::path(get, path = "/api/v1/notifications", responses((status = 200, description = "The channels", body = Channels)))]
pub async fn channels(head: Shared, caller: Caller) -> Answer<Channels> {
    caller.require_admin("see notifications")?;
    let (configured, warning) = {
        let config = head.config.borrow();
        (config.notify.channels(), config.warning.clone())
    };
    let shared = head.0.clone();
    let channels = head.readers.read(move |store| {
        let backlogs = store.backlogs()?;
        let mut named: Vec<_> = configured
            .iter()
            .map(|(name, via)| (name.clone(), Some(via.clone())))
            .collect();
        let removed = backlogs
            .keys()
            .filter(|name| configured.iter().all(|(other, _)| other != *name));
        named.extend(removed.map(|name| (name.clone(), None)));
        let view = |(name, via): (String, Option<String>)| {
            let backlog = backlogs.get(&name).copied().unwrap_or_default();
            let oldest = store
                .oldest_messages(&name, MESSAGES_SHOWN)?
                .into_iter()
                .map(undelivered)
                .collect();
            let delivered = shared.senders.delivered_by(&name).get();
            Ok(ChannelView {
                name,
                via,
                delivered,
                waiting: backlog.waiting,
                refused: backlog.refused,
                oldest,
            })
        };
        named.into_iter().map(view).collect()
    });
    Ok(Json(Channels {
        channels: channels.await?,
        notices: warning.into_iter().collect(),
    }))
}

/// Sends a test message at once, and says how it fared. For admins.
#[utoipa::path(post, path = "/api/v1/notifications/test", params(TrialQuery),
    responses((status = 200, description = "One entry for each message", body = Vec<Trial>)))]
pub async fn try_channels(
    head: Shared,
    caller: Caller,
    Query(query): Query<TrialQuery>,
) -> Answer<Vec<Trial>> {
    caller.require_admin("try out notifications")?;
    notify::try_out(
        &head,
        &caller.actor.user,
        query.channel.as_deref(),
        query.to.as_deref(),
    )
    .await
    .map(Json)
}

/// Tries undelivered messages again now, refused ones too. For admins.
#[utoipa::path(post, path = "/api/v1/notifications/retry", params(ChannelQuery),
    responses((status = 200, description = "How many are due", body = MessageCount)))]
pub async fn retry_messages(
    head: Shared,
    caller: Caller,
    Query(query): Query<ChannelQuery>,
) -> Answer<MessageCount> {
    caller.require_admin("retry notifications")?;
    let revived = change(
        &head,
        query.channel.clone(),
        ChangeOutbox::Retry {
            channel: query.channel,
        },
    )
    .await?;
    head.senders.retry_now();
    Ok(Json(revived))
}

/// Drops undelivered messages. For admins.
#[utoipa::path(delete, path = "/api/v1/notifications", params(ChannelQuery),
    responses((status = 200, description = "How many were dropped", body = MessageCount)))]
pub async fn discard_messages(
    head: Shared,
    caller: Caller,
    Query(query): Query<ChannelQuery>,
) -> Answer<MessageCount> {
    caller.require_admin("discard notifications")?;
    let discard = ChangeOutbox::Discard {
        channel: query.channel.clone(),
        queued_before: Time::MAX,
    };
    change(&head, query.channel, discard).await.map(Json)
}

async fn change(
    head: &Shared,
    channel: Option<String>,
    change: ChangeOutbox,
) -> Result<MessageCount, Refusal> {
    let messages = head.event_loop.send(change).await?;
    let configured = head.config.borrow().notify.channels();
    match channel.filter(|name| messages == 0 && configured.iter().all(|(other, _)| other != name))
    {
        Some(name) => Err(Code::NotFound.because(format!(
            "there is no channel {name:.64?}; `labq notify status` lists them"
        ))),
        None => Ok(MessageCount { messages }),
    }
}
