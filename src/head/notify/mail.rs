//! Handing one message to an SMTP server or to sendmail.

use super::{
    channel::{Failure, message_id},
    settings::{Encryption, Mail, Route},
};
use crate::{
    model::{OutboxMessage, Time},
    sys::places,
};
use lettre::{
    AsyncSendmailTransport, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::header::{ContentType, HeaderName, HeaderValue},
    transport::smtp::{self, extension::ClientId},
};
use std::time::{Duration, UNIX_EPOCH};

/// Replies that are about the server or the login, so that no other message would fare better.
const ABOUT_THE_SERVER: [u16; 7] = [421, 454, 504, 530, 534, 535, 538];
const LONGEST_SUBJECT: usize = 200;

type Smtp = AsyncSmtpTransport<Tokio1Executor>;

pub async fn send(mail: &Mail, queued: &OutboxMessage) -> Result<(), Failure> {
    let message = compose(mail, queued).map_err(|error| Failure::Refused(error.to_string()))?;
    match &mail.route {
        Route::Sendmail(program) => {
            let sent = AsyncSendmailTransport::<Tokio1Executor>::new_with_command(program)
                .send(message)
                .await;
            // Its failures do not say whose fault they are, and one bad address must not hold up the rest.
            sent.map_err(|error| {
                Failure::Deferred(format!("{} failed: {error}", program.display()))
            })
        }
        Route::Smtp {
            host,
            port,
            tls,
            login,
        } => {
            let builder = match tls {
                Encryption::Starttls => Smtp::starttls_relay(host).map_err(judge)?,
                Encryption::Implicit => Smtp::relay(host).map_err(judge)?,
                Encryption::None => Smtp::builder_dangerous(host),
            };
            let builder = builder
                .port(*port)
                .hello_name(ClientId::Domain(places::hostname()));
            let server: Smtp = login
                .iter()
                .fold(builder, |builder, login| builder.credentials(login.clone()))
                .build();
            server.send(message).await.map(drop).map_err(judge)
        }
    }
}

fn compose(mail: &Mail, queued: &OutboxMessage) -> anyhow::Result<Message> {
    let notice = &queued.notice;
    // Keeps out-of-office replies away.
    let automatic = HeaderValue::new(
        HeaderName::new_from_ascii_str("Auto-Submitted"),
        "auto-generated".into(),
    );
    let message = Message::builder()
        .from(mail.from.clone())
        .to(queued
            .recipient
            .as_deref()
            .unwrap_or_default()
            .parse::<lettre::Address>()?
            .into())
        .subject(format!(
            "[{}] {:.LONGEST_SUBJECT$}",
            notice.cluster, notice.summary
        ))
        .date(UNIX_EPOCH + Duration::from_millis(notice.at.millis_since(Time::default())))
        .message_id(Some(format!(
            "<{}@{}>",
            message_id(queued),
            mail.from.email.domain()
        )))
        .raw_header(automatic)
        .header(ContentType::TEXT_PLAIN);
    Ok(message.body(format!(
        "{}\n\n{}\n",
        notice.summary,
        notice.details.join("\n")
    ))?)
}

fn judge(error: smtp::Error) -> Failure {
    match error
        .status()
        .map(u16::from)
        .filter(|code| !ABOUT_THE_SERVER.contains(code))
    {
        Some(500..) => Failure::Refused(error.to_string()),
        Some(_) => Failure::Deferred(error.to_string()),
        None => Failure::Outage(error.to_string()),
    }
}
