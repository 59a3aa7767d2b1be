//! The container that a job or a step runs in, and the programs that can run one.

use super::is_default;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

sparse_record! {
    /// What the `--container-*` options say. Relative paths start from the working folder.
    pub struct Container {
        /// A registry reference, a file or an unpacked folder.
        pub image: String,
        pub mounts: Vec<BindMount>,
        pub workdir: Option<String>,
        /// The names of variables whose value in the job overrides the image's.
        pub env: Vec<String>,
        /// Unless it is false, the user's home is mounted.
        pub mount_home: Option<bool>,
        pub remap_root: Option<bool>,
        pub entrypoint: Option<bool>,
        pub writable: Option<bool>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BindMount {
    pub source: String,
    pub target: String,
    #[serde(default)]
    pub read_only: bool,
}

/// In order of preference.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Apptainer,
    Podman,
    /// One that a later release added.
    #[serde(other)]
    Unknown,
}

impl std::fmt::Display for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

impl Container {
    /// Whether the image is a file system in one file, as Apptainer and enroot make them.
    pub fn is_image_file(&self) -> bool {
        let endings = [".sif", ".simg", ".sqsh", ".squashfs"];
        endings.iter().any(|ending| self.image.ends_with(ending))
    }

    /// Whether the image is one that the user has built with Podman on the node.
    pub fn is_local_to_podman(&self) -> bool {
        self.image.starts_with("localhost/")
    }

    /// Those that can run its image.
    pub fn runtimes(&self) -> Vec<Runtime> {
        let scheme = self.image.split_once("://").map(|(scheme, _)| scheme);
        if self.is_image_file() || scheme.is_some_and(|scheme| scheme != "docker") {
            vec![Runtime::Apptainer]
        } else if self.is_local_to_podman() {
            vec![Runtime::Podman]
        } else {
            vec![Runtime::Apptainer, Runtime::Podman]
        }
    }

    /// A step's options, with its job's for those that it does not give.
    pub fn within(self, job: &Container) -> Container {
        let job = job.clone();
        Container {
            image: if self.image.is_empty() {
                job.image
            } else {
                self.image
            },
            mounts: [job.mounts, self.mounts].concat(),
            workdir: self.workdir.or(job.workdir),
            env: [job.env, self.env].concat(),
            mount_home: self.mount_home.or(job.mount_home),
            remap_root: self.remap_root.or(job.remap_root),
            entrypoint: self.entrypoint.or(job.entrypoint),
            writable: self.writable.or(job.writable),
        }
    }
}
