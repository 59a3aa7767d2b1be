//! A registry with one image, on loopback.

use serde_json::json;
use sha2::{Digest, Sha256};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Registry {
    pub address: String,
    layer_downloads: Arc<AtomicUsize>,
}

fn digest(bytes: &[u8]) -> String {
    let hash = Sha256::digest(bytes);
    let digits: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{digits}")
}

impl Registry {
    /// Serves `lab/tool:1`, whose files are the tar archive `layer`.
    pub fn start(layer: Vec<u8>) -> Registry {
        let architecture = std::env::consts::ARCH
            .replace("x86_64", "amd64")
            .replace("aarch64", "arm64");
        let config = json!({
            "architecture": architecture, "os": "linux",
            "config": {"Env": ["PATH=/bin", "COLOUR=image", "SHAPE=image"], "Entrypoint": ["/bin/echo", "entered"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]},
        })
        .to_string();
        let blob = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(bytes), "size": bytes.len()});
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST_TYPE,
            "config": blob("config.v1+json", config.as_bytes()), "layers": [blob("layer.v1.tar", &layer)],
        })
        .to_string();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Registry {
            address: listener.local_addr().unwrap().to_string(),
            layer_downloads: Arc::default(),
        };
        let downloads = registry.layer_downloads.clone();
        let [layer_path, config_path] = [&layer[..], config.as_bytes()]
            .map(|bytes| format!("/v2/lab/tool/blobs/{}", digest(bytes)));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(stream.try_clone().unwrap());
                // Clients try TLS first.
                let is_http = reader
                    .fill_buf()
                    .is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase));
                let lines = reader.lines().map_while(Result::ok);
                let request: Vec<String> = if is_http {
                    lines.take_while(|line| !line.is_empty()).collect()
                } else {
                    Vec::new()
                };
                let path = request.first().and_then(|line| line.split(' ').nth(1));
                let (status, body) = match path.unwrap_or_default() {
                    "/v2/" => (200, &b"{}"[..]),
                    "/v2/lab/tool/manifests/1" => (200, manifest.as_bytes()),
                    path if path == config_path => (200, config.as_bytes()),
                    path if path == layer_path => {
                        downloads.fetch_add(1, Ordering::SeqCst);
                        (200, &layer[..])
                    }
                    _ => (404, &br#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#[..]),
                };
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {status} -\r\nContent-Type: {MANIFEST_TYPE}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
                );
                _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        registry
    }

    pub fn layer_downloads(&self) -> usize {
        self.layer_downloads.load(Ordering::SeqCst)
    }
}
