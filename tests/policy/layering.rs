//! The source against the layers in docs/architecture.md, and against import circles within a folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};
use syn::{UseTree, visit::Visit};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Such as `["head", "routes", "jobs"]`.
type ModulePath = Vec<String>;

/// What one file imports, and which names it passes on.
#[derive(Default)]
struct Module {
    path: ModulePath,
    source: String,
    /// From the crate's root. Re-exports are left out: they use nothing.
    uses: Vec<ModulePath>,
    reexports: Vec<ModulePath>,
    defines: BTreeSet<String>,
    children: BTreeSet<String>,
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<ModulePath> {
    let with = |name: &dyn ToString| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Group(group) => group
            .items
            .iter()
            .flat_map(|item| flatten(item, prefix))
            .collect(),
        UseTree::Name(name) => vec![with(&name.ident)],
        UseTree::Rename(rename) => vec![with(&rename.ident)],
        UseTree::Glob(_) => vec![with(&"*")],
    }
}

impl Module {
    fn parse(path: ModulePath, source: &str) -> Module {
        let file = syn::parse_file(source).unwrap();
        let mut module = Module {
            path,
            source: source.to_string(),
            ..Module::default()
        };
        for item in &file.items {
            if let syn::Item::Mod(child) = item {
                module.children.insert(child.ident.to_string());
            }
        }
        // By text, since macros define some of them.
        let words: Vec<&str> = source
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .collect();
        for pair in words.windows(2) {
            if ["struct", "enum", "trait", "type", "const", "static"].contains(&pair[0]) {
                module.defines.insert(pair[1].to_string());
            }
        }
        for item in &file.items {
            match item {
                syn::Item::Fn(function) => {
                    _ = module.defines.insert(function.sig.ident.to_string())
                }
                // An inline module holds a file's unit tests.
                syn::Item::Mod(_) => continue,
                _ => {}
            }
            module.visit_item(item);
        }
        module
    }

    /// `None` for a path into another crate, or one that begins with an imported name.
    fn absolute(&self, path: &[String]) -> Option<ModulePath> {
        let supers = path.iter().take_while(|name| *name == "super").count();
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "super" => Some([&self.path[..self.path.len() - supers], &path[supers..]].concat()),
            "self" => Some([&self.path, &path[1..]].concat()),
            name if self.children.contains(name) && path.len() > 1 => {
                Some([&self.path, path].concat())
            }
            _ => None,
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let paths: Vec<ModulePath> = flatten(&item.tree, &[])
            .iter()
            .filter_map(|path| self.absolute(path))
            .collect();
        match item.vis {
            syn::Visibility::Inherited => self.uses.extend(paths),
            _ => self.reexports.extend(paths),
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names: ModulePath = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect();
        self.uses.extend(self.absolute(&names));
        syn::visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        for word in text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':') {
            let names: ModulePath = word.split("::").map(String::from).collect();
            if names.len() > 1 {
                self.uses.extend(self.absolute(&names));
            }
        }
    }
}

struct Crate(BTreeMap<ModulePath, Module>);

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path.to_path_buf()],
        Err(_) => Vec::new(),
    }
}

impl Crate {
    /// From pairs of a file's name within `src/` and its text.
    fn of(files: impl IntoIterator<Item = (String, String)>) -> Crate {
        let mut modules = BTreeMap::new();
        for (name, source) in files {
            let name = name.trim_end_matches(".rs").trim_end_matches("/mod");
            let path: ModulePath = name.split('/').map(String::from).collect();
            modules.insert(path.clone(), Module::parse(path, &source));
        }
        Crate(modules)
    }

    fn labq() -> Crate {
        let src = Path::new(ROOT).join("src");
        let in_folders = files_under(&src)
            .into_iter()
            .filter(|file| file.parent() != Some(&src));
        Crate::of(in_folders.map(|file| {
            (
                file.strip_prefix(&src).unwrap().display().to_string(),
                fs::read_to_string(&file).unwrap(),
            )
        }))
    }

    /// The file that defines what `path` names, through any re-exports.
    fn definer(&self, path: &[String]) -> Option<&Module> {
        self.definer_from(path, &mut BTreeSet::new())
    }

    /// `seen` ends the search where two files pass each other's names on.
    fn definer_from(&self, path: &[String], seen: &mut BTreeSet<ModulePath>) -> Option<&Module> {
        if !seen.insert(path.to_vec()) {
            return None;
        }
        let module = (1..=path.len())
            .rev()
            .find_map(|length| self.0.get(&path[..length]))?;
        let Some(name) = path
            .get(module.path.len())
            .filter(|name| *name != "self" && *name != "*")
        else {
            return Some(module);
        };
        if module.defines.contains(name) {
            return Some(module);
        }
        // A child can also name what its parent has only imported.
        module
            .reexports
            .iter()
            .chain(&module.uses)
            .find_map(|passed_on| {
                let (last, source) = passed_on.split_last()?;
                let leads_on = (last == name || last == "*") && source != module.path;
                leads_on.then(|| {
                    self.definer_from(&[source, std::slice::from_ref(name)].concat(), seen)
                })?
            })
    }

    fn imports_of(&self, module: &Module) -> BTreeSet<&ModulePath> {
        let definers = module.uses.iter().filter_map(|path| self.definer(path));
        definers
            .map(|other| &other.path)
            .filter(|other| **other != module.path)
            .collect()
    }

    /// Each import from which others lead back to the file that has it.
    fn circles(&self) -> Vec<String> {
        let imports: BTreeMap<_, _> = self
            .0
            .iter()
            .map(|(path, module)| (path, self.imports_of(module)))
            .collect();
        let mut found = Vec::new();
        for (&from, targets) in &imports {
            for &to in targets {
                let mut reached = BTreeSet::new();
                let mut open = vec![to];
                while let Some(next) = open.pop() {
                    if reached.insert(next) {
                        open.extend(&imports[next]);
                    }
                }
                if reached.contains(from) {
                    found.push(format!("{} uses {}", from.join("/"), to.join("/")));
                }
            }
        }
        found
    }

    /// Each use of another folder, with the file that has it.
    fn folders_used(&self) -> impl Iterator<Item = (&ModulePath, &str)> {
        self.0.values().flat_map(|module| {
            let folders = module
                .uses
                .iter()
                .chain(&module.reexports)
                .filter_map(|path| path.first());
            folders
                .filter(|used| **used != module.path[0])
                .map(|used| (&module.path, used.as_str()))
        })
    }
}

#[test]
fn each_folder_uses_only_the_layers_below_it() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = page
        .split("\n## ")
        .find(|section| section.starts_with("Layers"))
        .unwrap();
    let rows = table
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let layers: Vec<Vec<&str>> = rows
        .map(|(folders, _)| folders.split("`, `").collect())
        .collect();
    let depth = |folder: &str| {
        layers
            .iter()
            .position(|layer| layer.contains(&folder))
            .unwrap_or_else(|| panic!("{folder} is in no layer"))
    };
    let labq = Crate::labq();
    let upward = labq
        .folders_used()
        .filter(|(file, used)| depth(used) <= depth(&file[0]));
    let faults: BTreeSet<String> = upward
        .map(|(file, used)| format!("{} uses {used}", file.join("/")))
        .collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = Crate::labq().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_reexports_inline_paths_and_macros() {
    let circles_with = |last: &str| {
        let files = [
            (
                "x/mod.rs",
                "mod a; mod b; mod c; pub use a::*; pub use b::B;",
            ),
            ("x/a.rs", "use super::{B, c::C}; pub struct A;"),
            ("x/b.rs", last),
            ("x/c.rs", "pub struct C;"),
        ];
        Crate::of(files.map(|(name, source)| (name.to_string(), source.to_string()))).circles()
    };
    assert_eq!(circles_with("pub struct B(super::c::C);"), [""; 0]);
    for last in [
        "use super::A; pub struct B;",
        "pub struct B(crate::x::A);",
        "pub struct B; m!(super::a::A);",
    ] {
        assert_eq!(
            circles_with(last),
            ["x/a uses x/b", "x/b uses x/a"],
            "{last}"
        );
    }
}

#[test]
fn the_commands_for_users_go_through_the_api() {
    let past_the_api = ["head", "worker", "cluster", "scheduler", "store"];
    for (file, used) in Crate::labq().folders_used() {
        let is_for_users = ["cli", "slurm", "launcher", "client"].contains(&file[0].as_str());
        assert!(
            !(is_for_users && past_the_api.contains(&used)),
            "{} uses {used}",
            file.join("/")
        );
    }
}

#[test]
fn the_pure_folders_read_no_clock_file_socket_or_database() {
    let pure = ["model", "options", "scheduler", "cluster", "explain"];
    for module in Crate::labq()
        .0
        .values()
        .filter(|module| pure.contains(&module.path[0].as_str()))
    {
        for mark in [
            "::now()",
            "fs::",
            "std::net",
            "std::env",
            "tokio",
            "rusqlite",
            "TimeZone::system",
        ] {
            assert!(
                !module.source.contains(mark),
                "{} has {mark}",
                module.path.join("/")
            );
        }
    }
}
