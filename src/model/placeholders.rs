//! `{name}` in the arguments and file names of a sweep. `${...}` is left alone, and `{{name}}` stands for `{name}`.

use super::Parameters;

/// Of one value in a file's name, which as a whole may have 255.
const PATH_VALUE_BYTES: usize = 200;

enum Piece<'a> {
    Text(&'a str),
    /// What stands between the braces.
    Placeholder(&'a str),
}

/// What stands between the braces of each placeholder, whether or not it names a parameter.
pub fn find(text: &str) -> impl Iterator<Item = &str> {
    split(text).into_iter().filter_map(|piece| match piece {
        Piece::Placeholder(name) => Some(name),
        Piece::Text(_) => None,
    })
}

pub fn fill(text: &str, parameters: &Parameters) -> String {
    fill_with(text, parameters, str::to_string)
}

/// A value adds no folder to the path, and leads to none.
pub fn fill_path(path: &str, parameters: &Parameters) -> String {
    fill_with(path, parameters, |value| {
        if value.chars().all(|c| c == '.') {
            return "_".repeat(value.len().clamp(1, PATH_VALUE_BYTES));
        }
        let is_special = |c: char| "/~$".contains(c) || c.is_control();
        value[..value.floor_char_boundary(PATH_VALUE_BYTES)].replace(is_special, "_")
    })
}

fn fill_with(text: &str, parameters: &Parameters, write: impl Fn(&str) -> String) -> String {
    if parameters.is_empty() {
        return text.to_string();
    }
    let mut filled = String::new();
    for piece in split(text) {
        match piece {
            Piece::Text(text) => filled += text,
            Piece::Placeholder(word) => match parameters.iter().find(|(name, _)| name == word) {
                Some((_, value)) => filled += &write(value),
                None => filled += &format!("{{{word}}}"),
            },
        }
    }
    filled
}

fn split(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(at) = rest.find('{') {
        let (before, braced) = rest.split_at(at);
        let escaped = word_in_braces(&braced[1..]).map(|word| word.len() + 2);
        let (piece, length) = if before.ends_with('$') {
            let length = length_to_closing_brace(braced);
            (Piece::Text(&braced[..length]), length)
        } else if let Some(length) = escaped.filter(|length| braced[1 + length..].starts_with('}'))
        {
            (Piece::Text(&braced[1..=length]), length + 2)
        } else if let Some(word) = word_in_braces(braced) {
            (Piece::Placeholder(word), word.len() + 2)
        } else {
            (Piece::Text("{"), 1)
        };
        pieces.extend([Piece::Text(before), piece]);
        rest = &braced[length..];
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// Dashes and spaces count, so that `{batch-size}` and `{ lr }` can be found and refused.
fn word_in_braces(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && !"_- ".contains(c))?;
    let word = &inside[..end];
    let is_name = word
        .trim()
        .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    (is_name && inside[end..].starts_with('}')).then_some(word)
}

/// All of the text, if its first brace is never closed.
fn length_to_closing_brace(text: &str) -> usize {
    let mut depth = 0;
    let closes = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    };
    text.find(closes).map_or(text.len(), |at| at + 1)
}
