//! Sending a log to the head, on a connection of its own.

use crate::{
    client::Client,
    model::Accounts,
    runner,
    wire::link::{LogRequest, RAW_STREAM},
};
use anyhow::{Context, Result};
use std::process::Stdio;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub async fn send(
    client: Client,
    accounts: Accounts,
    id: String,
    request: LogRequest,
) -> Result<()> {
    let stream = client
        .upgrade(
            client.request(hyper::Method::GET, "link/stream", &[("id", id)])?,
            RAW_STREAM,
        )
        .await?;
    let (mut from_head, mut to_head) = tokio::io::split(stream);
    let mut command = runner::helper(runner::READ_LOG);
    command
        .args([
            serde_json::to_string(&accounts)?,
            serde_json::to_string(&request)?,
        ])
        .env_clear();
    command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
    let mut reader = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut finish = reader.stdin.take();
    let mut output = reader.stdout.take().context("the reader has no output")?;
    // A byte from the head means that the job has ended, and the stream's end that nobody listens any more.
    let listen = async {
        while from_head.read_u8().await.is_ok() {
            finish.take();
        }
    };
    tokio::select! {
        copied = tokio::io::copy(&mut output, &mut to_head) => { copied?; }
        () = listen => {}
    }
    Ok(to_head.shutdown().await?)
}
