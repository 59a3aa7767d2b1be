//! The text that a daemon prints once it is ready: what it offers, and how to use it. The link that logs in to the page
//! is printed only where other users cannot read it.

use crate::{head::Head, terminal, worker::Worker};
use std::{
    env, fs,
    io::{self, IsTerminal},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

/// Whether standard output is a terminal, a pipe, or a file that is closed to others. The journal is a socket.
fn output_is_private() -> io::Result<bool> {
    const OUTPUT: &str = "/proc/self/fd/1";
    let output = fs::metadata(OUTPUT)?;
    if !output.is_file() {
        return Ok(io::stdout().is_terminal() || output.file_type().is_fifo());
    }
    let is_closed =
        |folder: &Path| fs::metadata(folder).is_ok_and(|folder| folder.mode() & 0o011 == 0);
    Ok(output.mode() & 0o044 == 0 || fs::read_link(OUTPUT)?.ancestors().skip(1).any(is_closed))
}

pub async fn text(
    head: Option<&Head>,
    worker: Option<&Worker>,
    socket: &Path,
    own_socket: bool,
) -> String {
    let is_service =
        env::var_os("INVOCATION_ID").is_some() && env::var_os("NOTIFY_SOCKET").is_some();
    let mut rows = Vec::new();
    let mut row = |name: &'static str, text: String| rows.push((name, text));
    let socket = socket.display().to_string();
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    if let Some(worker) = worker {
        row(
            "Node",
            format!(
                "{}: {}",
                worker.membership.name,
                terminal::inventory::describe(&worker.inventory)
            ),
        );
    }
    if let Some(head) = head {
        row("Listening", head.urls().join(" "));
        // The link would let in whoever can read it.
        let link = if output_is_private().unwrap_or(false) {
            head.login_link().await.ok()
        } else {
            None
        };
        row(
            "Page",
            link.unwrap_or_else(|| "`labq web` prints a link".to_string()),
        );
        row(
            "Try",
            format!(
                "curl --unix-socket {} --data-binary 'echo hello' http://labq/api/v1/jobs",
                quoted(&socket)
            ),
        );
    }
    if own_socket && !is_service {
        row(
            "Commands",
            format!("export LABQ_URL={}", quoted(&format!("unix:{socket}"))),
        );
    }
    terminal::list("labq is ready.", rows)
}
