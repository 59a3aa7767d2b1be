//! Reads the body, query and script of a submission into a request. No option is accepted and then ignored in silence.

use super::{extract, interactive_request};
use crate::{
    api::NewJob,
    head::Head,
    model::{Refusal, Request, limits, output::is_shared_by_tasks},
    options::{self, Draft, Effect, Origin, Setting, environment::Environment, script},
};
use axum::http::{HeaderMap, header};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::mem::take;

pub struct Checked {
    pub draft: Draft,
    pub script: Vec<u8>,
    /// As JSON.
    pub environment: Option<Vec<u8>>,
    pub names_time_limit: bool,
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

pub fn check(
    head: &Head,
    user: &str,
    query: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Checked, Refusal> {
    let (mut job, script) = read_body(headers, body)?;
    let directives = script
        .as_deref()
        .filter(|_| !job.ignore_directives)
        .map(script::directives)
        .transpose()?
        .unwrap_or_default();
    let (words, stray) =
        options::from_arguments(&job.options, &Origin::Argument).map_err(Refusal::invalid)?;
    if let Some(word) = stray.first() {
        return Err(Refusal::invalid(format!(
            "options: {word:.64?} is not an option; the script's arguments go in args"
        )));
    }
    let mut args = take(&mut job.args);
    let mut settings = directives.settings;
    settings.extend(
        words
            .into_iter()
            .chain(field_settings(take(&mut job.fields))?),
    );
    for (name, value) in parameters(query) {
        if name == "args" {
            args.push(value)
        } else {
            settings.push(options::from_field(&name, value)?)
        }
    }

    let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    draft.notices = directives.notices;
    for setting in settings
        .iter()
        .filter(|setting| matches!(setting.option.effect, Effect::Command(_)))
    {
        let why = format!("{setting} is an option of the submitting command");
        match setting.origin {
            Origin::Line(_) if setting.option.takes == options::getopt::Takes::Nothing => {
                draft.notices.push(format!("{why}, and has no effect here"));
            }
            _ => {
                return Err(Refusal::invalid(format!(
                    "{why}, which the API does not take; remove it"
                )));
            }
        }
    }
    draft.apply_all(&settings)?;
    draft.finish()?;
    let script = match (script, &draft.wrap) {
        (None, None) if job.interactive => Vec::new(),
        (None, None) if job.notebook => interactive_request::notebook_script(),
        _ if job.interactive => {
            return Err(Refusal::invalid(
                "an interactive job has no script; start steps in it",
            ));
        }
        _ if job.notebook => {
            return Err(Refusal::invalid(
                "a notebook has no script or command; remove it",
            ));
        }
        (Some(script), None) => script,
        (None, Some(command)) => script::clean(&script::wrapping(command))?,
        (Some(_), Some(_)) => {
            return Err(Refusal::invalid("script and wrap are both given; keep one"));
        }
        (None, None) => {
            return Err(Refusal::invalid(
                "script: it is missing; send one, or a command as wrap",
            ));
        }
    };
    let own = head.cluster_name();
    if !draft.clusters.is_empty()
        && !draft
            .clusters
            .iter()
            .any(|name| name == own || name == "all")
    {
        return Err(Refusal::invalid(format!(
            "--clusters: this cluster is {own}; name it, or remove the option"
        )));
    }

    let submitted = job.env.take().unwrap_or_default();
    let mut environment: Environment = draft.export.select(&submitted)?;
    let value_of = |name: &str| environment.get(name).or(submitted.get(name)).cloned();
    draft.expand_files(user, value_of)?;
    // A command has already made it a whole path, in which a `$` is part of a name.
    if job.submit_dir.is_none() {
        draft.expand_chdir(user, value_of)?;
    }
    draft.notices.extend(shared_file_notice(&draft.request));
    let request = &mut draft.request;
    request.own_tmpdir = draft
        .export
        .variables
        .iter()
        .any(|(name, _)| name == "TMPDIR")
        && environment.contains_key("TMPDIR");
    interactive_request::apply(&job, request)?;
    match &mut request.snapshot {
        Some(snapshot) if snapshot.id.is_empty() => {
            return Err(Refusal::invalid(
                "snapshot: send the folder as a tar archive to /api/v1/snapshots, and give the answer's id as ?snapshot=ID",
            ));
        }
        Some(snapshot) => snapshot.keep_results = head.config.borrow().settings.keep_results,
        None => {}
    }
    if request.name.is_empty() {
        request.name = "job".to_string();
    }
    // A few variables alone are additions, not a whole environment.
    request.login_environment |= draft.export.restricted || !environment.contains_key("PATH");
    if job.notebook {
        interactive_request::add_notebook_path(&mut environment);
    }
    request.args = args;
    request.command = job.command;
    request.submit_dir = job.submit_dir;
    request.submit_host = job.submit_host;
    let texts = || {
        request
            .args
            .iter()
            .chain(&request.command)
            .chain(&request.submit_dir)
            .chain(&request.submit_host)
    };
    if texts().any(|text| text.contains('\0'))
        || texts().map(|text| text.len() + 1).sum::<usize>() > limits::OPTION_BYTES
    {
        let most = limits::OPTION_BYTES;
        return Err(Refusal::invalid(format!(
            "args: they have a NUL byte, or more than {most} bytes; pass a file's name"
        )));
    }
    let environment =
        (!environment.is_empty()).then(|| serde_json::to_vec(&environment).unwrap_or_default());
    Ok(Checked {
        draft,
        script,
        environment,
        names_time_limit: settings.iter().any(|setting| setting.option.long == "time"),
    })
}

fn shared_file_notice(request: &Request) -> Option<String> {
    // A name with the array's id is that of a new file.
    let may_exist = |file: &&String| !file.starts_with("/dev/") && !file.contains("%A");
    let mut files = [&request.output, &request.error]
        .into_iter()
        .flatten()
        .filter(may_exist);
    let file = files
        .find(|file| is_shared_by_tasks(request, file))
        .filter(|_| request.append != Some(true))?;
    Some(format!(
        "every task appends to {file}, and none empties it first; with %a in the name, each has its own file"
    ))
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
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(setting)
        .collect()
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
