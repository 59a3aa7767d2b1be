//! Patterns for the names of files, written as in `.gitignore`.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// `./NAME` means what it does in a shell.
pub fn compile(patterns: &[String]) -> Result<Gitignore, String> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    for pattern in patterns {
        let line = match pattern.strip_prefix("./") {
            Some(name) => format!("/{name}"),
            None => pattern.clone(),
        };
        builder
            .add_line(None, &line)
            .map_err(|error| error.to_string())?;
    }
    builder.build().map_err(|error| error.to_string())
}
