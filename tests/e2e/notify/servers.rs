//! An SMTP server and a web server that keep what they are sent.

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

pub fn mail_table(lab: &Lab) -> String {
    format!(
        "[mail]\nsmtp = '{}'\nport = {SMTP_PORT}\ndomain = 'lab.test'\n",
        host(lab)
    )
}

pub fn webhook_table(lab: &Lab, name: &str) -> String {
    format!(
        "[webhooks.{name}]\nurl = 'http://{}:{WEB_PORT}/{name}/{SECRET}'\n",
        host(lab)
    )
}

/// A certificate for the lab's address, as PEM, and the settings to serve it with.
pub fn certificate(lab: &Lab) -> (String, Tls) {
    let made = rcgen::generate_simple_self_signed([host(lab)]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let builder = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = builder
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    (made.cert.pem(), Some(config.unwrap().into()))
}

fn encrypted(stream: impl Stream + 'static, tls: &Tls) -> Connection {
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

fn say(connection: &mut Connection, text: &str) -> io::Result<()> {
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
        talk: impl Fn(&Self, TcpStream) -> io::Result<()> + Send + 'static,
    ) -> Arc<Self> {
        let listener = TcpListener::bind((host(lab), port)).unwrap();
        let server = Arc::new(Server {
            received: Mutex::default(),
            refusal: Mutex::default(),
        });
        let serving = server.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| _ = talk(&serving, stream))
        });
        server
    }

    /// All that has come since the last call.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.received.lock().unwrap())
    }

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

/// With `tls`, it offers STARTTLS, and a login only after that.
pub fn smtp(lab: &Lab, tls: Tls) -> Arc<Server<Mail>> {
    Server::start(lab, SMTP_PORT, move |server, stream| {
        let mut connection = encrypted(stream, &None);
        let mut mail = Mail::default();
        let mut plain = tls.is_some();
        say(&mut connection, "220 ready")?;
        loop {
            let line = read_line(&mut connection)?;
            let answer = match line.split(' ').next().unwrap() {
                "EHLO" if plain => "250-hello\r\n250 STARTTLS",
                "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                "STARTTLS" => {
                    say(&mut connection, "220 go on")?;
                    connection = encrypted(connection.into_inner(), &tls);
                    plain = false;
                    continue;
                }
                "AUTH" => {
                    mail.login = line.rsplit(' ').next().map(str::to_string);
                    "235 welcome"
                }
                "RCPT" => {
                    mail.to += line.split(['<', '>']).nth(1).unwrap();
                    server
                        .refusal
                        .lock()
                        .unwrap()
                        .filter(|_| mail.to.starts_with("picky"))
                        .unwrap_or("250 ok")
                }
                "DATA" => {
                    say(&mut connection, "354 go on")?;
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
                "QUIT" => return say(&mut connection, "221 bye"),
                _ => "250 ok",
            };
            say(&mut connection, answer)?;
        }
    })
}

#[derive(Clone, Debug)]
pub struct Post {
    pub hook: String,
    pub body: Value,
}

pub fn web(lab: &Lab, tls: Tls) -> Arc<Server<Post>> {
    Server::start(lab, WEB_PORT, move |server, stream| {
        let mut connection = encrypted(stream, &tls);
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
        let is_proper =
            head.starts_with("post ") && head.contains(SECRET) && head.contains("application/json");
        let refusal = server
            .refusal
            .lock()
            .unwrap()
            .or((!is_proper).then_some("404 Not Found"));
        if refusal.is_none() {
            let hook = head.split('/').nth(1).unwrap().to_string();
            server.received.lock().unwrap().push(Post {
                hook,
                body: serde_json::from_slice(&body)?,
            });
        }
        say(
            &mut connection,
            &format!(
                "HTTP/1.1 {}\r\ncontent-length: 0\r\n",
                refusal.unwrap_or("200 OK")
            ),
        )
    })
}
