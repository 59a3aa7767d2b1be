//! One line of the doctor's report.

use crate::terminal;

#[derive(serde::Serialize)]
pub struct Finding {
    topic: String,
    text: String,
    /// Null if all is well.
    #[serde(rename = "mend")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(topic: &str, text: impl Into<String>) -> Finding {
        Finding {
            topic: topic.to_string(),
            text: text.into(),
            fix: None,
        }
    }

    pub fn wrong(topic: &str, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding {
            fix: Some(fix.into()),
            ..Finding::ok(topic, text)
        }
    }
}

pub fn print(findings: &[Finding]) {
    let mut rows = Vec::new();
    for Finding { topic, text, fix } in findings {
        let mark = if fix.is_some() { "FIX" } else { "ok" };
        rows.push(vec![mark.to_string(), topic.clone(), text.clone()]);
        if let Some(fix) = fix {
            rows.push(vec![String::new(), String::new(), fix.clone()]);
        }
    }
    terminal::write(terminal::columns(&rows).as_bytes());
}
