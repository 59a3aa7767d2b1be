//! Formats times, sizes and array indices as Slurm does, and parses its lists of states.

use crate::model::{IndexSet, State, Time};
use jiff::{fmt::strtime, tz::TimeZone};
use std::{env, sync::LazyLock};

pub const NULL: &str = "(null)";
const STANDARD_TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S";

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
static TIME_FORMAT: LazyLock<String> =
    LazyLock::new(|| env::var("SLURM_TIME_FORMAT").unwrap_or_default());

pub fn or_null(text: Option<impl ToString>) -> String {
    text.map(|text| text.to_string())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| NULL.to_string())
}

pub fn or_else(text: Option<impl ToString>, absent: &str) -> String {
    text.map_or_else(|| absent.to_string(), |text| text.to_string())
}

/// In the local zone, and in the form that `SLURM_TIME_FORMAT` chooses.
pub fn timestamp(time: Time) -> String {
    let local = time.in_zone(&ZONE);
    let format = match TIME_FORMAT.as_str() {
        "relative" => relative_format(time),
        own if own.contains('%') => own,
        _ => STANDARD_TIME_FORMAT,
    };
    strtime::format(format, &local)
        .unwrap_or_else(|_| local.strftime(STANDARD_TIME_FORMAT).to_string())
}

fn relative_format(time: Time) -> &'static str {
    let day = |time: Time| time.in_zone(&ZONE).date();
    match day(time).duration_since(day(crate::sys::now())).as_hours() / 24 {
        -1 => "Ystday %H:%M",
        0 => "%H:%M:%S",
        1 => "Tomorr %H:%M",
        2..=6 => "%a %H:%M",
        -365..=365 => "%-d %b %H:%M",
        _ => "%-d %b %Y",
    }
}

pub fn timestamp_or(time: Option<Time>, absent: &str) -> String {
    or_else(time.map(timestamp), absent)
}

/// The line above a long listing.
pub fn date_line(time: Time) -> String {
    time.in_zone(&ZONE)
        .strftime("%a %b %d %H:%M:%S %Y")
        .to_string()
}

/// `00:05:00`, `1-02:00:00`.
pub fn duration(seconds: u64) -> String {
    let within_day = format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    );
    if seconds < 86_400 {
        within_day
    } else {
        format!("{}-{within_day}", seconds / 86_400)
    }
}

/// `5:00`, `2:00:00`, `1-02:00:00`.
pub fn short_duration(seconds: u64) -> String {
    match seconds {
        0..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        3600..86_400 => format!(
            "{}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ),
        _ => duration(seconds),
    }
}

/// `00:01.250` below an hour.
pub fn cpu_time(millis: u64) -> String {
    match millis {
        1..3_600_000 => format!(
            "{:02}:{:02}.{:03}",
            millis / 60_000,
            millis / 1000 % 60,
            millis % 1000
        ),
        _ => duration(millis / 1000),
    }
}

const UNITS: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

/// Which unit sizes are shown in.
#[derive(Clone, Copy, Default)]
pub enum Units {
    /// The largest that the size is a whole or half number of.
    #[default]
    Automatic,
    Unconverted,
    /// A position in `UNITS`.
    Fixed(usize),
}

impl Units {
    pub fn named(name: &str) -> Result<Units, String> {
        let position = UNITS
            .iter()
            .position(|unit| name.to_ascii_uppercase().starts_with(*unit));
        position
            .map(Units::Fixed)
            .ok_or_else(|| format!("{name:?} is not a unit; use K, M, G, T or P"))
    }

    pub fn mib(self, mib: u64) -> String {
        self.size(mib, 1)
    }

    pub fn kib(self, kib: u64) -> String {
        self.size(kib, 0)
    }

    fn size(self, count: u64, mut unit: usize) -> String {
        let mut number = count as f64;
        match self {
            _ if count == 0 => return "0".to_string(),
            Units::Unconverted => {}
            Units::Fixed(wanted) => {
                number *= 1024_f64.powi(unit as i32 - wanted as i32);
                unit = wanted;
            }
            Units::Automatic => {
                while number >= 1024.0 && number % 512.0 == 0.0 && unit + 1 < UNITS.len() {
                    number /= 1024.0;
                    unit += 1;
                }
            }
        }
        format!(
            "{number:.*}{}",
            if number.fract() == 0.0 { 0 } else { 2 },
            UNITS[unit]
        )
    }
}

/// Slurm writes a stride only for more than five indices that span more than ten.
pub fn indices(set: &IndexSet) -> String {
    let first = set.first().unwrap_or(0);
    let last = set.last().unwrap_or(0);
    let text = set.to_string();
    let is_one_run = !text.contains(',');
    if !text.contains(':') || is_one_run && set.len() > 5 && last - first > 10 {
        text
    } else {
        set.without_strides()
    }
}

/// States that filters may name, and that no job of labq is ever in.
const SLURM_ONLY_STATES: [(&str, &str); 13] = [
    ("BOOT_FAIL", "BF"),
    ("CONFIGURING", "CF"),
    ("PREEMPTED", "PR"),
    ("REQUEUE_FED", "RF"),
    ("REQUEUE_HOLD", "RH"),
    ("RESIZING", "RS"),
    ("RESV_DEL_HOLD", "RD"),
    ("REVOKED", "RV"),
    ("SIGNALING", "SI"),
    ("SPECIAL_EXIT", "SE"),
    ("STAGE_OUT", "SO"),
    ("STOPPED", "ST"),
    ("SUSPENDED", "S"),
];

/// Reads a filter. It may come to no state at all, and then matches nothing.
pub fn parse_states(list: &str) -> Result<Vec<State>, String> {
    let mut states = Vec::new();
    for name in super::arguments::items(list) {
        let is_named = |word: &str| word.eq_ignore_ascii_case(name);
        match name.parse() {
            Ok(state) => states.push(state),
            Err(_) if is_named("all") => states.extend(State::ALL),
            Err(_)
                if SLURM_ONLY_STATES
                    .iter()
                    .any(|(word, short)| is_named(word) || is_named(short)) => {}
            Err(why) => return Err(format!("Invalid job state specified: {why}")),
        }
    }
    Ok(states)
}

/// For a query.
pub fn state_list(states: &[State]) -> Option<String> {
    Some(
        states
            .iter()
            .map(|state| state.word())
            .collect::<Vec<_>>()
            .join(","),
    )
}
