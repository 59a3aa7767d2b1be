//! Sizes (in MiB) and lengths of time (in seconds), as people write and read them.

use super::limits;

/// Reads `600` (MiB), `8G`, `1.5gb`, `512MiB` or `2048K`, rounding up to whole MiB.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let wrong = || format!("{text:?} is not a size; write it like 500M, 8G or 1.5G");
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(
        lower
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(lower.len()),
    );
    let scale = match unit.trim_start() {
        "k" | "kb" | "kib" => 1.0 / 1024.0,
        "" | "m" | "mb" | "mib" => 1.0,
        "g" | "gb" | "gib" => 1024.0,
        "t" | "tb" | "tib" => 1024.0 * 1024.0,
        _ => return Err(wrong()),
    };
    // "1.5" or "16.000" with no unit hardly means MiB.
    if unit.is_empty() && number.contains('.') {
        return Err(format!(
            "{text:?} has a fraction but no unit; write it like 1.5G or 1500M"
        ));
    }
    let mib = (number.parse::<f64>().map_err(|_| wrong())? * scale).ceil();
    if mib > limits::MEMORY_MIB as f64 {
        return Err(format!(
            "{text} is more than any machine has; the most is {}",
            size(limits::MEMORY_MIB)
        ));
    }
    Ok(mib as u64)
}

/// A size for people: `512M`, `8G`, `15.6G`.
pub fn size(mib: u64) -> String {
    let (unit, scale) = match mib {
        0..1024 => return format!("{mib}M"),
        1024..0x10_0000 => ('G', 1024.0),
        _ => ('T', 1024.0 * 1024.0),
    };
    format!(
        "{}{unit}",
        format!("{:.1}", mib as f64 / scale).trim_end_matches(".0")
    )
}

/// As [`size`], for what may be under a MiB: `12B`, `40K`.
pub fn bytes(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes}B"),
        1024..0x10_0000 => format!("{}K", bytes >> 10),
        _ => size(bytes.div_ceil(1 << 20)),
    }
}

/// A size that loses nothing: `8G`, `16000M`.
pub fn exact_size(mib: u64) -> String {
    match mib.trailing_zeros() {
        _ if mib == 0 => "0".to_string(),
        20.. => format!("{}T", mib >> 20),
        10.. => format!("{}G", mib >> 10),
        _ => format!("{mib}M"),
    }
}

/// Reads Slurm's forms (`M`, `M:S`, `H:M:S`, `D-H`, `D-H:M`, `D-H:M:S`) and units (`90s`, `2h`, `1d12h`, `1.5h`).
pub fn parse_duration(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let seconds = if lower.contains(|c: char| c.is_ascii_alphabetic()) {
        with_units(&lower)
    } else {
        clock_form(&lower)
    };
    match seconds {
        Some(seconds) if seconds <= limits::SECONDS as f64 => Ok(seconds.ceil() as u64),
        Some(_) => Err(format!(
            "{text} is more than ten years; give a shorter time"
        )),
        None => Err(format!(
            "{text:?} is not a length of time; write it like 30 (minutes), 2h, 12:00:00 or 3-00:00:00"
        )),
    }
}

/// As [`parse_duration`]; `0` and `unlimited` mean no limit.
pub fn parse_time_limit(text: &str) -> Result<Option<u64>, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "unlimited" | "infinite" | "-1" => Ok(None),
        _ => parse_duration(text).map(|seconds| Some(seconds).filter(|&seconds| seconds > 0)),
    }
}

fn clock_form(text: &str) -> Option<f64> {
    let number = |digits: &str| {
        digits
            .bytes()
            .all(|b| b.is_ascii_digit())
            .then(|| digits.parse::<f64>().ok())?
    };
    let (days, clock) = text
        .split_once('-')
        .map_or((None, text), |(days, clock)| (Some(days), clock));
    let clock = if clock.is_empty() && days.is_some() {
        "0"
    } else {
        clock
    };
    let parts: Vec<f64> = clock.split(':').map(number).collect::<Option<_>>()?;
    let scales: &[f64] = if days.is_some() || parts.len() > 2 {
        &[3600.0, 60.0, 1.0]
    } else {
        &[60.0, 1.0]
    };
    let within_day: f64 = parts
        .iter()
        .zip(scales)
        .map(|(part, scale)| part * scale)
        .sum();
    (parts.len() <= 3).then_some(days.map_or(Some(0.0), number)? * 86_400.0 + within_day)
}

fn with_units(mut text: &str) -> Option<f64> {
    let mut seconds = 0.0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, rest) = rest.split_at(
            rest.find(|c: char| c.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        let scale = match unit.trim() {
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok()? * scale;
        text = rest;
    }
    Some(seconds)
}

/// A length of time for people, in its two largest units: `45s`, `3m20s`, `2h`, `1d6h`.
pub fn duration(seconds: u64) -> String {
    let parts = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let shown = parts
        .iter()
        .skip_while(|(count, _)| *count == 0)
        .take(2)
        .filter(|(count, _)| *count > 0);
    let text: String = shown
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() {
        "0s".to_string()
    } else {
        text
    }
}

/// `1 GPU`, `4 GPUs`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
