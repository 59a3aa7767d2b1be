//! Parsers for the values of single options. Each error says what is wrong with the value and how to write it.

use crate::model::{
    GpuBinding, Gpus, IndexSet, NodeCount, SignalTarget, Warning, hostlist, limits, signals, units,
};

pub fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "" | "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(format!(
            "{text:?} is neither yes nor no; write true or false"
        )),
    }
}

fn whole_number(text: &str, least: u32) -> Result<u32, String> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number| (least..=limits::COUNT).contains(number));
    number.ok_or_else(|| {
        format!(
            "{text:?} is not a whole number from {least} to {}",
            limits::COUNT
        )
    })
}

pub fn count(text: &str) -> Result<Option<u32>, String> {
    whole_number(text, 1).map(Some)
}

/// 0 means none.
pub fn count_or_zero(text: &str) -> Result<Option<u32>, String> {
    whole_number(text, 0).map(|count| Some(count).filter(|&count| count > 0))
}

/// Short text on one line. An empty one unsets the option.
pub fn label(text: &str) -> Result<Option<String>, String> {
    if text.len() > limits::LABEL_BYTES {
        return Err(format!(
            "it is {} bytes long; the most is {}, so shorten it",
            text.len(),
            limits::LABEL_BYTES
        ));
    }
    path(text)
}

pub fn path(text: &str) -> Result<Option<String>, String> {
    if text.len() > 4096 {
        return Err(format!(
            "it is {} bytes long; the most is 4096, so shorten it",
            text.len()
        ));
    }
    if text.contains(char::is_control) {
        return Err(format!(
            "{text:?} contains a line break or another control character; remove it"
        ));
    }
    Ok(Some(text.to_string()).filter(|text| !text.is_empty()))
}

pub fn output_file(text: &str) -> Result<Option<String>, String> {
    let file = path(text)?;
    if text.ends_with('/') {
        return Err(format!(
            "{text:?} is a folder; name a file in it, such as {text}%j.out"
        ));
    }
    Ok(file)
}

pub fn list(text: &str) -> Result<Vec<String>, String> {
    let text = label(text)?.unwrap_or_default();
    Ok(text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(str::to_string)
        .collect())
}

/// The names in their order, with any repeats. `n1*3` stands for three of them.
pub fn node_order(text: &str) -> Result<Vec<String>, String> {
    let too_many = || {
        format!(
            "a job names at most {} nodes; narrow the ranges",
            limits::JOB_NODE_NAMES
        )
    };
    let mut names = Vec::new();
    for item in text
        .split_whitespace()
        .flat_map(hostlist::split_outside_brackets)
    {
        let (list, times) = item.split_once('*').unwrap_or((item, "1"));
        let times = whole_number(times, 1)? as usize;
        for name in hostlist::expand(list)? {
            if names.len() + times > limits::JOB_NODE_NAMES {
                return Err(too_many());
            }
            names.extend(std::iter::repeat_n(name, times));
        }
    }
    Ok(names)
}

pub fn each_once(mut names: Vec<String>) -> Vec<String> {
    names.sort_by(|a, b| hostlist::natural_order(a).cmp(&hostlist::natural_order(b)));
    names.dedup();
    names
}

pub fn node_count(text: &str) -> Result<Option<NodeCount>, String> {
    // Of a choice such as `1,2,4` or `1-15:4`, the job gets the least.
    if text.contains([',', ':']) {
        let least = text.parse::<IndexSet>()?.first().unwrap_or(1).max(1);
        return node_count(&least.to_string());
    }
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    // `-4` means at most four, and 0 that it does not matter.
    let min = whole_number(if min.is_empty() { "1" } else { min }, 0)?.max(1);
    let max = match whole_number(max, 0)? {
        0 => min,
        max => max,
    };
    if max < min {
        return Err(format!(
            "the range {text} runs backwards; write {max}-{min}"
        ));
    }
    Ok(Some(NodeCount { min, max }))
}

pub fn gpu_binding(text: &str) -> Result<Option<Box<GpuBinding>>, String> {
    let text = label(text)?.unwrap_or_default().to_ascii_lowercase();
    let text = text.trim_start_matches("verbose").trim_start_matches(',');
    (!text.is_empty())
        .then(|| text.parse().map(Box::new))
        .transpose()
}

pub const ONE_GPU_TYPE: &str =
    "a job takes GPUs of one type; name one type, or leave out the type to accept any";

/// `2`, `a100:2`, or `a100` for one. A count of 0 means none.
pub fn gpus(text: &str) -> Result<Option<Gpus>, String> {
    if text.contains(',') {
        return Err(ONE_GPU_TYPE.to_string());
    }
    // The types of MIG instances begin with a digit, as `1g.10gb` does.
    let is_type =
        |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic()) || text.contains("g.");
    let (kind, count) = match text.rsplit_once(':') {
        Some((kind, count)) => (Some(kind), count),
        None if is_type(text) => (Some(text), "1"),
        None => (None, text),
    };
    if let Some(kind) = kind {
        crate::model::check_name("GPU type", kind)?;
    }
    Ok(count_or_zero(count)?.map(|count| Gpus {
        count,
        kind: kind.map(str::to_ascii_lowercase),
    }))
}

/// `[B:]SIGNAL[@SECONDS]`.
pub fn warning(text: &str) -> Result<Option<Warning>, String> {
    let (prefix, rest) = text.split_once(':').unwrap_or(("", text));
    if !prefix.chars().all(|c| "BRbr".contains(c)) {
        return Err(format!(
            "{text:?} is not a valid warning signal; write it like USR1@60 or B:USR1@60"
        ));
    }
    let (signal, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    let seconds = if seconds.is_empty() { "60" } else { seconds };
    let seconds_before = whole_number(seconds, 0)
        .map(u64::from)
        .or_else(|_| units::parse_duration(seconds))?;
    let target = if prefix.contains(['B', 'b']) {
        SignalTarget::Batch
    } else {
        SignalTarget::Steps
    };
    Ok(Some(Warning {
        signal: signals::parse(signal)?,
        seconds_before,
        target,
    }))
}

pub fn nice(text: &str) -> Result<i32, String> {
    if text.is_empty() {
        Ok(100)
    } else {
        text.parse()
            .map_err(|_| format!("{text:?} is not a whole number"))
    }
}

pub fn umask(text: &str) -> Result<Option<u32>, String> {
    let mask = u32::from_str_radix(text, 8)
        .ok()
        .filter(|&mask| mask <= 0o777);
    mask.map(Some)
        .ok_or_else(|| format!("{text:?} is not an octal mask; write it like 022"))
}

pub fn open_mode(text: &str) -> Result<Option<bool>, String> {
    match text.chars().next() {
        Some('a' | 'A') => Ok(Some(true)),
        Some('t' | 'T') => Ok(Some(false)),
        _ => Err(format!("{text:?} is not a mode; write append or truncate")),
    }
}

const MAIL_TYPES: [&str; 13] = [
    "NONE",
    "BEGIN",
    "END",
    "FAIL",
    "REQUEUE",
    "ALL",
    "INVALID_DEPEND",
    "STAGE_OUT",
    "TIME_LIMIT",
    "TIME_LIMIT_90",
    "TIME_LIMIT_80",
    "TIME_LIMIT_50",
    "ARRAY_TASKS",
];

/// Types add up, since scripts often name one a line. An unknown one beside known ones is only a notice.
pub fn add_mail_types(types: &mut Vec<String>, text: &str) -> Result<Option<String>, String> {
    let all = list(&text.to_ascii_uppercase())?.into_iter();
    let (named, unknown): (Vec<_>, Vec<_>) =
        all.partition(|name| MAIL_TYPES.contains(&name.as_str()));
    let problem = unknown
        .first()
        .map(|unknown| format!("{unknown:?} is not an event; use {}", MAIL_TYPES.join(", ")));
    if let Some(problem) = problem.clone().filter(|_| named.is_empty()) {
        return Err(problem);
    }
    for name in named {
        if name == "NONE" {
            types.clear();
        } else if !types.contains(&name) {
            types.push(name);
        }
    }
    Ok(problem)
}
