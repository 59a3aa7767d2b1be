//! Edits the headers that pass between a browser and a job's server. The server sees none of labq's credentials, and
//! what it sets stays below its link's secret path.

use crate::{
    head::auth::{self, COOKIE_START},
    wire::tokens,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

/// These would act on the whole host, which labq's page shares, or on the user's other links.
const REACHING_TOO_FAR: [&str; 4] = [
    "alt-svc",
    "clear-site-data",
    "service-worker-allowed",
    "strict-transport-security",
];

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Without a value, or with one that no header can have, the header is removed.
fn set(headers: &mut HeaderMap, name: HeaderName, value: Option<String>) {
    match value.and_then(|value| HeaderValue::try_from(value).ok()) {
        Some(value) => headers.insert(name, value),
        None => headers.remove(name),
    };
}

/// With its port.
pub fn host(headers: &HeaderMap) -> &str {
    text(headers, header::HOST).unwrap_or_default()
}

/// The rest of a URL that begins with this host.
fn after_host<'a>(url: &'a str, host: &str) -> Option<&'a str> {
    let rest = url
        .strip_prefix("http://")
        .or(url.strip_prefix("https://"))?
        .strip_prefix(host)?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The path of the page that makes the request, if that is at this port too.
pub fn own_referrer(headers: &HeaderMap) -> Option<&str> {
    after_host(text(headers, header::REFERER)?, host(headers))
}

pub fn comes_from_own_origin(headers: &HeaderMap) -> bool {
    !headers.contains_key(header::ORIGIN)
        || text(headers, header::ORIGIN)
            .is_some_and(|origin| after_host(origin, host(headers)).is_some())
}

/// `hidden_path` is kept from the server, which might write it into a log.
pub fn prepare_request(headers: &mut HeaderMap, hidden_path: Option<&str>, is_secure: bool) {
    let others: Vec<&str> = auth::cookies(headers)
        .filter(|pair| !pair.starts_with(COOKIE_START))
        .collect();
    let cookies = (!others.is_empty()).then(|| others.join("; "));
    set(headers, header::COOKIE, cookies);
    if text(headers, header::AUTHORIZATION).is_some_and(|value| value.contains(tokens::PERSONAL)) {
        headers.remove(header::AUTHORIZATION);
    }
    headers.remove(auth::PAGE_HEADER);
    if let Some(path) = hidden_path {
        let referrer = text(headers, header::REFERER).map(|url| url.replace(path, ""));
        set(headers, header::REFERER, referrer);
    }
    let scheme = if is_secure { "https" } else { "http" };
    headers.insert("x-forwarded-proto", HeaderValue::from_static(scheme));
}

fn below(path: &str, target: &str) -> String {
    if target.starts_with(path) {
        target.to_string()
    } else {
        format!("{path}{target}")
    }
}

pub fn confine_response(headers: &mut HeaderMap, host: &str, path: &str) {
    for name in REACHING_TOO_FAR {
        headers.remove(name);
    }
    if let Some(location) = text(headers, header::LOCATION) {
        let target = after_host(location, host).unwrap_or(location);
        if target.starts_with('/') && !target.starts_with("//") {
            let location = below(path, target);
            set(headers, header::LOCATION, Some(location));
        }
    }
    let lines = headers.get_all(header::SET_COOKIE).into_iter();
    let cookies: Vec<HeaderValue> = lines
        .filter_map(|line| confine_cookie(line.to_str().ok()?, path)?.try_into().ok())
        .collect();
    headers.remove(header::SET_COOKIE);
    for cookie in cookies {
        headers.append(header::SET_COOKIE, cookie);
    }
}

/// `None` for one that would pass for labq's.
fn confine_cookie(line: &str, path: &str) -> Option<String> {
    let mut parts = line.split(';').map(str::trim);
    let pair = parts.next().filter(|pair| {
        !pair
            .trim_start_matches(['=', ' '])
            .starts_with(COOKIE_START)
    })?;
    let mut kept = vec![pair.to_string()];
    for attribute in parts {
        let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
        match name.trim().to_ascii_lowercase().as_str() {
            "path" => kept.push(format!("Path={}", below(path, value.trim()))),
            "domain" => {}
            _ => kept.push(attribute.to_string()),
        }
    }
    Some(kept.join("; "))
}

/// A browser then tells no other site, and no other port, which page its user comes from.
pub fn keep_path_secret(headers: &mut HeaderMap) {
    headers.insert(
        header::REFERRER_POLICY,
        HeaderValue::from_static("same-origin"),
    );
}
