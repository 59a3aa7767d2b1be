//! The results of commands and HTTP requests, and assertions on them. An assertion that fails
//! prints the whole result.

use serde_json::Value;
use std::{
    io::Write,
    process::{Command, Stdio},
};

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The exit status and output of a command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// -1 if a signal ended the command.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs the command to its end, with empty input.
    pub fn of(command: &mut Command) -> Ran {
        Ran::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Ran {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        // Writing and reading in one thread would deadlock once a pipe is full.
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    /// Asserts success, and parses the standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts this exit status, and that the standard error contains `message`.
    #[track_caller]
    pub fn fails(self, status: i32, message: &str) {
        assert!(
            self.status == status && self.stderr.contains(message),
            "expected {status}, {message:?}: {self:#?}"
        );
    }
}

/// An HTTP response, as curl received it.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    /// Runs a curl command with `input` on its standard input.
    pub fn of(curl: &mut Command, input: &[u8]) -> Reply {
        curl.args(["-sS", "--globoff", "--noproxy", "*", "-w", "%{http_code}"]);
        let output = Ran::with_input(curl, input).ok();
        let (body, status) = output.split_at(output.len() - 3);
        Reply {
            status: status.parse().unwrap(),
            body: body.to_string(),
        }
    }

    /// Asserts success, and parses the body.
    #[track_caller]
    pub fn json(self) -> Value {
        assert!(self.status < 300, "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// Asserts a problem document with this status, whose `detail` contains `message`.
    #[track_caller]
    pub fn refused(self, status: u16, message: &str) {
        let problem: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let has_message = problem["detail"]
            .as_str()
            .is_some_and(|detail| detail.contains(message));
        assert!(
            self.status == status && problem["status"] == status && has_message,
            "expected {status}, {message:?}: {self:#?}"
        );
    }
}
