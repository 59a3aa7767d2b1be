//! One query for all of a user's jobs on a cluster.
//!
//! Each forwarder keeps a question in a folder of its own. Whichever finds a query due asks for all, and leaves each its
//! answer.

use super::connection::{Connection, Failure, Script, read_json, write_json};
use crate::{model::Time, sys};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::PathBuf,
};
use tempfile::TempDir;

/// The most of one log that comes with an answer.
pub const CHUNK_BYTES: usize = 128 << 10;
const SHORTEST_PAUSE_MS: u64 = 2000;
const LONGEST_PAUSE_MS: u64 = 60_000;
/// A sweep's tasks are submitted as others end, which must not keep the queries at their quickest.
const PAUSE_FOR_EACH_JOB_MS: u64 = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub key: String,
    pub number: String,
    /// How much of the output and of the errors the forwarder has.
    pub offsets: [u64; 2],
    pub is_cancelled: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub question: Question,
    /// From squeue or sacct.
    pub record: Option<String>,
    /// sacct has failed, so a missing record means nothing.
    pub is_unsure: bool,
    /// In base64.
    logs: [String; 2],
}

impl Answer {
    pub fn log(&self, stream: usize) -> Vec<u8> {
        BASE64_STANDARD
            .decode(&self.logs[stream])
            .unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct LastQuery {
    at: Time,
    jobs: u64,
    error: Option<String>,
}

pub struct Poller {
    /// What follows the `;` in the ids of a site that has several clusters.
    site: String,
    shared: PathBuf,
    own: TempDir,
    /// Held on `own`, to show that its forwarder lives.
    _lock: File,
    asked: Option<Question>,
}

impl Poller {
    pub fn join(connection: &Connection, site: &str) -> io::Result<Poller> {
        let shared = connection
            .dir
            .join(format!("jobs-{}", site.replace('/', "")));
        fs::create_dir_all(&shared)?;
        let own = TempDir::new_in(&shared)?;
        let lock = File::open(own.path())?;
        lock.lock()?;
        Ok(Poller {
            site: site.to_string(),
            shared,
            own,
            _lock: lock,
            asked: None,
        })
    }

    pub fn ask(&mut self, question: Question) -> io::Result<()> {
        let path = self.own.path().join("question");
        if self.asked.as_ref() != Some(&question) || !path.exists() {
            write_json(&path, &question)?;
            self.asked = Some(question);
        }
        Ok(())
    }

    pub fn take_answer(&self) -> Option<Answer> {
        let path = self.own.path().join("answer");
        let answer = read_json(&path)?;
        _ = fs::remove_file(path);
        Some(answer)
    }

    fn last(&self) -> LastQuery {
        read_json(&self.shared.join("last")).unwrap_or_default()
    }

    /// Why the last query failed there.
    pub fn error(&self) -> Option<String> {
        self.last().error
    }

    /// The pause is half of the time since the job was submitted or cancelled, so it grows to a minute.
    fn is_due(&self, acted_at: Time) -> bool {
        let (now, last) = (sys::now(), self.last());
        let is_cancelled = self.asked.as_ref().is_some_and(|asked| asked.is_cancelled);
        let shortest =
            SHORTEST_PAUSE_MS + PAUSE_FOR_EACH_JOB_MS * last.jobs * u64::from(!is_cancelled);
        let pause = (now.millis_since(acted_at) / 2).max(shortest);
        now.0.abs_diff(last.at.0) >= pause.min(LONGEST_PAUSE_MS)
    }

    pub fn query_if_due(&self, connection: &Connection, acted_at: Time) -> io::Result<()> {
        if self.is_due(acted_at)
            && let Some(_turn) = connection.take_turn("query")?
            && self.is_due(acted_at)
        {
            let questions = self.questions()?;
            let error = match self.query(connection, &questions) {
                Err(Failure::Script(error)) => Some(error),
                Err(Failure::Local(error)) => return Err(error),
                // The connection has a pause of its own.
                Err(Failure::Connection { .. }) => return Ok(()),
                Ok(()) => None,
            };
            let (at, jobs) = (sys::now(), questions.len() as u64);
            write_json(&self.shared.join("last"), &LastQuery { at, jobs, error })?;
        }
        Ok(())
    }

    fn questions(&self) -> io::Result<Vec<(PathBuf, Question)>> {
        let mut questions = Vec::new();
        for dir in fs::read_dir(&self.shared)?
            .flatten()
            .map(|entry| entry.path())
        {
            let Some(question) = read_json(&dir.join("question")) else {
                continue;
            };
            if File::open(&dir).is_ok_and(|folder| folder.try_lock().is_ok()) {
                _ = fs::remove_dir_all(dir);
            } else {
                questions.push((dir, question));
            }
        }
        Ok(questions)
    }

    fn query(
        &self,
        connection: &Connection,
        questions: &[(PathBuf, Question)],
    ) -> Result<(), Failure> {
        let all = || questions.iter().map(|(_, question)| question);
        let script = Script::new(include_str!("poll.sh"))
            .with("site", &self.site)
            .with("chunk", CHUNK_BYTES)
            .with_list("ids", all().map(|one| &one.number))
            .with_list("keys", all().map(|one| &one.key))
            .with_list("out_offsets", all().map(|one| one.offsets[0]))
            .with_list("err_offsets", all().map(|one| one.offsets[1]))
            .with_list(
                "cancels",
                all().filter(|one| one.is_cancelled).map(|one| &one.number),
            );
        let said = connection.ask(script)?;
        let after = |word| said.lines().filter_map(move |line| line.strip_prefix(word));
        let records: HashMap<&str, &str> = after("job ")
            .filter_map(|record| Some((record.split_once('|')?.0, record)))
            .collect();
        let mut logs = after("log ").map(String::from);
        for (dir, question) in questions {
            let answer = Answer {
                question: question.clone(),
                record: records
                    .get(question.number.as_str())
                    .map(ToString::to_string),
                is_unsure: said.starts_with("unsure"),
                logs: [(); 2].map(|()| logs.next().unwrap_or_default()),
            };
            // Its forwarder may have ended meanwhile.
            _ = write_json(&dir.join("answer"), &answer);
        }
        Ok(())
    }
}
