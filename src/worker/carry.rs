//! Fetching the files that a snapshot task is to find in its copy: those that it wrote in an attempt on another node,
//! and those of the jobs that it depends on. They wait in one file until the task's supervisor takes them.

use super::{download, interval::scan_interval};
use crate::{
    client::{Client, Error},
    model::{AttemptId, Code, Ending, units},
    runner::{job::copy, scratch_disk::ScratchDisk},
    sys::archive,
    wire::storage::{CarryPlan, CarryQuery, CarrySource},
};
use anyhow::Result;
use hyper::Method;
use std::io::{Seek, SeekFrom, Write};
use tempfile::NamedTempFile;
use tokio::{sync::watch, task::block_in_place, time::Instant};

/// For a node that is silent, as while its worker restarts.
const INTERVALS_OF_PATIENCE: u32 = 120;

struct Carrier<'a> {
    client: &'a watch::Receiver<Client>,
    attempt: AttemptId,
    draft: NamedTempFile,
}

/// Returns what the job's log is to say.
pub async fn fetch(
    disk: &ScratchDisk,
    client: &watch::Receiver<Client>,
    attempt: AttemptId,
) -> Result<Vec<String>, Ending> {
    let no_room = |error| Ending::BadNode(format!("cannot store the job's earlier files: {error}"));
    let plan = ask_for_plan(client, attempt).await?;
    let mut notes = plan.notes;
    let draft = NamedTempFile::new_in(disk.cache()).map_err(|error| no_room(error.into()))?;
    let mut carrier = Carrier {
        client,
        attempt,
        draft,
    };
    let mut goes_on = false;
    for source in &plan.earlier {
        let CarrySource { name, node, .. } = source;
        if source.is_here {
            goes_on = copy::has_run(&disk.task_dir(attempt.task), source.attempt.number);
        } else {
            let fetched = carrier.append(source).await.map_err(no_room)?;
            goes_on = fetched.is_ok();
            notes.push(match fetched.map(units::bytes) {
                Ok(size) => format!("the files of {name} were brought along from {node} ({size})"),
                Err(why) => format!("the files of {name} are not here, and stay on {node}: {why}"),
            });
        }
        if goes_on {
            break;
        }
    }
    for source in &plan.dependencies {
        if (source.is_new || !goes_on)
            && let Err(why) = carrier.append(source).await.map_err(no_room)?
        {
            let problem = format!("the files of {} cannot be fetched: {why}", source.name);
            if source.is_required {
                return Err(Ending::BadJob(problem));
            }
            notes.push(problem);
        }
    }
    download::keep(carrier.draft, &disk.carried_for(attempt))
        .map_err(|error| no_room(error.into()))?;
    Ok(notes)
}

async fn ask_for_plan(
    client: &watch::Receiver<Client>,
    attempt: AttemptId,
) -> Result<CarryPlan, Ending> {
    loop {
        let client = client.borrow().clone();
        let query = [("task", attempt.task)];
        match client.call(Method::GET, "link/carry-plan", &query).await {
            Err(error) if download::is_passing(&error) => tokio::time::sleep(download::PAUSE).await,
            plan => return plan.map_err(|error| Ending::BadJob(error.to_string())),
        }
    }
}

impl Carrier<'_> {
    /// Returns how many bytes it has added, or why the source cannot be had. The outer error is one of this node's disk.
    async fn append(&mut self, source: &CarrySource) -> Result<Result<u64, Error>> {
        let start = self.draft.seek(SeekFrom::End(0))?;
        let mut failing_since = None;
        loop {
            let error = match self.try_to_append(source, start).await {
                Ok(()) => return Ok(Ok(self.draft.seek(SeekFrom::End(0))? - start)),
                Err(error) => error.downcast::<Error>()?,
            };
            self.draft.as_file().set_len(start)?;
            self.draft.seek(SeekFrom::Start(start))?;
            // The head is waited for without limit, since the files are not to be lost through its restart.
            if error.code() != Code::HeadUnreachable {
                let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
                if !download::is_passing(&error) || waited > scan_interval() * INTERVALS_OF_PATIENCE
                {
                    return Ok(Err(error));
                }
            }
            tokio::time::sleep(download::PAUSE).await;
        }
    }

    async fn try_to_append(&mut self, source: &CarrySource, start: u64) -> Result<()> {
        let query = CarryQuery {
            task: self.attempt.task,
            source: source.attempt.task,
            attempt: source.attempt.number,
            node: source.node.clone(),
        };
        let client = self.client.borrow().clone();
        let write = |bytes: &[u8]| self.draft.write_all(bytes);
        download::receive(&client, "link/results", &query, write).await?;
        self.draft.seek(SeekFrom::Start(start))?;
        if block_in_place(|| archive::is_whole(self.draft.as_file())) {
            return Ok(());
        }
        let broke_off = format!("the transfer from {} broke off", source.node);
        Err(Error::from(Code::Unavailable.because(broke_off)).into())
    }
}
