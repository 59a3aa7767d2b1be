//! A command that runs beside the test.

use super::{folder::Lab, wait::eventually};
use std::process::{Child, Stdio};

/// It is killed if the test ends first.
pub struct Background(pub Child);

impl Background {
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.0.id().cast_signed()),
            signal,
        )
        .unwrap();
    }

    #[track_caller]
    pub fn status(&mut self) -> i32 {
        eventually("the command exits", || self.0.try_wait().unwrap())
            .code()
            .unwrap_or(-1)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Lab {
    /// The shell that reads the line becomes its command.
    pub fn background(&self, line: &str) -> Background {
        Background(
            self.command("bash")
                .args(["-c", &format!("exec {line}")])
                .stdin(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}
