//! What is posted to a webhook, in the form that its service takes. A job's name stays text in each: it cannot page a
//! channel or disguise a link.

use super::{channel::message_id, settings::Format};
use crate::model::{Notice, OutboxMessage};
use serde_json::{Value, json};

/// Discord refuses more, and counts in UTF-16.
const DISCORD_CHARACTERS: usize = 2000;

pub fn body(format: Format, queued: &OutboxMessage) -> Value {
    let notice = &queued.notice;
    match format {
        Format::Json => {
            let mut body = json!(notice);
            body["id"] = message_id(queued).into();
            body
        }
        Format::Slack => json!({ "text": for_slack(notice) }),
        Format::Discord => {
            json!({ "content": for_discord(notice), "allowed_mentions": { "parse": [] } })
        }
        Format::Teams => for_teams(notice),
    }
}

fn lines(notice: &Notice) -> Vec<String> {
    let mut lines = vec![format!("[{}] {}", notice.cluster, notice.summary)];
    lines.extend(notice.details.clone());
    lines
}

fn for_slack(notice: &Notice) -> String {
    let escaped = lines(notice)
        .join("\n")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    // Mattermost acts on a bare @channel and on [text](url), unless a space of no width is in the way.
    escaped
        .replace('@', "@\u{200b}")
        .replace("](", "]\u{200b}(")
}

fn for_discord(notice: &Notice) -> String {
    let mut text = String::new();
    for character in lines(notice).join("\n").chars() {
        if "\\*_~`|[]<>".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    let mut length = 0;
    let fits = |character: &char| {
        length += character.len_utf16();
        length <= DISCORD_CHARACTERS
    };
    text.chars().take_while(fits).collect()
}

/// An Adaptive Card, which a Teams workflow asks for. A `TextRun` is not read as Markdown.
fn for_teams(notice: &Notice) -> Value {
    let block =
        |line| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line }] });
    let blocks: Vec<Value> = lines(notice).into_iter().map(block).collect();
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": { "type": "AdaptiveCard", "version": "1.2", "body": blocks },
        }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_notice_is_cut_to_what_discord_takes() {
        let notice = json!({
            "event": "test", "at": "2030-01-01T00:00:00Z", "cluster": "labq", "summary": "long",
            "details": vec!["🙂".repeat(600); 5],
        });
        let text = for_discord(&serde_json::from_value(notice).unwrap());
        assert!((1999..=2000).contains(&text.encode_utf16().count()));
    }
}
