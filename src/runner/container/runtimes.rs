//! Finding the container runtimes that are installed on this node.

use crate::model::Runtime;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

/// Where each one's program is. Jobs have a `PATH` of their own, so it is the worker that looks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Runtimes(BTreeMap<Runtime, PathBuf>);

impl Runtimes {
    pub fn find() -> Runtimes {
        let path = env::var_os("PATH").unwrap_or_default();
        let locate = |(runtime, name)| {
            let mut files = env::split_paths(&path).map(|folder| folder.join(name));
            Some((
                runtime,
                files.find(|file| file.is_absolute() && file.is_file())?,
            ))
        };
        let programs = [
            (Runtime::Apptainer, "apptainer"),
            (Runtime::Podman, "podman"),
        ];
        Runtimes(programs.into_iter().filter_map(locate).collect())
    }

    pub fn kinds(&self) -> Vec<Runtime> {
        self.0.keys().copied().collect()
    }

    /// The first of `wanted` that is here.
    pub fn choose(&self, wanted: &[Runtime]) -> Option<(Runtime, &Path)> {
        wanted
            .iter()
            .find_map(|runtime| Some((*runtime, self.0.get(runtime)?.as_path())))
    }
}
