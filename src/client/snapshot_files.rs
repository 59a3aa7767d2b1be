//! Which files of a folder go into a snapshot, which are only linked to, and which are left out.

use crate::{
    model::{Refusal, limits},
    options::sheet,
    sys::archive,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const LINKS_FILE: &str = ".labqlinks";
const MAX_NAMED: usize = 8;
/// No job misses these.
const BY_PRODUCTS: [&str; 10] = [
    ".git",
    ".DS_Store",
    ".idea",
    ".vscode",
    ".ipynb_checkpoints",
    ".*_cache",
    "__pycache__",
    "*.py[co]",
    "slurm-*.out",
    "/results-[0-9]*",
];

/// By their paths within the folder.
pub type Selected = BTreeMap<PathBuf, Metadata>;
/// The same, each with where it leads.
pub type Links = BTreeMap<PathBuf, PathBuf>;

/// `None` if there is no git, or the folder is in no repository.
pub fn git(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut command = Command::new("git");
    let output = command
        .arg("--no-optional-locks")
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

pub fn error_at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

/// Those that `--snapshot-link` has `given`, and those that the folder's `.labqlinks` lists.
pub fn links(folder: &Path, given: &[String], notices: &mut Vec<String>) -> Result<Links, Refusal> {
    let file = folder.join(LINKS_FILE);
    let mut listed = Vec::new();
    if file.exists() {
        listed = super::local::read(&file.to_string_lossy())?;
    }
    let listed = sheet::decode(&listed)
        .ok()
        .filter(|_| listed.len() <= limits::SCRIPT_BYTES)
        .ok_or_else(|| {
            Refusal::invalid(format!(
                "{LINKS_FILE} is not a short list of names in UTF-8; save it as UTF-8, with one name on each line"
            ))
        })?;
    let lines = listed.split(['\r', '\n']).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let given = given.iter().map(|text| ("--snapshot-link", text.as_str()));
    let mut links = Links::new();
    for (source, text) in given.chain(lines.map(|line| (LINKS_FILE, line))) {
        let mut named = Path::new(text)
            .strip_prefix(folder)
            .unwrap_or(Path::new(text));
        if source == LINKS_FILE {
            // As in .gitignore.
            named = named.strip_prefix("/").unwrap_or(named);
        }
        let name = archive::confined(named).filter(|name| name.parent().is_some());
        let name = name.ok_or_else(|| {
            Refusal::invalid(format!(
                "{source}: {text:.200?} is not within {}; name a folder there, such as data",
                folder.display()
            ))
        })?;
        let path = folder.join(&name);
        if path.symlink_metadata().is_ok() {
            // Through a link of its own, the node need not see the working folder.
            let target = fs::read_link(&path).ok().filter(|to| to.is_absolute());
            links.insert(name, target.unwrap_or(path));
            continue;
        }
        let missing = format!("{source}: there is no {text:.200?} in {}", folder.display());
        if source != LINKS_FILE {
            return Err(Refusal::invalid(format!("{missing}; make it first")));
        } else if notices.len() < MAX_NAMED {
            // The list is shared with people who may not have each folder.
            notices.push(format!("{missing}, so it is not linked"));
        }
    }
    let all = links.clone();
    links.retain(|name, _| !name.ancestors().skip(1).any(|up| all.contains_key(up)));
    Ok(links)
}

/// A Python environment has thousands of files, and names its own place in many of them.
pub fn environment_notice(selected: &Selected) -> Option<String> {
    let is_mark =
        |name: &&PathBuf| name.ends_with("pyvenv.cfg") || name.ends_with("conda-meta/history");
    let mark = selected.keys().find(is_mark)?;
    let levels = if mark.ends_with("history") { 2 } else { 1 };
    let folder = mark.ancestors().nth(levels)?.display();
    Some(format!(
        "the snapshot includes the Python environment {folder}, which makes the job slow to start; list it in .labqignore, \
         or in {LINKS_FILE} if the nodes can reach it"
    ))
}

/// What git would not ignore, and is not linked.
pub fn select(folder: &Path, links: &Links) -> io::Result<Selected> {
    let in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let linked: BTreeSet<PathBuf> = links.keys().map(|name| folder.join(name)).collect();
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false)
        .ignore(false)
        .parents(in_repository)
        .require_git(in_repository)
        .current_dir(folder);
    walk.add_custom_ignore_filename(".labqignore")
        .filter_entry(move |entry| entry.file_name() != ".git" && !linked.contains(entry.path()));
    let walked = walk.build().skip(1).map(|entry| {
        entry
            .map(ignore::DirEntry::into_path)
            .map_err(io::Error::other)
    });
    // A file that is tracked is not ignored, whatever the patterns say.
    let tracked = git(
        folder,
        &[
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ],
    )
    .unwrap_or_default();
    let tracked = tracked
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    let mut selected = BTreeMap::new();
    for path in walked
        .chain(tracked.map(|name| Ok(folder.join(OsStr::from_bytes(name)))))
        .take(2 * limits::SNAPSHOT_FILES + 1)
    {
        let path = path?;
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_file() || found.is_dir() || found.is_symlink() => {
                selected.insert(
                    path.strip_prefix(folder).unwrap_or(&path).to_path_buf(),
                    found,
                );
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error_at(&path, &error));
            }
            _ => {}
        }
    }
    selected.retain(|name: &PathBuf, _| !name.ancestors().any(|up| links.contains_key(up)));
    Ok(selected)
}

/// Says what the job will not find, if there is any such thing.
pub fn left_out_notice(folder: &Path, selected: &Selected, links: &Links) -> Option<String> {
    let by_products = crate::sys::patterns::compile(&BY_PRODUCTS.map(String::from)).ok()?;
    // A folder that has only a .gitkeep or the like is as good as left out.
    let is_visible = |name: &&PathBuf| {
        name.file_name()
            .is_some_and(|name| !name.as_bytes().starts_with(b"."))
    };
    let files = selected.iter().filter(|(_, found)| !found.is_dir());
    let content = files.map(|(name, _)| name).filter(is_visible);
    let with_content: BTreeSet<&Path> = content
        .chain(links.keys())
        .flat_map(|name| name.ancestors())
        .collect();
    let folders = selected.iter().filter(|(_, found)| found.is_dir());
    let mut left_out = BTreeSet::new();
    for parent in folders
        .map(|(name, _)| name.as_path())
        .chain([Path::new("")])
    {
        for entry in fs::read_dir(folder.join(parent))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = parent.join(entry.file_name());
            let is_harmless = by_products.matched_path_or_any_parents(&name, false);
            if selected.contains_key(&name) || links.contains_key(&name) || is_harmless.is_ignore()
            {
                continue;
            }
            let empty = name.ancestors().filter(|up| up.parent().is_some());
            let outermost = empty.take_while(|up| !with_content.contains(up)).last();
            let name = outermost.unwrap_or(&name).to_path_buf();
            let is_file = !folder.join(&name).is_dir();
            left_out.insert((is_file, name.components().count(), name));
        }
    }
    let example = left_out.first()?.2.display().to_string();
    let mut named: Vec<String> = left_out
        .iter()
        .take(MAX_NAMED)
        .map(|(is_file, _, name)| format!("{}{}", name.display(), if *is_file { "" } else { "/" }))
        .collect();
    if left_out.len() > MAX_NAMED {
        named.push(format!("and {} more", left_out.len() - MAX_NAMED));
    }
    Some(format!(
        "the snapshot leaves out what is ignored: {}; if the job needs one, add --snapshot-link {}, or list it in \
         {LINKS_FILE}",
        named.join(", "),
        shlex::try_quote(&example).ok()?
    ))
}
