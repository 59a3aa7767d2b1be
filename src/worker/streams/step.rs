//! Joining a step's client to that step's supervisor, or to the output that the supervisor has left in the spool. The
//! worker only copies bytes, so nothing is lost if it dies.

use crate::{
    client::Stream,
    runner::spool::Claim,
    wire::step_stream::{self, ToClient, ToStepSupervisor},
};
use anyhow::Result;
use futures_util::StreamExt;
use std::{fs, time::Duration};
use tokio::{io::AsyncWriteExt, task::spawn_blocking, time::Instant};
use tokio_util::codec::FramedRead;

/// How long a supervisor is waited for. After that the client asks again.
const START_TIMEOUT: Duration = Duration::from_secs(5);
pub async fn serve(mut head: Stream, claim: &Claim, number: u32, has_ended: bool) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < START_TIMEOUT {
        // In this order: a supervisor leaves its file before it goes.
        if let Ok(supervisor) = claim.connect_to_step(number) {
            return join(head, supervisor).await;
        }
        let path = claim.unread(number);
        if let Ok(frames) = spawn_blocking(move || fs::read(path)).await? {
            return replay(head, &frames, claim, number).await;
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

async fn join(mut head: Stream, mut supervisor: tokio::net::UnixStream) -> Result<()> {
    let size = step_stream::CHUNK_BYTES;
    tokio::io::copy_bidirectional_with_sizes(&mut head, &mut supervisor, size, size).await?;
    Ok(())
}

/// The client passes over what it has already.
async fn replay(head: Stream, frames: &[u8], claim: &Claim, number: u32) -> Result<()> {
    let (reader, mut writer) = tokio::io::split(head);
    let listen = async {
        let mut messages = FramedRead::new(reader, step_stream::codec());
        while let Some(Ok(frame)) = messages.next().await {
            if let Ok((ToStepSupervisor::Done, _)) = step_stream::decode(frame) {
                _ = fs::remove_file(claim.unread(number));
                // While the attempt lives, another supervisor may be about to write there.
                if !claim.dir().exists() {
                    _ = fs::remove_dir(claim.unread_dir());
                }
            }
        }
    };
    let speak = async { writer.write_all(frames).await.and(writer.flush().await) };
    Ok(tokio::join!(speak, listen).0?)
}
