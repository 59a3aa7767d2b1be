//! Running `labq`, a shell or curl against a lab. Of the test's own environment, a command gets
//! only PATH, so it cannot reach another lab by accident.

use super::{
    folder::Lab,
    output::{Ran, Reply},
};
use serde_json::Value;
use std::{ffi::OsStr, process::Command};

/// Splits a line into arguments, as a shell would.
fn words(line: &str) -> Vec<String> {
    shlex::split(line).expect("the line is quoted as for a shell")
}

/// The user who runs the tests, and so owns their jobs.
pub fn own_user() -> String {
    labq::sys::places::own_user()
}

impl Lab {
    /// A command that would run in the working folder and talk to this lab's head.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited_path = std::env::var("PATH").unwrap();
        let path = format!("{}:{inherited_path}", self.dir("bin").display());
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.path(""))
            .env("HOME", self.path(""))
            .env("PATH", path)
            .env("LABQ_URL", format!("unix:{}", self.socket("head")));
        command
    }

    pub fn labq_command(&self, arguments: &str) -> Command {
        let mut command = self.command("labq");
        command.args(words(arguments));
        command
    }

    /// Runs `labq`. The arguments are quoted as for a shell, but nothing is expanded.
    pub fn labq(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.labq_command(arguments))
    }

    /// Runs a line of bash.
    pub fn shell(&self, line: &str) -> Ran {
        Ran::of(self.command("bash").args(["-c", line]))
    }

    /// Sends a request over the head's Unix socket. `path` is below `/api/v1/`.
    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        let body = body.as_ref();
        let mut curl = self.command("curl");
        curl.args(["--unix-socket", &self.socket("head"), "-X", method]);
        curl.arg(format!("http://labq/api/v1/{path}"));
        if !body.is_empty() {
            curl.args(["--data-binary", "@-"]);
        }
        Reply::of(&mut curl, body)
    }

    /// The JSON from a GET that must succeed.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").json()
    }
}
