//! Takes a forwarded task from its submission to its results. A step that fails is tried again for as long as it takes.

use super::{
    connection::{Connection, Failure, Script, WITH_FILES},
    files, own_settings,
    poll::{CHUNK_BYTES, Poller, Question},
    record,
    submit::{self, Answer},
};
use crate::{
    model::{RemoteEnd, RemoteStatus, RemoteTrouble},
    runner::spool::{Claim, ForwarderPlan},
    sys,
};
use anyhow::{Context, Result};
use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    thread,
    time::{Duration, Instant},
};

const TICK: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A job's record may take a while to reach sacct.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(1800);
const FORGOTTEN_WITHOUT_SACCT: Duration = Duration::from_secs(86_400);
/// A command that keeps failing on the files of a job that has ended is given up after so many tries.
const TRIES_FOR_RESULTS: u32 = 8;
const LOG_NAMES: [&str; 2] = ["out", "err"];
const REST_OF_LOG: &str =
    r#"[[ ! -f $base/jobs/$key/$log ]] || tail -c "+$((offset + 1))" "$base/jobs/$key/$log""#;
/// Of a refusal, the status has this much, and the log all.
const REFUSAL_CHARS: usize = 3000;

/// One of the job's logs in the lab.
struct Log {
    file: File,
    /// Of the one there.
    offset: u64,
    /// There may be more there than a query brings.
    is_behind: bool,
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.offset += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Forwarder<'a> {
    claim: &'a Claim,
    plan: &'a ForwarderPlan,
    connection: Connection,
    status: RemoteStatus,
    reported: Option<RemoteStatus>,
    logs: [Log; 2],
    /// Of this job's own last call, with the pause that follows.
    failure: Option<(String, Instant)>,
    failures: u32,
}

/// `claim` is the attempt's folder in the spool.
pub fn run(claim: &Claim, logs_in_home: bool) -> Result<u8> {
    let mut plan = claim
        .forwarder_plan()
        .context("the forwarder has no plan")?;
    let log = |file: std::os::fd::OwnedFd| Log {
        file: file.into(),
        offset: 0,
        is_behind: false,
    };
    if logs_in_home {
        plan.batch.use_fallback_logs();
    }
    let status = RemoteStatus {
        logs_in_home,
        ..plan.job.status.clone()
    };
    let connection = match Connection::to(&plan.job.login) {
        Err(error) if !plan.job.may_exist => {
            let end = Some(RemoteEnd::Refused(format!("{error:#}")));
            claim.put_remote_status(&RemoteStatus { end, ..status })?;
            return Err(error);
        }
        connection => connection?,
    };
    let mut forwarder = Forwarder {
        claim,
        plan: &plan,
        connection,
        status,
        reported: None,
        logs: [
            log(io::stdout().as_fd().try_clone_to_owned()?),
            log(io::stderr().as_fd().try_clone_to_owned()?),
        ],
        failure: None,
        failures: 0,
    };
    let end = match forwarder.submit()? {
        Some(end) => end,
        None => {
            let end = forwarder.watch()?;
            match forwarder.fetch_results()? {
                Some(error) => RemoteEnd::ResultsLeft(end.into(), error),
                None => end,
            }
        }
    };
    forwarder.status.end = Some(end);
    forwarder.report(None)?;
    Ok(0)
}

impl Forwarder<'_> {
    fn is_cancelled(&self) -> bool {
        self.plan.forwarding.is_cancelled || self.claim.is_cancelled()
    }

    fn report(&mut self, trouble: Option<RemoteTrouble>) -> io::Result<()> {
        self.status.trouble = trouble;
        if self.reported.as_ref() != Some(&self.status) {
            self.claim.put_remote_status(&self.status)?;
            self.reported = Some(self.status.clone());
        }
        Ok(())
    }

    fn report_and_wait(&mut self, shared_error: Option<String>) -> io::Result<()> {
        let error = self.failure.as_ref().map(|(error, _)| error.clone());
        let failed = error.or(shared_error).map(RemoteTrouble::CommandFailed);
        self.report(self.connection.trouble().or(failed))?;
        thread::sleep(TICK);
        Ok(())
    }

    /// Makes a call for this job alone, if it is its turn. `None` if it did not succeed.
    fn try_call<T>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> io::Result<Option<T>> {
        if self
            .failure
            .as_ref()
            .is_some_and(|(_, until)| *until > Instant::now())
        {
            return Ok(None);
        }
        let Some(_turn) = self.connection.take_turn("job")? else {
            return Ok(None);
        };
        let error = match call(self) {
            Ok(done) => {
                (self.failure, self.failures) = (None, 0);
                return Ok(Some(done));
            }
            Err(Failure::Connection { .. }) => return Ok(None),
            Err(Failure::Script(error)) => error,
            Err(Failure::Local(error)) => format!("on the lab's side: {error}"),
        };
        let pause = (FIRST_PAUSE * (1 << self.failures.min(10))).min(LONGEST_PAUSE);
        self.failure = Some((error, Instant::now() + pause));
        self.failures += 1;
        Ok(None)
    }

    fn say(&mut self, text: &str) {
        for line in text.lines() {
            _ = writeln!(self.logs[1].file, "labq: {}: {line}", self.plan.job.cluster);
        }
    }

    fn refusal(&mut self, text: &str) -> RemoteEnd {
        self.say(text);
        RemoteEnd::Refused(
            text.replace('\n', "; ")
                .chars()
                .take(REFUSAL_CHARS)
                .collect(),
        )
    }

    /// Returns the task's end if it was not submitted.
    fn submit(&mut self) -> io::Result<Option<RemoteEnd>> {
        let mut may_exist = self.plan.job.may_exist;
        while self.status.id.is_none() {
            let is_cancelled = self.is_cancelled();
            if is_cancelled && !may_exist {
                return Ok(Some(RemoteEnd::Withdrawn));
            }
            let answer = self.try_call(|this| {
                let own = match own_settings::read(&this.plan.job.cluster) {
                    Ok(own) => own,
                    Err(_) if is_cancelled => Default::default(),
                    Err(error) if may_exist => return Err(Failure::Script(format!("{error:#}"))),
                    Err(error) => return Ok(Answer::Refused(format!("{error:#}"))),
                };
                let answer = submit::submit(&this.connection, this.plan, &own, is_cancelled);
                may_exist |= !matches!(
                    answer,
                    Err(Failure::Connection {
                        is_unsent: true,
                        ..
                    })
                );
                match answer? {
                    Answer::Unsure(why) => Err(Failure::Script(why)),
                    answer => Ok(answer),
                }
            })?;
            match answer {
                Some(Answer::Submitted(id, warnings)) => {
                    self.say(&warnings);
                    self.status.id = Some(id);
                }
                Some(Answer::Refused(text)) => return Ok(Some(self.refusal(&text))),
                Some(Answer::Withdrawn) => return Ok(Some(RemoteEnd::Withdrawn)),
                _ => self.report_and_wait(None)?,
            }
        }
        Ok(None)
    }

    /// Returns when the job has ended there.
    fn watch(&mut self) -> io::Result<RemoteEnd> {
        let id = self.status.id.clone().unwrap_or_default();
        let (number, site) = id.split_once(';').unwrap_or((&id, ""));
        let mut poller = Poller::join(&self.connection, site)?;
        let (mut acted_at, mut is_cancelled) = (sys::now(), false);
        let (mut missing_since, mut lacks_sacct) = (None, false);
        loop {
            if !is_cancelled && self.is_cancelled() {
                (acted_at, is_cancelled) = (sys::now(), true);
            }
            poller.ask(Question {
                key: self.plan.job.key.clone(),
                number: number.to_string(),
                offsets: self.logs.each_ref().map(|log| log.offset),
                is_cancelled,
            })?;
            poller.query_if_due(&self.connection, acted_at)?;
            if let Some(answer) = poller.take_answer() {
                for (stream, log) in self.logs.iter_mut().enumerate() {
                    let bytes = answer.log(stream);
                    // A log that cannot be written now is fetched again, and that says why it fails.
                    let is_written = answer.question.offsets[stream] == log.offset
                        && log.write_all(&bytes).is_ok();
                    log.is_behind = !is_written || bytes.len() == CHUNK_BYTES;
                }
                if let Some(line) = &answer.record {
                    missing_since = None;
                    if let Some(end) = record::read(line, &mut self.status) {
                        return Ok(end);
                    }
                } else if missing_since.get_or_insert_with(Instant::now).elapsed()
                    > if answer.is_unsure {
                        FORGOTTEN_WITHOUT_SACCT
                    } else {
                        FORGOTTEN_AFTER
                    }
                {
                    return Ok(RemoteEnd::Forgotten);
                }
                lacks_sacct = answer.record.is_none() && answer.is_unsure;
            }
            if self.logs.iter().any(|log| log.is_behind) {
                self.try_call(Self::catch_up_on_logs)?;
            }
            let sacct = lacks_sacct.then(|| "the job has left squeue, and sacct fails".to_string());
            self.report_and_wait(poller.error().or(sacct))?;
        }
    }

    fn catch_up_on_logs(&mut self) -> Result<(), Failure> {
        for (log, name) in self.logs.iter_mut().zip(LOG_NAMES) {
            if log.is_behind {
                let script = Script::new(REST_OF_LOG)
                    .with("key", &self.plan.job.key)
                    .with("log", name)
                    .with("offset", log.offset);
                let copy = |output: &mut dyn Read| io::copy(output, log);
                self.connection.call(script, WITH_FILES, |_| Ok(()), copy)?;
                log.is_behind = false;
            }
        }
        Ok(())
    }

    /// Returns why, if that has failed for good.
    fn fetch_results(&mut self) -> io::Result<Option<String>> {
        let has_files = self.plan.has_snapshot && self.status.run.is_some();
        let fetch = |this: &mut Self| {
            this.catch_up_on_logs()?;
            match has_files {
                true => files::fetch(&this.connection, this.plan, &env::current_dir()?),
                false => Ok(()),
            }
        };
        let has_work = has_files || self.logs.iter().any(|log| log.is_behind);
        while has_work && self.try_call(fetch)?.is_none() {
            if let Some((error, _)) = self
                .failure
                .as_ref()
                .filter(|_| self.failures >= TRIES_FOR_RESULTS)
            {
                let job = &self.plan.job;
                let place = format!("{}/jobs/{}", job.login.folder, job.key);
                let why =
                    format!("its files could not be fetched ({error}); they are in {place} there");
                let keep = Script::new(r#"touch "$base/jobs/$key/kept""#).with("key", &job.key);
                _ = self.connection.ask(keep);
                return Ok(Some(why));
            }
            self.report_and_wait(None)?;
        }
        Ok(None)
    }
}
