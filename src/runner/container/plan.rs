//! What the container's helper must know of its job, and which of the job's folders and variables the container gets.

use super::{Runtimes, image::Image};
use crate::{
    gpu::UUIDS_VARIABLE,
    model::{BindMount, Container, StepRequest},
    runner::{
        job::{environment::CHOSEN_TMPDIR, workspace},
        spool::Spec,
    },
    sys::account::Account,
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
};

pub const PLAN_VARIABLE: &str = "LABQ_CONTAINER_PLAN";
/// These name the node's programs and libraries, so a container gets them only through `--container-env`.
const OF_THE_NODE: [&str; 8] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SHELL",
    PLAN_VARIABLE,
];
/// Like the job's own variables, these override the image's.
const OF_THE_JOB: [&str; 5] = [
    "TMPDIR",
    CHOSEN_TMPDIR,
    "SCRATCH",
    "SLURM_SUBMIT_DIR",
    "TERM",
];

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// With whole paths in its mounts, among which are the job's own folders.
    pub options: Container,
    /// Where an image with a relative path may be.
    pub(super) image_folders: Vec<PathBuf>,
    /// The user's unpacked images.
    pub(super) cache: PathBuf,
    pub(super) tmpdir: PathBuf,
    pub(super) home: PathBuf,
    pub(super) node: String,
    pub(super) runtimes: Runtimes,
    pub(super) gpus: Option<Gpus>,
    /// The user owns the job's cgroup, so a runtime could move the container out of it.
    pub(super) owns_cgroup: bool,
    pub(super) is_script: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Gpus {
    /// With their UUIDs, where those are known.
    Nvidia(Vec<String>),
    Amd,
}

/// The variables of a container.
pub(super) struct Variables {
    /// The image's values override these.
    pub inherited: BTreeMap<String, String>,
    /// These override the image's.
    pub forced: BTreeMap<String, String>,
}

fn in_place(path: &Path) -> BindMount {
    BindMount {
        source: path.display().to_string(),
        target: path.display().to_string(),
        read_only: false,
    }
}

impl Plan {
    /// For the script, or for a step. `None` if that runs in no container.
    pub fn new(spec: &Spec, account: &Account, step: Option<&StepRequest>) -> Option<Plan> {
        let launch = &spec.launch;
        let of_job = launch.container.as_ref();
        let of_job = of_job.map(|job| (job.options.clone(), job.chdir.as_deref()));
        let of_step = step.and_then(|step| Some((*step.container.clone()?, step.chdir.as_deref())));
        let [of_job, of_step] = [of_job, of_step].map(|given| {
            let (mut options, chdir) = given?;
            let folder = workspace::folder_for(spec, account, chdir);
            for mount in &mut options.mounts {
                mount.source = account.path(&folder, &mount.source).display().to_string();
            }
            Some((options, folder))
        });
        let (mut options, folder) = match (of_job, of_step) {
            (Some((job, job_folder)), Some((step, step_folder))) => {
                let has_image = !step.image.is_empty();
                (
                    step.within(&job),
                    if has_image { step_folder } else { job_folder },
                )
            }
            (job, step) => job.or(step)?,
        };
        // A snapshot may have links to the folder that it was taken from, and images are seldom in it.
        let origin = launch.snapshot.as_ref();
        let origin = origin.and_then(|snapshot| snapshot.origin.as_ref().map(PathBuf::from));
        let own_folders = [
            Some(spec.tmpdir()),
            workspace::shared_scratch(spec),
            origin.clone(),
        ];
        let own_folders = own_folders
            .iter()
            .flatten()
            .filter(|folder| folder.exists());
        options
            .mounts
            .splice(..0, own_folders.map(|folder| in_place(folder)));
        options.env.extend(launch.variables.keys().cloned());
        Some(Plan {
            options,
            image_folders: [folder].into_iter().chain(origin).collect(),
            cache: spec.disk.images().join(&launch.user),
            tmpdir: spec.tmpdir(),
            home: account.home.clone(),
            node: launch.share.node.clone(),
            runtimes: spec.runtimes.clone(),
            gpus: gpus_of(spec),
            owns_cgroup: spec.cgroup.is_writable(),
            is_script: false,
        })
    }

    pub fn run_script(&mut self, script: &Path) {
        self.is_script = true;
        self.options.mounts.push(in_place(script));
    }

    pub fn pass_to(&self, command: &mut Command) {
        command.env(
            PLAN_VARIABLE,
            serde_json::to_string(self).unwrap_or_default(),
        );
    }

    pub(super) fn receive() -> Result<Plan> {
        let json = env::var(PLAN_VARIABLE).context("this runs only inside a job")?;
        Ok(serde_json::from_slice(json.as_bytes())?)
    }

    pub(super) fn workdir(&self) -> Result<PathBuf> {
        match &self.options.workdir {
            Some(folder) => Ok(folder.into()),
            None => Ok(env::current_dir()?),
        }
    }

    /// Each as the value of `--mount`, which both runtimes read as a line of CSV. A folder comes before those in it.
    pub(super) fn mounts(&self) -> Result<Vec<String>> {
        let home = Some(self.home.clone()).filter(|_| self.options.mount_home != Some(false));
        let chosen_tmpdir = env::var_os("TMPDIR").map(PathBuf::from);
        let folders = [home, chosen_tmpdir, Some(env::current_dir()?)];
        let folders = folders.into_iter().flatten();
        // The node's root folder would hide the image.
        let usable = folders
            .filter(|folder| folder.has_root() && folder.parent().is_some() && folder.is_dir());
        let all = usable
            .map(|folder| in_place(&folder))
            .chain(self.options.mounts.clone());
        let by_target: BTreeMap<PathBuf, BindMount> = all
            .map(|mount| (mount.target.clone().into(), mount))
            .collect();
        let describe = |mount: BindMount| {
            let [source, target] =
                [mount.source, mount.target].map(|path| path.replace('"', "\"\""));
            let mode = if mount.read_only { ",ro" } else { "" };
            format!("type=bind,\"src={source}\",\"dst={target}\"{mode}")
        };
        Ok(by_target.into_values().map(describe).collect())
    }

    pub(super) fn variables(&self, image: &Image) -> Variables {
        let all = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let (mut forced, mut inherited): (BTreeMap<_, _>, BTreeMap<_, _>) =
            all.partition(|(name, _)| {
                self.options.env.contains(name) || OF_THE_JOB.contains(&name.as_str())
            });
        inherited.retain(|name, _| !OF_THE_NODE.contains(&name.as_str()));
        forced.entry("SHELL".into()).or_insert(image.shell().into());
        // CUDA's images say `all` here, on which NVIDIA's hooks would add every card.
        forced.insert("NVIDIA_VISIBLE_DEVICES".into(), "void".into());
        Variables { inherited, forced }
    }
}

fn gpus_of(spec: &Spec) -> Option<Gpus> {
    let variables = &spec.launch.variables;
    if spec.launch.share.gpus.is_empty() {
        None
    } else if variables.contains_key("ROCR_VISIBLE_DEVICES") {
        Some(Gpus::Amd)
    } else {
        let uuids = variables.get(UUIDS_VARIABLE).into_iter();
        let uuids = uuids.flat_map(|list| list.split_terminator(','));
        Some(Gpus::Nvidia(uuids.map(String::from).collect()))
    }
}
