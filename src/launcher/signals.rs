//! Catches the signals that reach a command while its ranks run elsewhere, and says who sent each, so that no rank gets
//! one twice.

use crate::{
    model::{Code, Refusal},
    sys::signals::{JOB_WIDE, is_ignored_by},
};
use nix::sys::{
    signal::{SigSet, Signal},
    signalfd::{SfdFlags, SignalFd},
};
use std::io;
use tokio::io::unix::AsyncFd;

pub struct Signals(AsyncFd<SignalFd>);

#[derive(Clone, Copy)]
pub struct CaughtSignal {
    pub number: i32,
    /// The job's supervisor has sent it to the ranks too.
    pub is_job_wide: bool,
    /// The terminal has sent it to every process in the foreground.
    pub is_from_terminal: bool,
}

impl Signals {
    pub fn catch() -> Result<Signals, Refusal> {
        use Signal::{
            SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU,
        };
        let always = [
            SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGXCPU, SIGWINCH,
        ];
        let mut caught = SigSet::from_iter(always);
        // Under nohup, SIGHUP must stay ignored.
        if !is_ignored_by(nix::unistd::Pid::this(), libc::SIGHUP) {
            caught.add(SIGHUP);
        }
        let open = || {
            caught.thread_block()?;
            let source =
                SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
            // SAFETY: a `SignalFd` owns its one descriptor, which stays open until it is dropped.
            unsafe { AsyncFd::register(source) }.map_err(io::Error::from)
        };
        open()
            .map(Signals)
            .map_err(|error| Code::Unavailable.because(format!("cannot catch signals: {error}")))
    }

    pub async fn next(&self) -> CaughtSignal {
        let read = |source: &SignalFd| {
            source
                .read_signal()?
                .ok_or(io::Error::from(io::ErrorKind::WouldBlock))
        };
        let Ok(info) = self.0.async_io(tokio::io::Interest::READABLE, read).await else {
            return std::future::pending().await;
        };
        CaughtSignal {
            number: info.ssi_signo.cast_signed(),
            is_job_wide: info.ssi_code == libc::SI_QUEUE && info.ssi_ptr == JOB_WIDE as u64,
            is_from_terminal: info.ssi_code == libc::SI_KERNEL,
        }
    }

    /// The result of `work`, or the exit status for a signal that asks the command to end first.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, u8> {
        let ending = async {
            loop {
                let number = self.next().await.number;
                if [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP].contains(&number) {
                    return 128 + number as u8;
                }
            }
        };
        tokio::select! {
            result = work => Ok(result),
            status = ending => Err(status),
        }
    }
}
