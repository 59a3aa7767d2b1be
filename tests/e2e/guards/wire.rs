//! HTTP by hand, for what curl does not do: keeping a connection open, and not reading from it.

use crate::lab::{Lab, Reply};
use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    time::Duration,
};

/// Less than the half minute after which the head closes an idle connection anyway.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(25));

pub trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

pub struct Wire {
    stream: BufReader<Box<dyn Duplex>>,
    /// Of the last answer.
    pub headers: String,
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

/// One call over TCP. Each of the headers ends its line.
pub fn call(lab: &Lab, headers: &str, line: &str, body: &str) -> Reply {
    Wire::tcp(lab).call(headers, line, body)
}

impl Wire {
    pub fn tcp(lab: &Lab) -> Wire {
        let stream = TcpStream::connect(lab.http().trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(TIMEOUT).unwrap();
        Wire {
            stream: BufReader::new(Box::new(stream)),
            headers: String::new(),
        }
    }

    pub fn unix(lab: &Lab, daemon: &str) -> Wire {
        let stream = UnixStream::connect(lab.socket(daemon)).unwrap();
        stream.set_read_timeout(TIMEOUT).unwrap();
        Wire {
            stream: BufReader::new(Box::new(stream)),
            headers: String::new(),
        }
    }

    pub fn send(&mut self, text: &str) {
        self.stream.get_mut().write_all(text.as_bytes()).unwrap();
    }

    /// `line` is a method and a path, which is below `/api/v1/` unless it is absolute.
    pub fn call(&mut self, headers: &str, line: &str, body: &str) -> Reply {
        self.try_call(headers, line, body)
            .unwrap_or_else(|| panic!("no answer to {line:.100}"))
    }

    pub fn try_call(&mut self, headers: &str, line: &str, body: &str) -> Option<Reply> {
        let (method, path) = line.split_once(' ').unwrap();
        let base = if path.starts_with('/') {
            ""
        } else {
            "/api/v1/"
        };
        let length = body.len();
        let request = format!(
            "{method} {base}{path} HTTP/1.1\r\nHost: labq\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        );
        // A refusal may come before all is sent.
        _ = self.stream.get_mut().write_all(request.as_bytes());
        self.answer()
    }

    /// A body of no stated length is left unread.
    pub fn answer(&mut self) -> Option<Reply> {
        self.headers.clear();
        while !self.headers.ends_with("\r\n\r\n") {
            self.stream
                .read_line(&mut self.headers)
                .ok()
                .filter(|&size| size > 0)?;
        }
        let mut body = vec![
            0;
            self.header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        self.stream.read_exact(&mut body).unwrap();
        Some(Reply {
            status: self.headers[9..12].parse().unwrap(),
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn await_close(mut self) {
        let began = std::time::Instant::now();
        loop {
            match self.stream.read(&mut [0; 4096]) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return,
                read => assert!(
                    read.is_ok() && Some(began.elapsed()) < TIMEOUT,
                    "the connection is still open"
                ),
            }
        }
    }
}
