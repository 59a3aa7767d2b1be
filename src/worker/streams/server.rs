//! Joins a stream to a web server in a job. The worker may be root, so it joins only a socket on which a process of that
//! job listens, and never one that someone else has opened at the same port or path.

use crate::{
    client::Stream,
    runner::{notebook, spool::Claim},
    sys::{process_table::ProcessTable, sockets},
};
use anyhow::Result;
use nix::{
    fcntl::{OFlag, open},
    sys::stat::Mode,
    unistd::Pid,
};
use std::{os::fd::AsRawFd, path::PathBuf};
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    net::{TcpStream, UnixStream},
    task::spawn_blocking,
};

pub struct JobServer {
    pub claim: Claim,
    pub tmpdir: PathBuf,
    /// Absent for the job's notebook.
    pub port: Option<u16>,
}

impl JobServer {
    /// First tells the head whether there is such a server.
    pub async fn join(self, mut head: Stream) -> Result<()> {
        let server = self.connect().await;
        head.write_all(format!("{}\n", server.is_some()).as_bytes())
            .await?;
        head.flush().await?;
        match server {
            Some(mut server) => _ = copy_bidirectional(&mut head, &mut server).await?,
            None => head.shutdown().await?,
        }
        Ok(())
    }

    async fn connect(&self) -> Option<Stream> {
        let supervisor = Pid::from_raw(self.claim.job_start()?.pid.cast_signed());
        let processes = move || ProcessTable::read().descendants_of(&[supervisor]);
        if let Some(port) = self.port {
            let address = spawn_blocking(move || sockets::listening_at(port, &processes()))
                .await
                .ok()??;
            let stream = TcpStream::connect(address).await.ok()?;
            _ = stream.set_nodelay(true);
            return Some(Box::new(stream));
        }
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let socket = open(&self.tmpdir.join(notebook::SOCKET), flags, Mode::empty()).ok()?;
        let stream = UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd()))
            .await
            .ok()?;
        let listener = Pid::from_raw(stream.peer_cred().ok()?.pid()?);
        let is_jobs = spawn_blocking(processes).await.ok()?.contains(&listener);
        is_jobs.then_some(Box::new(stream))
    }
}
