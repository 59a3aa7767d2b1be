//! The source against the table of layers in docs/architecture.md.

use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|kind| kind == "rs").then(|| path.to_path_buf())),
    }
}

fn sources(folder: &str) -> impl Iterator<Item = (PathBuf, String)> {
    files_under(&Path::new(ROOT).join("src").join(folder))
        .into_iter()
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
}

/// The first name of each path that begins with `crate::`, also within braces.
fn folders_named(source: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            let begins_path = at == 0 || (depth == 1 && rest[..at].trim_end().ends_with(['{', ',']));
            if begins_path && character.is_alphabetic() {
                names.extend(rest[at..].split(|c: char| !c.is_alphanumeric() && c != '_').next());
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn each_folder_uses_only_its_own_layer_and_those_below() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let layers: Vec<Vec<&str>> = rows.map(|(folders, _)| folders.split("`, `").collect()).collect();
    let depth = |folder: &str| {
        layers.iter().position(|layer| layer.contains(&folder)).unwrap_or_else(|| panic!("{folder} is in no layer"))
    };
    let mut faults = Vec::new();
    for entry in
        fs::read_dir(Path::new(ROOT).join("src")).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir())
    {
        let folder = entry.file_name().into_string().unwrap();
        for (file, source) in sources(&folder) {
            let above = folders_named(&source).into_iter().filter(|used| depth(used) < depth(&folder));
            faults.extend(above.map(|used| format!("{} uses {used}", file.display())));
        }
    }
    assert_eq!(faults, [""; 0]);
    assert_eq!(folders_named("use crate::{a::{b, c}, d}; crate::e::f(g, h)"), ["a", "d", "e"]);
}

#[test]
fn only_admins_commands_go_past_the_api_and_they_do_not_use_cli() {
    let past_the_api = ["head", "worker", "cluster", "store"];
    for (folder, barred) in [("cli", &past_the_api[..]), ("slurm", &past_the_api[..]), ("admin", &["cli"][..])] {
        for (file, source) in sources(folder) {
            let used = folders_named(&source).into_iter().find(|used| barred.contains(used));
            assert_eq!(used, None, "{}", file.display());
        }
    }
}

#[test]
fn the_pure_folders_read_no_clock_file_socket_or_database() {
    for (file, source) in ["model", "options", "cluster"].into_iter().flat_map(sources) {
        for mark in ["::now()", "fs::", "std::net", "std::env", "tokio", "rusqlite", "TimeZone::system"] {
            assert!(!source.contains(mark), "{} has {mark}", file.display());
        }
    }
}
