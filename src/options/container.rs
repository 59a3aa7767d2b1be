//! Reads the `--container-*` options, which have the names and forms of NVIDIA's pyxis.

use super::{Draft, values};
use crate::model::{BindMount, Container};

pub const NEEDS_IMAGE: &str =
    "the --container options need an image; add --container-image, or remove them";
const MAX_MOUNTS: usize = 100;
/// Of enroot's flags, those that say what a bind mount is anyway.
const USUAL_FLAGS: [&str; 8] = [
    "bind",
    "rbind",
    "private",
    "rprivate",
    "nosuid",
    "x-create=auto",
    "x-create=dir",
    "x-create=file",
];

pub fn of(draft: &mut Draft) -> &mut Container {
    draft.request.container.get_or_insert_default()
}

/// A setter for a yes-or-no field. With `false`, for the option that says no.
macro_rules! switch {
    ($field:ident = $meaning:literal) => {
        |draft, text| {
            container::of(draft).$field = Some(flag(text)? == $meaning);
            Ok(())
        }
    };
}
pub(super) use switch;

pub fn image(draft: &mut Draft, text: &str) -> Result<(), String> {
    let image = values::path(text.trim())?.filter(|image| !image.starts_with('-'));
    of(draft).image = image.ok_or(
        "name an image, such as python:3.13, nvcr.io#nvidia/pytorch:25.01-py3 or ./image.sif",
    )?;
    Ok(())
}

/// Several options add up.
pub fn mounts(draft: &mut Draft, text: &str) -> Result<(), String> {
    let text = values::path(text)?.unwrap_or_default();
    let mounts = &mut of(draft).mounts;
    for item in text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let mount = mount(item)?;
        mounts.retain(|earlier| earlier.target != mount.target);
        mounts.push(mount);
    }
    if mounts.len() > MAX_MOUNTS {
        return Err(format!(
            "there are over {MAX_MOUNTS} mounts; mount their parent folder instead"
        ));
    }
    Ok(())
}

fn mount(text: &str) -> Result<BindMount, String> {
    let (source, target, flags) = match text.split(':').collect::<Vec<_>>()[..] {
        [source] => (source, source, ""),
        [source, flags @ ("ro" | "rw")] => (source, source, flags),
        [source, target] => (source, target, ""),
        [source, target, flags] => (source, target, flags),
        _ => ("", "", ""),
    };
    if source.is_empty() || !target.starts_with('/') {
        return Err(format!(
            "{text:?} is not a mount; write SOURCE:/TARGET, with :ro after it for reading only"
        ));
    }
    let mut read_only = false;
    for flag in flags.split('+').filter(|flag| !flag.is_empty()) {
        match flag {
            "ro" | "rw" => read_only = flag == "ro",
            _ if USUAL_FLAGS.contains(&flag) => {}
            _ => {
                return Err(format!(
                    "{flag:?} is not a flag of a mount here; write ro or rw"
                ));
            }
        }
    }
    Ok(BindMount {
        source: source.to_string(),
        target: target.to_string(),
        read_only,
    })
}

pub fn workdir(draft: &mut Draft, text: &str) -> Result<(), String> {
    let folder = values::path(text)?.filter(|folder| folder.starts_with('/'));
    of(draft).workdir = Some(
        folder.ok_or("give a whole path in the container, starting with /, such as /workspace")?,
    );
    Ok(())
}

pub fn env(draft: &mut Draft, text: &str) -> Result<(), String> {
    for name in values::list(text)? {
        if name.contains('=') {
            return Err("this option takes only names of variables; give values with --export=ALL,NAME=value".into());
        }
        let names = &mut of(draft).env;
        names.retain(|earlier| *earlier != name);
        names.push(name);
    }
    Ok(())
}
