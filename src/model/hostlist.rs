//! Node lists in bracket notation: `n[01-03,7],login`.

use super::limits::HOSTLIST_NAMES;

/// The non-empty items of a list separated by commas or white space.
pub fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separates = move |c: char| {
        inside = (inside || c == '[') && c != ']';
        !inside && (c == ',' || c.is_whitespace())
    };
    text.split(separates).filter(|item| !item.is_empty())
}

pub fn expand(text: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for item in split_outside_brackets(text) {
        names.extend(expand_item(item, HOSTLIST_NAMES - names.len())?);
    }
    Ok(names)
}

fn expand_item(item: &str, room: usize) -> Result<Vec<String>, String> {
    let malformed = || format!("{item:?} is not a node list; write it like n1,n2 or n[1-4,7]");
    let too_many =
        || format!("the node list names more than {HOSTLIST_NAMES} nodes; narrow its ranges");
    let mut names = vec![String::new()];
    let mut rest = item;
    while let Some((prefix, after)) = rest.split_once('[') {
        let (ranges, suffix) = after.split_once(']').ok_or_else(malformed)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (Ok(first), Ok(last)) = (low.parse::<u32>(), high.parse::<u32>()) else {
                return Err(malformed());
            };
            if last < first
                || prefix.contains(']')
                || names[0].len() + prefix.len() + low.len() > 255
            {
                return Err(malformed());
            }
            if (numbers.len() + (last - first) as usize + 1).saturating_mul(names.len()) > room {
                return Err(too_many());
            }
            numbers.extend(
                (first..=last).map(|number| format!("{number:0width$}", width = low.len())),
            );
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |n| format!("{name}{prefix}{n}")))
            .collect();
        rest = suffix;
    }
    if rest.contains(']') || rest.len() > 255 {
        return Err(malformed());
    }
    if names.len() > room {
        return Err(too_many());
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// A name's stem, and its trailing digits with their value.
fn split_number(name: &str) -> (&str, Option<(&str, u32)>) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &name[stem.len()..];
    digits
        .parse()
        .map_or((name, None), |number| (stem, Some((digits, number))))
}

/// Orders `n2` before `n10`.
pub fn natural_order(name: &str) -> (&str, Option<u32>, &str) {
    let (stem, number) = split_number(name);
    (stem, number.map(|(_, value)| value), name)
}

/// The inverse of [`expand`]: order and zero padding are kept, and a lone name gets no brackets.
pub fn compress<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let parts: Vec<_> = names
        .iter()
        .map(|name| (name.as_ref(), split_number(name.as_ref())))
        .collect();
    let groups = parts.chunk_by(|(_, a), (_, b)| a.0 == b.0 && a.1.is_some() && b.1.is_some());
    let items = groups.map(|group| match group {
        [(name, _)] => name.to_string(),
        _ => format!(
            "{}[{}]",
            group[0].1.0,
            ranges(group.iter().filter_map(|(_, (_, number))| *number))
        ),
    });
    items.collect::<Vec<_>>().join(",")
}

fn ranges<'a>(numbers: impl Iterator<Item = (&'a str, u32)>) -> String {
    let mut ranges: Vec<(&str, &str, u32)> = Vec::new();
    for (digits, number) in numbers {
        match ranges.last_mut() {
            Some((low, high, last))
                if format!("{:01$}", u64::from(*last) + 1, low.len()) == digits =>
            {
                *high = digits;
                *last = number;
            }
            _ => ranges.push((digits, digits, number)),
        }
    }
    let written = ranges.iter().map(|(low, high, _)| {
        if low == high {
            low.to_string()
        } else {
            format!("{low}-{high}")
        }
    });
    written.collect::<Vec<_>>().join(",")
}
