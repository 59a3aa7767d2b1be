//! Reads the query and the body of a call that submits a job.

use super::extract;
use crate::{
    api::NewJob,
    model::Refusal,
    options::{self, Origin, Setting, script},
};
use axum::http::{HeaderMap, header};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::mem::take;

pub struct Call {
    /// Without its script and its options.
    pub job: NewJob,
    pub script: Option<Vec<u8>>,
    /// Those of the call itself, in the order in which they apply.
    pub settings: Vec<Setting>,
    /// The job's name, unless an option gives one.
    pub default_name: Option<String>,
    /// A resubmission takes only the tasks that failed.
    pub only_failed: bool,
}

pub fn read(query: &str, headers: &HeaderMap, body: &[u8]) -> Result<Call, Refusal> {
    let (mut job, script) = read_body(headers, body)?;
    let mut failed = job
        .fields
        .shift_remove("failed")
        .map(|value| value.to_string());
    let mut default_name = None;
    let mut from_query = Vec::new();
    for (name, value) in parameters(query) {
        match name.as_str() {
            "args" => job.args.push(value),
            "options" => job.options.push(value),
            "each" => job.each = Some(value.into()),
            "failed" => failed = Some(value),
            "script_name" => {
                default_name = options::parse_label(&value)
                    .map_err(|why| Refusal::invalid(format!("{name}: {why}")))?
            }
            _ => from_query.push(options::from_field(&name, value)?),
        }
    }
    let (mut settings, stray) = options::from_arguments(&take(&mut job.options), &Origin::Argument)
        .map_err(Refusal::invalid)?;
    if let Some(word) = stray.first() {
        return Err(Refusal::invalid(format!(
            "options: {word:.64?} is not an option; the script's arguments go in args"
        )));
    }
    settings.extend(field_settings(take(&mut job.fields))?);
    settings.extend(from_query);
    let only_failed = options::parse_flag(failed.as_deref().unwrap_or("no"))
        .map_err(|why| Refusal::invalid(format!("failed: {why}")))?;
    Ok(Call {
        job,
        script,
        settings,
        default_name,
        only_failed,
    })
}

fn read_body(headers: &HeaderMap, body: &[u8]) -> Result<(NewJob, Option<Vec<u8>>), Refusal> {
    let kind = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let mend = "send the file with curl --data-binary @job.sh";
    if kind.starts_with("multipart/") {
        return Err(Refusal::invalid(format!(
            "script: it arrived as a form upload; {mend}"
        )));
    }
    // curl calls everything a form unless told otherwise, and no shell script begins like this.
    let begins_as_json = body
        .trim_ascii()
        .strip_prefix(b"{")
        .is_some_and(|rest| rest.trim_ascii().starts_with(b"\""));
    if !kind.contains("json") && !begins_as_json {
        let script = (!body.is_empty())
            .then(|| script::clean(body))
            .transpose()?;
        if script.as_deref().is_some_and(script::is_flattened) {
            return Err(Refusal::invalid(format!(
                "script: it is one comment line, as after curl -d removed its line breaks; {mend}"
            )));
        }
        return Ok((NewJob::default(), script));
    }
    let mut job: NewJob = extract::json(body)?;
    let script = match (job.script.take(), job.script_base64.take()) {
        (Some(_), Some(_)) => {
            return Err(Refusal::invalid(
                "script and script_base64 are both given; keep one",
            ));
        }
        (None, Some(text)) => Some(
            BASE64_STANDARD
                .decode(text)
                .map_err(|e| Refusal::invalid(format!("script_base64: {e}")))?,
        ),
        (text, None) => text.map(String::into_bytes),
    };
    Ok((job, script.as_deref().map(script::clean).transpose()?))
}

pub fn field_settings(fields: serde_json::Map<String, Value>) -> Result<Vec<Setting>, Refusal> {
    fn text(value: &Value) -> Option<String> {
        match value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            Value::Array(items) => Some(
                items
                    .iter()
                    .map(text)
                    .collect::<Option<Vec<_>>>()?
                    .join(","),
            ),
            Value::Null | Value::Object(_) => None,
        }
    }
    let setting = |(name, value): (String, Value)| {
        let setting = options::from_field(&name, text(&value).unwrap_or_default())?;
        text(&value).map(|_| setting).ok_or_else(|| {
            Refusal::invalid(format!("{name}: give a string, a number, true or false"))
        })
    };
    let mut settings = Vec::new();
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        if name == "grid" {
            for grid in options::sweep::grids_in_json(value) {
                settings.push(options::from_field(&name, grid)?);
            }
        } else {
            settings.push(setting((name, value))?);
        }
    }
    Ok(settings)
}

fn parameters(query: &str) -> impl Iterator<Item = (String, String)> {
    query.split('&').flat_map(|pair| {
        // People type an array's throttle as it stands, and %20 must not turn into a space.
        let throttle = pair
            .strip_prefix("array=")
            .and_then(|value| Some((value, value.split_once('%')?.1.parse::<u32>().ok()?)));
        match throttle {
            Some((value, most)) if most <= 250 || !most.to_string().starts_with("25") => {
                Some(("array".into(), value.into()))
            }
            _ => form_urlencoded::parse(pair.as_bytes()).into_owned().next(),
        }
    })
}
