//! Fetching a large file from the head.

use crate::{
    client::{Client, Error},
    model::Code,
};
use http_body_util::BodyExt;
use hyper::Method;
use serde::Serialize;
use std::{fs::File, io, os::unix::fs::PermissionsExt, path::Path, time::Duration};
use tempfile::NamedTempFile;
use tokio::{task::block_in_place, time::timeout};

/// Before asking again, after an error that [`is_passing`].
pub const PAUSE: Duration = Duration::from_secs(1);
const MAX_STALL: Duration = Duration::from_secs(60);

fn broke_off() -> Error {
    Error::Unreachable("the download broke off".into())
}

pub fn is_passing(error: &Error) -> bool {
    matches!(error.code(), Code::HeadUnreachable | Code::Unavailable)
}

/// The error is an [`Error`] of the client's, unless `write` has failed.
pub async fn receive(
    client: &Client,
    route: &str,
    query: &impl Serialize,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> anyhow::Result<()> {
    let request = client.request(Method::GET, route, query)?;
    let mut body = client.open(&request).await?.into_body();
    while let Some(frame) = timeout(MAX_STALL, body.frame())
        .await
        .map_err(|_| broke_off())?
    {
        let bytes = frame.map_err(|_| broke_off())?.into_data();
        block_in_place(|| write(&bytes.unwrap_or_default()))?;
    }
    Ok(())
}

/// Gives a whole download its name. Anyone who can reach that may read it.
pub fn keep(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let file: &File = draft.as_file();
    file.set_permissions(PermissionsExt::from_mode(0o444))?;
    block_in_place(|| file.sync_all())?;
    draft.persist(path)?;
    Ok(())
}
