//! Delivers from the outbox. Each channel has a task of its own, so a dead one delays no other. A message is delivered
//! at least once, unless it is refused or waits too long.

use super::{Settings, channel::Failure, mail, webhook};
use crate::{
    api::Trial,
    head::{Head, commands::ChangeOutbox},
    model::{Code, MAIL_CHANNEL, Notice, NoticeKind, OutboxMessage, Refusal, Time, units},
    sys,
};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::sleep;

/// For one try, from looking up the server to its last word.
const TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_PAUSE_SECONDS: u64 = 15 * 60;
const SECONDS_BETWEEN_SWEEPS: u64 = 3600;

/// In seconds: 1, 2, 4...
fn pause_after(failures: u32) -> u64 {
    2u64.saturating_pow(failures).min(LONGEST_PAUSE_SECONDS)
}

async fn send(settings: &Settings, queued: &OutboxMessage) -> Result<(), Failure> {
    let sending = async {
        match (settings.webhooks.get(&queued.channel), &settings.mail) {
            (Some(hook), _) => webhook::send(hook, queued).await,
            (None, Some(mail)) if queued.channel == MAIL_CHANNEL => mail::send(mail, queued).await,
            _ => Err(Failure::Outage(
                "the configuration no longer has this channel".into(),
            )),
        }
    };
    let silent = |_| {
        Failure::Outage(format!(
            "no answer within {}",
            units::duration(TIMEOUT.as_secs())
        ))
    };
    tokio::time::timeout(TIMEOUT, sending)
        .await
        .map_err(silent)?
}

/// Starts a task for each channel that the configuration ever names, and drops messages that have waited too long.
pub async fn deliver_all(head: Arc<Head>) {
    let mut config = head.config.subscribe();
    let mut started = BTreeSet::new();
    loop {
        let settings = config.borrow_and_update().notify.clone();
        for (channel, _) in settings.channels() {
            if started.insert(channel.clone()) {
                tokio::spawn(deliver(head.clone(), channel));
            }
        }
        let sweep = Duration::from_secs(SECONDS_BETWEEN_SWEEPS.min(settings.give_up_after));
        tokio::select! {
            // The new settings may be the mend.
            _ = config.changed() => head.senders.retry_now(),
            () = sleep(sweep) => give_up(&head, settings.give_up_after).await,
        }
    }
}

async fn give_up(head: &Head, seconds: u64) {
    let queued_before = sys::now().minus_seconds(seconds);
    let dropped = head.event_loop.send(ChangeOutbox::Discard {
        channel: None,
        queued_before,
    });
    if let Ok(count @ 1..) = dropped.await {
        let count = units::counted(count as u64, "notification");
        let wait = units::duration(seconds);
        tracing::warn!("gave up on {count}, undelivered after {wait}");
    }
}

async fn deliver(head: Arc<Head>, channel: String) {
    let mut new_message = head.senders.new_message.subscribe();
    let mut retry = head.senders.retry.subscribe();
    let mut outages = 0;
    loop {
        new_message.mark_unchanged();
        match deliver_next(&head, &channel).await {
            Ok(due_at) => {
                outages = 0;
                let wait = due_at
                    .millis_since(sys::now())
                    .min(LONGEST_PAUSE_SECONDS * 1000);
                tokio::select! {
                    () = sleep(Duration::from_millis(wait)) => {}
                    _ = new_message.changed() => {}
                    _ = retry.changed() => {}
                }
            }
            Err(why) => {
                if outages == 0 {
                    tracing::warn!(
                        "notifications through {channel} are held up, and will be tried again: {why}"
                    );
                }
                tokio::select! {
                    () = sleep(Duration::from_secs(pause_after(outages))) => {}
                    _ = retry.changed() => {}
                }
                outages = outages.saturating_add(1);
            }
        }
    }
}

/// Returns when to look at the outbox again, or why the channel must pause.
async fn deliver_next(head: &Head, channel: &str) -> Result<Time, String> {
    let name = channel.to_string();
    let next = head
        .readers
        .read(move |store| Ok(store.next_message(&name)?))
        .await
        .map_err(|why| why.to_string())?;
    let Some(queued) = next else {
        return Ok(Time::MAX);
    };
    if let Some(due_at) = queued.due_at.filter(|&due_at| due_at > sys::now()) {
        return Ok(due_at);
    }
    let settings = head.config.borrow().notify.clone();
    let failure = send(&settings, &queued).await.err();
    let due_at = match &failure {
        None => {
            head.senders.delivered_by(channel).inc();
            None
        }
        Some(Failure::Outage(_)) => queued.due_at,
        Some(Failure::Deferred(_)) => Some(sys::now().plus_seconds(pause_after(queued.tries))),
        Some(Failure::Refused(_)) => None,
    };
    let change = match &failure {
        None => ChangeOutbox::NoteDelivered(queued.id),
        Some(failure) => ChangeOutbox::NoteFailedTry {
            id: queued.id,
            due_at,
            error: failure.text(),
        },
    };
    head.event_loop
        .send(change)
        .await
        .map_err(|why| why.to_string())?;
    match failure {
        Some(outage @ Failure::Outage(_)) => return Err(outage.text()),
        Some(failure) if queued.tries == 0 || due_at.is_none() => {
            tracing::warn!(
                "{channel} did not take {:?}: {}",
                queued.notice.summary,
                failure.text()
            );
        }
        _ => {}
    }
    Ok(Time::default())
}

/// Sends a test through one channel or all, past the outbox, and says how each fared.
pub async fn try_out(
    head: &Head,
    by: &str,
    only: Option<&str>,
    to: Option<&str>,
) -> Result<Vec<Trial>, Refusal> {
    let settings = head.config.borrow().notify.clone();
    let mut channels: Vec<String> = settings
        .channels()
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    channels.retain(|name| only.is_none_or(|only| only == name));
    let mail = settings
        .mail
        .as_ref()
        .filter(|_| channels.iter().any(|name| name == MAIL_CHANNEL));
    if channels.is_empty() {
        let what = only.map_or("no mail and no webhook".to_string(), |name| {
            format!("no channel {name:.64?}")
        });
        return Err(Code::NotFound.because(format!(
            "the head has {what}; add [mail] or [webhooks.NAME], and reload"
        )));
    }
    let nobody = |_| {
        Refusal::invalid("to: no address is known for you; name one, as with --to ada@example.org")
    };
    let addresses = match (mail, to) {
        (Some(mail), Some(to)) => mail
            .addresses_of(to)
            .map_err(|why| Refusal::invalid(format!("to: {why:.300}")))?,
        (Some(mail), None) if mail.admins.is_empty() => mail.addresses_of(by).map_err(nobody)?,
        (Some(mail), None) => mail.admins.clone(),
        (None, Some(_)) => return Err(Refusal::invalid("to: no mail is being tried; remove it")),
        (None, None) => Vec::new(),
    };
    let notice = Notice {
        event: NoticeKind::Test,
        at: sys::now(),
        cluster: head.cluster_name().to_string(),
        summary: format!("{by} is trying out notifications"),
        details: vec!["Nothing needs doing.".to_string()],
        job: None,
        node: None,
    };
    let mails = addresses
        .iter()
        .map(|address| (MAIL_CHANNEL.to_string(), Some(address.to_string())));
    let hooks = channels
        .into_iter()
        .filter(|name| name != MAIL_CHANNEL)
        .map(|name| (name, None));
    let trials = mails.chain(hooks).map(async |(channel, recipient)| {
        let queued = OutboxMessage {
            id: 0,
            channel,
            recipient,
            notice: notice.clone(),
            tries: 0,
            due_at: None,
            error: None,
        };
        let error = send(&settings, &queued)
            .await
            .err()
            .map(|failure| failure.text());
        Trial {
            channel: queued.channel,
            recipient: queued.recipient,
            error,
        }
    });
    Ok(futures_util::future::join_all(trials.collect::<Vec<_>>()).await)
}
