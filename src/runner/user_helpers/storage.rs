//! The helper that carries out one [`StorageRequest`]. It answers with a line of JSON, a `Result` whose error is a text.

use super::{area_usage, mounts, purge, results::Results};
use crate::{
    model::{DiskUsage, TaskId},
    sys::{account::Account, helper},
    wire::storage::{ResultsPart, StorageRequest},
};
use serde::Serialize;
use std::{
    ffi::OsStr,
    io::{self, BufWriter},
    os::unix::ffi::OsStrExt,
    path::Path,
};

pub use super::storage_helper::{COMMAND, StorageHelper};

impl StorageHelper {
    fn switch_to(&self, user: &str) -> io::Result<Account> {
        Account::find_and_switch_to(user, &self.accounts).map_err(io::Error::other)
    }

    fn find_results(
        &self,
        user: &str,
        task: TaskId,
        part: &ResultsPart,
    ) -> io::Result<(Results, DiskUsage)> {
        self.switch_to(user)?;
        let results = Results::find(&self.disk, task, part)?;
        let total = results.measure()?;
        Ok((results, total))
    }
}

pub fn run(node: &str, request: &str) -> io::Result<()> {
    let (node, request): (StorageHelper, StorageRequest) = helper::receive(node, request)?;
    match request {
        StorageRequest::Probe { path } => answer(Ok(mounts::probe(Path::new(&path)))),
        StorageRequest::Measure { path } => answer(area_usage::of_area(&path, &node)),
        StorageRequest::MeasureFolder { path, name } => answer(area_usage::of_folder(
            &path,
            OsStr::from_bytes(&name),
            &node.accounts,
        )),
        StorageRequest::Purge {
            path,
            user,
            unused_for_ms,
            remove,
        } => answer(purge::run(
            &path,
            &user,
            &node.accounts,
            unused_for_ms,
            remove,
        )),
        StorageRequest::Visit { user, folder } => {
            let has_folder = |account: Account| account.folder(folder.as_deref()).is_dir();
            answer(Ok(node.switch_to(&user).is_ok_and(has_folder)))
        }
        StorageRequest::Results { user, task, part } => match node.find_results(&user, task, &part)
        {
            Ok((results, total)) => {
                answer(Ok(total))?;
                results.pack(BufWriter::new(helper::raw_output()?))
            }
            Err(error) => answer::<()>(Err(error)),
        },
    }
}

fn answer<T: Serialize>(result: io::Result<T>) -> io::Result<()> {
    helper::answer(&result.map_err(|error| error.to_string()))
}
