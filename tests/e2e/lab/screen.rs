//! A real pseudo-terminal, for a test to type into and read.

use super::{background::Background, folder::Lab, wait::until};
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::termios::{LocalFlags, tcgetattr},
};
use std::{
    fs::File,
    io::{Read, Write},
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
};

/// A person's terminal, with a command in its foreground.
pub struct Screen {
    pub command: Background,
    pub master: File,
    pub path: String,
    /// What was shown, from the end of the last thing that was looked for.
    unread: String,
}

impl Screen {
    pub fn open(lab: &Lab, line: &str) -> Screen {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        let path = ptsname_r(&master).unwrap();
        let slave = || {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NOCTTY)
                .open(&path)
                .unwrap()
        };
        let mut command = lab.command("setsid");
        command.args([
            "--ctty",
            "sh",
            "-c",
            &format!("stty rows 30 cols 100; exec {line}"),
        ]);
        command
            .envs([("TERM", "dumb"), ("SHELL", "/bin/bash")])
            .stdin(slave())
            .stdout(slave())
            .stderr(slave());
        let command = Background(command.spawn().unwrap());
        Screen {
            command,
            master: OwnedFd::from(master).into(),
            path,
            unread: String::new(),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            let mut bytes = Vec::new();
            _ = self.master.read_to_end(&mut bytes);
            print!("{}", String::from_utf8_lossy(&bytes));
            self.unread += &String::from_utf8_lossy(&bytes);
            let Some(at) = self.unread.find(text) else {
                return false;
            };
            self.unread.drain(..at + text.len());
            true
        });
    }

    /// The answer must not be part of the line, which is echoed.
    #[track_caller]
    pub fn answers(&mut self, line: &str, answer: &str) {
        self.press(&format!("{line}\n"));
        self.shows(answer);
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(&self.master)
            .unwrap()
            .local_flags
            .contains(LocalFlags::ECHO)
    }
}
