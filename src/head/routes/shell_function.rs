//! Fills in `shell_function.sh`, with which a laptop that has only curl submits and watches jobs.

use super::download;
use crate::head::Head;

/// `None` if the head listens on no port.
pub fn for_token(head: &Head, id: u64, token: &str) -> Option<String> {
    let address = head
        .listening
        .iter()
        .min_by_key(|address| (address.is_loopback(), !address.tls))?;
    let (options, url) = if address.tls {
        download::pinned_curl(head, address)
    } else {
        (
            "--noproxy '*'".to_string(),
            format!("http://{}", address.authority_for_others()),
        )
    };
    let mut text = include_str!("shell_function.sh")
        .replace("#!/bin/sh\n", "")
        .replace("@ID@", &id.to_string())
        .replace("@TOKEN@", token);
    if address.is_loopback() {
        let port = address.bound().port();
        text.insert_str(
            0,
            &format!(
                "# The head listens only on its own box, so first run: ssh -L {0}:{1} BOX\n",
                port,
                address.bound()
            ),
        );
    }
    Some(text.replace("@OPTIONS@", &options).replace("@URL@", &url))
}
