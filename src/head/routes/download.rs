//! The head's own executable, and the line with which a new box fetches and installs it.

use super::extract::Path;
use crate::{
    head::{Head, address::Address},
    model::{Code, Refusal},
    wire::tokens::PINNED_NAME,
};
use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use std::env::consts::ARCH;
use tokio_util::io::ReaderStream;

/// It needs no token: the file holds no secret, and the line must still upgrade a box after its token is spent.
pub async fn executable(Path(name): Path<String>) -> Result<Response, Refusal> {
    if name != format!("labq-{ARCH}") {
        return Err(Code::NotFound.because(format!(
            "the head has only labq-{ARCH}; for another machine, build labq there"
        )));
    }
    let unreadable =
        |error| Code::Unavailable.because(format!("the head cannot read its executable: {error}"));
    // The release that is running, even if its file has been replaced.
    let file = tokio::fs::File::open("/proc/self/exe")
        .await
        .map_err(unreadable)?;
    let length = file.metadata().await.map_err(unreadable)?.len().to_string();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_LENGTH, &length),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 18)),
    )
        .into_response())
}

/// The options with which curl accepts this head and no other, and the URL to use with them.
///
/// `-k` turns off only the search for an authority: curl still holds the server to the pinned key.
pub fn pinned_curl(head: &Head, address: &Address) -> (String, String) {
    let place = address.authority_for_others();
    let options = format!("-k --noproxy '*' --pinnedpubkey sha256//{}", head.key_pin);
    // Beside an admin's certificate, the head shows its own only to those who ask for it by name.
    match head.first_config.tls {
        Some(_) => (
            format!("{options} --connect-to '::{place}'"),
            format!("https://{PINNED_NAME}"),
        ),
        None => (options, format!("https://{place}")),
    }
}

/// `echo` is part of the shell, so the token is in no process's arguments, and not in sudo's log.
pub fn install_line(head: &Head, address: &Address, token: &str) -> String {
    let (options, url) = pinned_curl(head, address);
    format!(
        "f=$(mktemp) && curl -fsS {options} -o \"$f\" \"{url}/download/labq-$(uname -m)\" && chmod +x \"$f\" && \
         echo {token} | sudo \"$f\" install --worker --join -"
    )
}
