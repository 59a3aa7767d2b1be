//! `labq logs` of an array: the output of its tasks, with each line labelled.

use super::{
    errors::report_error,
    log_reader::{self, Options},
};
use crate::{
    api::{ArrayView, JobView, ListQuery},
    client::{Client, CommandResult, Error, Patience},
    model::{Code, IndexSet, Selector, limits, output::is_shared_by_tasks},
    terminal,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::{collections::HashSet, time::Duration};

const TASKS_FOLLOWED_AT_ONCE: usize = limits::OPEN_LOGS / 2;
const LOOK_FOR_STARTS_EVERY: Duration = Duration::from_millis(500);
/// A longer line is broken, so that output without line breaks cannot fill the memory.
const LINE_BYTES: usize = 1 << 20;

/// A task whose output cannot be read is reported, and does not keep the others from being printed.
pub async fn print(client: &Client, array: &ArrayView, options: Options) -> CommandResult {
    let patient = client.with_patience(Patience::Endless);
    let lister = if options.follow { &patient } else { client };
    let at_once = if options.follow {
        TASKS_FOLLOWED_AT_ONCE
    } else {
        1
    };
    let mut unstarted = array.indices.clone();
    let mut shared_files = SharedFiles::default();
    let mut readers = FuturesUnordered::new();
    let mut status = 0;
    let mut is_first_look = true;
    let mut note = |read: Result<(), Error>| match read {
        Err(error) if error.code() == Code::Forbidden => Err(error),
        Err(error) => {
            status = report_error(&error);
            Ok(())
        }
        Ok(()) => Ok(()),
    };
    while !unstarted.is_empty() && (is_first_look || options.follow) {
        let started = take_started(lister, array, &mut unstarted).await?;
        if started.is_empty() && !options.follow {
            return Err(Code::Conflict
                .because(format!(
                    "no task of job {} has started, so it has no output",
                    array.job_id
                ))
                .into());
        }
        // A task that starts while it is followed is printed from its first line.
        let options = Options {
            tail: options.tail.filter(|_| is_first_look),
            ..options
        };
        for task in started {
            if shared_files.take(&task, options.stderr) {
                continue;
            }
            readers.push(print_task(client, task.label, options));
            if readers.len() >= at_once
                && let Some(read) = readers.next().await
            {
                note(read)?;
            }
        }
        is_first_look = false;
        let next_look = tokio::time::Instant::now() + LOOK_FOR_STARTS_EVERY;
        while options.follow && !unstarted.is_empty() {
            tokio::select! {
                Some(read) = readers.next() => note(read)?,
                () = tokio::time::sleep_until(next_look) => break,
            }
        }
    }
    while let Some(read) = readers.next().await {
        note(read)?;
    }
    // Nothing says which task wrote which line of such a file.
    if options.follow && !shared_files.readers.is_empty() {
        terminal::print_notices(&[
            "the tasks share one file, so it is printed when they have all ended; put %a in \
            --output to give each task its own file"
                .into(),
        ]);
        patient
            .wait(
                &Selector {
                    id: array.job_id,
                    indices: Some(array.indices.clone()),
                },
                30.0,
                |_| (),
            )
            .await?;
    }
    for id in &shared_files.readers {
        let options = Options {
            follow: false,
            ..options
        };
        note(
            log_reader::read(client, id, options, &mut terminal::write)
                .await
                .map(drop),
        )?;
    }
    Ok(status)
}

/// Removes from `unstarted` the tasks that have started or never will, and returns those that have.
async fn take_started(
    client: &Client,
    array: &ArrayView,
    unstarted: &mut IndexSet,
) -> Result<Vec<JobView>, Error> {
    let (first, last) = unstarted.first().zip(unstarted.last()).unwrap_or_default();
    let is_narrow = u64::from(last - first) < limits::ARRAY_TASKS;
    let id = if is_narrow {
        format!("{}_[{first}-{last}]", array.job_id)
    } else {
        array.job_id.to_string()
    };
    let mut tasks = client
        .tasks(ListQuery {
            id: Some(id),
            ..ListQuery::default()
        })
        .await?;
    let indices_of = |task: &JobView| {
        task.label
            .indices
            .as_ref()
            .map(|own| own.intersection(unstarted))
            .unwrap_or_default()
    };
    tasks.retain(|task| (task.starts > 0 || task.state.is_final()) && !indices_of(task).is_empty());
    let taken: IndexSet = tasks
        .iter()
        .flat_map(|task| Vec::from_iter(indices_of(task).iter()))
        .collect();
    unstarted.remove_all(&taken);
    tasks.retain(|task| task.starts > 0);
    Ok(tasks)
}

#[derive(Default)]
struct SharedFiles {
    paths: HashSet<String>,
    /// For each file, one task that writes to it.
    readers: Vec<Selector>,
}

impl SharedFiles {
    /// Says whether the task's file is one that others write to as well.
    fn take(&mut self, task: &JobView, stderr: bool) -> bool {
        let request = &task.request;
        let pattern = request
            .error
            .as_ref()
            .filter(|_| stderr)
            .or(request.output.as_ref());
        let is_shared = pattern.is_some_and(|pattern| is_shared_by_tasks(request, pattern));
        let path = if stderr { &task.stderr } else { &task.stdout };
        if is_shared && self.paths.insert(path.clone()) {
            self.readers.push(task.label.clone());
        }
        is_shared
    }
}

async fn print_task(client: &Client, id: Selector, options: Options) -> Result<(), Error> {
    let label = format!("{id}: ");
    let print_line = |line: &[u8]| {
        // A progress bar writes over itself, and would write over the label.
        let visible = line
            .rsplit(|&byte| byte == b'\r')
            .find(|part| !part.is_empty());
        terminal::write(&[label.as_bytes(), visible.unwrap_or_default(), b"\n"].concat());
    };
    let mut line = Vec::new();
    let mut write = |bytes: &[u8]| {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece.strip_suffix(b"\n").unwrap_or(piece));
            if piece.ends_with(b"\n") || line.len() > LINE_BYTES {
                print_line(&line);
                line.clear();
            }
        }
    };
    let read = log_reader::read(client, &id, options, &mut write).await;
    if !line.is_empty() {
        print_line(&line);
    }
    read.map(drop)
}
