//! What the text of `--container-image` names on this node.

use super::Plan;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

const ARCHIVE_FORMS: [&str; 2] = ["docker-archive:", "oci-archive:"];

pub enum Source {
    Folder(PathBuf),
    /// `form` goes before the path, and is empty for a `.sif` file.
    File {
        form: &'static str,
        path: PathBuf,
    },
    /// A URL, such as `docker://docker.io/library/ubuntu:24.04`.
    Registry(String),
    /// In the user's own store of images.
    Podman(String),
}

impl Source {
    pub fn of(plan: &Plan) -> Result<Source> {
        let image = &plan.options.image;
        if image.contains("://") {
            let name = image.strip_prefix("docker://");
            return Ok(Source::Registry(name.map_or(image.clone(), registry_url)));
        }
        let (form, name) = ARCHIVE_FORMS
            .into_iter()
            .find_map(|form| Some((form, image.strip_prefix(form)?)))
            .unwrap_or(("", image));
        let candidates: Vec<PathBuf> = match name.strip_prefix("~/") {
            Some(rest) => vec![plan.home.join(rest)],
            None => plan
                .image_folders
                .iter()
                .map(|folder| folder.join(name))
                .collect(),
        };
        let is_path =
            !form.is_empty() || name.starts_with(['/', '.', '~']) || plan.options.is_image_file();
        for path in &candidates {
            if path.is_file() && is_path {
                return Ok(Source::File {
                    form,
                    path: path.canonicalize()?,
                });
            // A project's folder `python` is not the image of that name.
            } else if is_root_folder(path) {
                return Ok(Source::Folder(path.canonicalize()?));
            }
        }
        if let Some(path) = candidates.last().filter(|_| is_path) {
            bail!(
                "there is no image at {} on {}; name a .sif file, or a folder with bin in it, that the node can read",
                path.display(),
                plan.node
            );
        } else if plan.options.is_local_to_podman() {
            return Ok(Source::Podman(image.clone()));
        }
        Ok(Source::Registry(registry_url(image)))
    }

    /// As the runtimes take it.
    pub fn name(&self) -> String {
        match self {
            Source::Folder(path) => path.display().to_string(),
            Source::File { form, path } => format!("{form}{}", path.display()),
            Source::Registry(name) | Source::Podman(name) => name.clone(),
        }
    }
}

fn is_root_folder(path: &Path) -> bool {
    path.join("bin/sh").symlink_metadata().is_ok() || path.join(".singularity.d").is_dir()
}

/// From pyxis's `[USER@][REGISTRY#]IMAGE[:TAG]` or Docker's form. All names of one image give the same URL.
fn registry_url(name: &str) -> String {
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let (registry, path) = name
        .split_once('#')
        .or(name.split_once('/').filter(|(first, _)| is_host(first)))
        .unwrap_or(("docker.io", name));
    // The runtime has the user's login.
    let registry = registry.rsplit('@').next().unwrap_or(registry);
    let is_official = registry == "docker.io" && !path.contains('/');
    let library = if is_official { "library/" } else { "" };
    let tag = if path.contains([':', '@']) {
        ""
    } else {
        ":latest"
    };
    format!("docker://{registry}/{library}{path}{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_pyxis_and_docker_are_both_read() {
        for (name, url) in [
            ("ubuntu", "docker.io/library/ubuntu:latest"),
            ("python:3.13", "docker.io/library/python:3.13"),
            ("docker.io/python:3.13", "docker.io/library/python:3.13"),
            ("pytorch/pytorch", "docker.io/pytorch/pytorch:latest"),
            (
                "nvcr.io#nvidia/pytorch:25.01",
                "nvcr.io/nvidia/pytorch:25.01",
            ),
            ("ada@nvcr.io#nvidia/cuda", "nvcr.io/nvidia/cuda:latest"),
            ("box:5000/a/b", "box:5000/a/b:latest"),
            ("ghcr.io/a/b@sha256:01", "ghcr.io/a/b@sha256:01"),
        ] {
            assert_eq!(registry_url(name), format!("docker://{url}"));
        }
    }
}
