//! Folder names that were meant for a shell, and met none: in a `#SBATCH` line, in quotes, or in a call to the API.

/// Such as `~`, `~ada`, `$HOME` or `run-${N}`.
pub fn is_unexpanded(name: &str) -> bool {
    name.starts_with('~') || find_variable(name).is_some()
}

/// Where the first `$` is that a shell would act on.
fn find_variable(text: &str) -> Option<usize> {
    let begins_one = |&at: &usize| {
        text[at + 1..].starts_with(|c: char| c.is_ascii_alphabetic() || "_{(".contains(c))
    };
    text.match_indices('$').map(|(at, _)| at).find(begins_one)
}

/// Fills in the variables of a folder's path, as `$NAME` or `${NAME}`. A leading `~` stays, for whoever knows the home.
pub fn expand(
    folder: &str,
    user: &str,
    value_of: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let own_home = folder
        .strip_prefix('~')
        .and_then(|rest| rest.strip_prefix(user));
    let mut rest = own_home
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .unwrap_or(folder);
    let mut expanded = if rest.len() < folder.len() {
        "~".to_string()
    } else {
        String::new()
    };
    while let Some(at) = find_variable(rest) {
        expanded.push_str(&rest[..at]);
        let (name, after) = split_name(&rest[at + 1..]).ok_or_else(|| {
            format!("labq fills in only $NAME and ${{NAME}}, and {:?} is neither; write the folder's name", &rest[at..])
        })?;
        if name.starts_with("SLURM_") || name.starts_with("LABQ_") {
            return Err(format!(
                "${name} is not known before the job starts; in a file's name, write %j for the job's id, %A for the \
                 array's, %a for the index or %x for the name"
            ));
        }
        let value = match value_of(name).filter(|value| !value.is_empty()) {
            Some(value) => value,
            None if name == "HOME" && expanded.is_empty() => "~".to_string(),
            None if name == "USER" => user.to_string(),
            None => {
                return Err(format!(
                    "${name} is not set where the job is submitted; set it, or write its value"
                ));
            }
        };
        expanded.push_str(&value);
        rest = after;
    }
    expanded.push_str(rest);
    let mut names = expanded.split('/').enumerate();
    match names.find(|&(position, name)| is_unexpanded(name) && (position, name) != (0, "~")) {
        Some((_, name)) => Err(format!(
            "no shell will expand the folder {name:?}; write out the folder's actual name"
        )),
        None => Ok(expanded),
    }
}

/// The name of the variable that follows a `$`, and what comes after it.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len())),
    };
    (!name.is_empty() && name.chars().all(is_in_name)).then_some((name, rest))
}
