//! Joining a step's client, by way of the head, to that step's keeper.

use crate::{
    client::{Client, Stream},
    runner::spool::Claim,
    wire::{
        link::RAW_STREAM,
        step_stream::{self, ToClient, ToStepSupervisor},
    },
};
use anyhow::Result;
use futures_util::StreamExt;
use std::{fs, time::Duration};
use tokio::{io::AsyncWriteExt, task::spawn_blocking, time::Instant};
use tokio_util::codec::FramedRead;

/// How long a keeper is waited for. After that the client asks again.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long output that nobody fetched outlives the head's record of its job's end.
const UNREAD_LIFETIME: Duration = Duration::from_secs(3600);

pub async fn serve(
    client: Client,
    id: String,
    claim: Claim,
    number: u32,
    has_ended: bool,
) -> Result<()> {
    let mut head = client
        .upgrade(
            client.request(hyper::Method::GET, "link/stream", &[("id", id)])?,
            RAW_STREAM,
        )
        .await?;
    let began = Instant::now();
    while began.elapsed() < START_TIMEOUT {
        // In this order: a keeper leaves its file before it goes.
        if let Ok(keeper) = claim.connect_to_step(number) {
            return join(head, keeper).await;
        }
        let path = claim.unread(number);
        if let Ok(frames) = spawn_blocking(move || fs::read(path)).await? {
            return replay(head, &frames, &claim, number).await;
        }
        if has_ended {
            head.write_all(&step_stream::encode(&ToClient::Gone, &[]))
                .await?;
            break;
        }
        tokio::time::sleep(
            (began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        )
        .await;
    }
    Ok(head.shutdown().await?)
}

async fn join(mut head: Stream, mut keeper: tokio::net::UnixStream) -> Result<()> {
    let size = step_stream::CHUNK_BYTES;
    Ok(
        tokio::io::copy_bidirectional_with_sizes(&mut head, &mut keeper, size, size)
            .await
            .map(drop)?,
    )
}

/// The client passes over what it has already.
async fn replay(head: Stream, frames: &[u8], claim: &Claim, number: u32) -> Result<()> {
    let (reader, mut writer) = tokio::io::split(head);
    let listen = async {
        let mut messages = FramedRead::new(reader, step_stream::codec());
        while let Some(Ok(frame)) = messages.next().await {
            if let Ok((ToStepSupervisor::Done, _)) = step_stream::decode(frame) {
                _ = fs::remove_file(claim.unread(number));
                // While the attempt lives, another keeper may be about to write there.
                _ = (!claim.dir().exists()).then(|| fs::remove_dir(claim.unread_dir()));
            }
        }
    };
    let speak = async { writer.write_all(frames).await.and(writer.flush().await) };
    Ok(tokio::join!(speak, listen).0?)
}

pub fn expire_unread(claim: &Claim) {
    let dir = claim.unread_dir();
    if dir.exists() && fs::remove_dir(&dir).is_err() {
        tokio::spawn(async move {
            tokio::time::sleep(UNREAD_LIFETIME).await;
            spawn_blocking(move || fs::remove_dir_all(dir));
        });
    }
}
