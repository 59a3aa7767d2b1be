//! Reading a request's parts, so that every fault becomes a problem document.

use crate::{
    head::{
        Head,
        fair_queue::{self, Arriving, Permit},
    },
    model::{Code, Refusal, State, hostlist, limits, units},
};
use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{self, FromRequestParts},
    http::request::Parts,
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use std::{
    io::{self, Read, Seek, Write},
    sync::Arc,
    time::Duration,
};
use tempfile::SpooledTempFile;

const DEFAULT_PAGE_ROWS: u32 = 100;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A longer body waits on disk until all of it is there.
const BODY_BYTES_IN_MEMORY: usize = 128 << 10;

pub type Shared = extract::State<Arc<Head>>;
pub type Answer<T> = Result<axum::Json<T>, Refusal>;

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Query<T>, Refusal> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Query(query.0))
            .map_err(|error| Refusal::invalid(format!("{:.500}", error.body_text())))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Path<T>, Refusal> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0))
            .map_err(|error| Refusal::invalid(format!("{:.500}", error.body_text())))
    }
}

/// A body, which counts against its sender for as long as it is in memory.
struct Counted {
    bytes: Vec<u8>,
    _permit: Permit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn stalled() -> Refusal {
    Refusal::invalid("the request's body did not arrive within a minute; send it again")
}

fn too_large() -> Refusal {
    let most = limits::BODY_BYTES >> 20;
    let script = limits::SCRIPT_BYTES >> 20;
    Code::TooLarge.because(format!(
        "the request is over {most} MiB, and a script has at most {script}; keep data in a file"
    ))
}

fn not_stored(error: io::Error) -> Refusal {
    Code::Unavailable.because(format!(
        "the head cannot take in the request: {error}; ask an admin to free space there"
    ))
}

/// A body counts against its sender's memory only once it is whole, so one that stalls holds up no other.
pub async fn bytes(body: Body) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > limits::BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut arriving = Arriving::begin();
    let received = tokio::time::timeout(BODY_TIMEOUT, receive(body, &mut arriving)).await;
    let (mut spool, length) = received.map_err(|_| stalled())??;
    let permit = fair_queue::to_hold_in_memory(length as u32).await;
    let mut bytes = Vec::with_capacity(length);
    spool
        .rewind()
        .and_then(|()| spool.read_to_end(&mut bytes))
        .map_err(not_stored)?;
    Ok(Bytes::from_owner(Counted {
        bytes,
        _permit: permit,
    }))
}

async fn receive(body: Body, arriving: &mut Arriving) -> Result<(SpooledTempFile, usize), Refusal> {
    let mut chunks = body.into_data_stream();
    let mut spool = SpooledTempFile::new(BODY_BYTES_IN_MEMORY);
    let mut length = 0;
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| Refusal::invalid("the request's body broke off; send it again"))?;
        length += chunk.len();
        if length > limits::BODY_BYTES {
            return Err(too_large());
        }
        if arriving.add(chunk.len()) > limits::ARRIVING_BYTES && length > BODY_BYTES_IN_MEMORY {
            let most = units::bytes(limits::ARRIVING_BYTES);
            return Err(Code::TooMany.because(format!(
                "you are sending over {most} at once; send less at a time"
            )));
        }
        spool.write_all(&chunk).map_err(not_stored)?;
    }
    Ok((spool, length))
}

/// Without keeping any. Each but the first comes after a comma or an opening bracket.
fn count_values(json: &[u8]) -> usize {
    let mut in_string = false;
    let mut escaped = false;
    let begins_one = |byte: &&u8| {
        in_string ^= **byte == b'"' && !escaped;
        escaped = **byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.iter().filter(begins_one).count()
}

pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.len() > limits::JSON_VALUES && count_values(bytes) > limits::JSON_VALUES {
        let most = limits::JSON_VALUES;
        return Err(Code::TooLarge.because(format!(
            "the body has over {most} JSON values; keep data in a file"
        )));
    }
    let value: serde_json::Value = serde_json::from_slice(bytes).map_err(|error| {
        Refusal::invalid(format!(
            "the body is not valid JSON: {error}. Mend it there; a line break in a string is \\n"
        ))
    })?;
    if !value.is_object() {
        return Err(Refusal::invalid(
            "the body must be a JSON object, such as {\"script\": \"hostname\"}",
        ));
    }
    serde_path_to_error::deserialize(value)
        .map_err(|error| Refusal::invalid(format!("{:.500}", error.to_string())))
}

pub fn parse_states(text: Option<&str>) -> Result<Vec<State>, Refusal> {
    let group = |word: &str| match word.to_ascii_lowercase().as_str() {
        "unfinished" => Ok(State::UNFINISHED.to_vec()),
        "finished" => Ok(State::all_where(State::is_final)),
        "unsuccessful" => Ok(State::all_where(State::is_failure)),
        _ => word
            .parse()
            .map(|state| vec![state])
            .map_err(|why| Refusal::invalid(format!("state: {why}"))),
    };
    Ok(hostlist::split_outside_brackets(text.unwrap_or_default())
        .map(group)
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}

pub fn page_rows(limit: Option<u32>) -> Result<usize, Refusal> {
    let limit = limit.unwrap_or(DEFAULT_PAGE_ROWS);
    if !(1..=limits::PAGE_ROWS).contains(&limit) {
        return Err(Refusal::invalid(format!(
            "limit: ask for 1 to {} rows",
            limits::PAGE_ROWS
        )));
    }
    Ok(limit as usize)
}
