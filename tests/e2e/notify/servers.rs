//! A mock SMTP server and a mock webhook server, which record what they receive. Both listen on
//! the lab's own loopback address. This file also has the settings that point a head at them.

use crate::lab::{Lab, eventually};
use labq::wire::tokens::cryptography;
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::Value;
use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

pub const SMTP_PORT: u16 = 17125;
pub const WEB_PORT: u16 = 17126;
/// Stands for the part of a webhook's URL that gives the right to post.
pub const SECRET: &str = "s3cr3t";

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}
type Connection = BufReader<Box<dyn Stream>>;
pub type Tls = Option<Arc<ServerConfig>>;

/// The lab's own loopback address.
pub fn host(lab: &Lab) -> String {
    lab.http().split(['/', ':']).nth(3).unwrap().to_string()
}

/// The `[mail]` table of labq.toml for the SMTP server.
pub fn mail_table(lab: &Lab) -> String {
    format!(
        "[mail]\nsmtp = '{}'\nport = {SMTP_PORT}\ndomain = 'lab.test'\n",
        host(lab)
    )
}

/// A `[webhooks.NAME]` table of labq.toml for the webhook server.
pub fn webhook_table(lab: &Lab, name: &str) -> String {
    format!(
        "[webhooks.{name}]\nurl = 'http://{}:{WEB_PORT}/{name}/{SECRET}'\n",
        host(lab)
    )
}

/// A certificate for the lab's address, as PEM, and the settings to serve it with.
pub fn certificate(lab: &Lab) -> (String, Tls) {
    let generated = rcgen::generate_simple_self_signed([host(lab)]).unwrap();
    let key = PrivateKeyDer::try_from(generated.signing_key.serialize_der()).unwrap();
    let builder = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = builder
        .with_no_client_auth()
        .with_single_cert(vec![generated.cert.der().clone()], key);
    (generated.cert.pem(), Some(config.unwrap().into()))
}

/// Buffers the stream, and encrypts it if there are TLS settings.
fn wrap_stream(stream: impl Stream + 'static, tls: &Tls) -> Connection {
    BufReader::new(match tls {
        Some(tls) => Box::new(StreamOwned::new(
            ServerConnection::new(tls.clone()).unwrap(),
            stream,
        )),
        None => Box::new(stream),
    })
}

fn read_line(connection: &mut Connection) -> io::Result<String> {
    let mut line = String::new();
    match connection.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end_matches(['\r', '\n']).to_string()),
    }
}

fn write_line(connection: &mut Connection, text: &str) -> io::Result<()> {
    connection
        .get_mut()
        .write_all(format!("{text}\r\n").as_bytes())?;
    connection.get_mut().flush()
}

pub struct Server<T> {
    received: Mutex<Vec<T>>,
    /// While set, the answer to every post, or to every recipient whose address begins with "picky".
    pub refusal: Mutex<Option<&'static str>>,
}

impl<T: Clone + Send + 'static> Server<T> {
    fn start(
        lab: &Lab,
        port: u16,
        handle: impl Fn(&Self, TcpStream) -> io::Result<()> + Send + 'static,
    ) -> Arc<Self> {
        let listener = TcpListener::bind((host(lab), port)).unwrap();
        let server = Arc::new(Server {
            received: Mutex::default(),
            refusal: Mutex::default(),
        });
        let serving = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client may hang up at any point.
                _ = handle(&serving, stream);
            }
        });
        server
    }

    /// Removes and returns all that has arrived.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.received.lock().unwrap())
    }

    /// Waits for a message, and removes and returns the oldest.
    #[track_caller]
    pub fn next(&self) -> T {
        eventually("a message arrives", || {
            let mut received = self.received.lock().unwrap();
            (!received.is_empty()).then(|| received.remove(0))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub to: String,
    pub login: Option<String>,
    pub headers: String,
    pub body: String,
}

impl Mail {
    pub fn subject(&self) -> &str {
        self.headers
            .lines()
            .find_map(|line| line.strip_prefix("Subject: "))
            .unwrap()
    }
}

/// Starts the SMTP server. With `tls`, it offers STARTTLS, and a login only after that.
pub fn smtp(lab: &Lab, tls: Tls) -> Arc<Server<Mail>> {
    Server::start(lab, SMTP_PORT, move |server, stream| {
        let mut connection = wrap_stream(stream, &None);
        let mut mail = Mail::default();
        let mut offers_starttls = tls.is_some();
        write_line(&mut connection, "220 ready")?;
        loop {
            let line = read_line(&mut connection)?;
            let answer = match line.split(' ').next().unwrap() {
                "EHLO" if offers_starttls => "250-hello\r\n250 STARTTLS",
                "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                "STARTTLS" => {
                    write_line(&mut connection, "220 go on")?;
                    connection = wrap_stream(connection.into_inner(), &tls);
                    offers_starttls = false;
                    continue;
                }
                "AUTH" => {
                    mail.login = line.rsplit(' ').next().map(str::to_string);
                    "235 welcome"
                }
                "RCPT" => {
                    mail.to += line.split(['<', '>']).nth(1).unwrap();
                    match *server.refusal.lock().unwrap() {
                        Some(refusal) if mail.to.starts_with("picky") => refusal,
                        _ => "250 ok",
                    }
                }
                "DATA" => {
                    write_line(&mut connection, "354 go on")?;
                    let mut text = String::new();
                    while !text.ends_with("\n.\n") {
                        text += &(read_line(&mut connection)? + "\n");
                    }
                    let (headers, body) = text.split_once("\n\n").unwrap();
                    mail.headers = headers.replace("\n ", " ");
                    mail.body = body.replace("=\n", "");
                    server
                        .received
                        .lock()
                        .unwrap()
                        .push(std::mem::take(&mut mail));
                    "250 kept"
                }
                "QUIT" => return write_line(&mut connection, "221 bye"),
                _ => "250 ok",
            };
            write_line(&mut connection, answer)?;
        }
    })
}

#[derive(Clone, Debug)]
pub struct Post {
    pub hook: String,
    pub body: Value,
}

/// Starts the webhook server. It answers 404 unless a request is a JSON post with the secret.
pub fn web(lab: &Lab, tls: Tls) -> Arc<Server<Post>> {
    Server::start(lab, WEB_PORT, move |server, stream| {
        let mut connection = wrap_stream(stream, &tls);
        let mut head = String::new();
        while !head.ends_with("\n\n") {
            head += &(read_line(&mut connection)?.to_lowercase() + "\n");
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        connection.read_exact(&mut body)?;
        let is_valid =
            head.starts_with("post ") && head.contains(SECRET) && head.contains("application/json");
        let mut refusal = *server.refusal.lock().unwrap();
        if refusal.is_none() && !is_valid {
            refusal = Some("404 Not Found");
        }
        if refusal.is_none() {
            let hook = head.split('/').nth(1).unwrap().to_string();
            server.received.lock().unwrap().push(Post {
                hook,
                body: serde_json::from_slice(&body)?,
            });
        }
        write_line(
            &mut connection,
            &format!(
                "HTTP/1.1 {}\r\ncontent-length: 0\r\n",
                refusal.unwrap_or("200 OK")
            ),
        )
    })
}
