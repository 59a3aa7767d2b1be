//! Parses times as people write them: `now+2h`, `16:00`, `tomorrow`, `2030-01-31T14:00`. The caller gives the present
//! time and its zone.

use crate::model::{Time, units};
use jiff::{ZonedDateTime, civil};

/// Which day a bare time of day means, and which year a date without one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looking {
    /// Its next occurrence.
    Ahead,
    /// Today's, and this year's.
    Back,
}

pub fn parse(text: &str, now: &ZonedDateTime, looking: Looking) -> Result<Time, String> {
    let lower = text.trim().to_ascii_lowercase();
    let moment = match lower.strip_prefix("now") {
        Some(offset) => relative(offset, now.timestamp().into()),
        None if let Some(seconds) = lower.strip_prefix("uts") => {
            let moment = seconds.parse().ok().map(jiff::Timestamp::from_second);
            moment.and_then(Result::ok).map(Time::from)
        }
        None => text.parse().ok().or_else(|| local(&lower, now, looking)),
    };
    let examples = match looking {
        Looking::Ahead => "now+2h, 16:00, tomorrow or 2030-01-31T14:00",
        Looking::Back => "now-7d, 09:00, yesterday or 2025-01-31T14:00",
    };
    moment.ok_or_else(|| format!("{text:?} is not a time; write it like {examples}"))
}

fn relative(offset: &str, now: Time) -> Option<Time> {
    let seconds = |amount: &str| {
        amount
            .parse()
            .ok()
            .or_else(|| units::parse_duration(amount).ok())
    };
    let seconds =
        |amount: &str| seconds(amount).filter(|&seconds| seconds <= crate::model::limits::SECONDS);
    let (sign, amount) = match offset.trim_start() {
        signed if signed.starts_with(['+', '-']) => signed.split_at(1),
        _ => offset.split_at_checked(1).unwrap_or((offset, "")),
    };
    let amount = amount.replace(' ', "");
    match sign {
        "" => Some(now),
        // In a URL, an unescaped plus arrives as a space.
        "+" | " " => Some(now.plus_seconds(seconds(&amount)?)),
        "-" => Some(now.minus_seconds(seconds(&amount)?)),
        _ => None,
    }
}

fn local(text: &str, now: &ZonedDateTime, looking: Looking) -> Option<Time> {
    let date = |text: &str, time: civil::Time| {
        let in_year = |year| date(text, now, year);
        let has_passed =
            |day: &civil::Date| looking == Looking::Ahead && day.to_datetime(time) < now.datetime();
        // 29 February may be eight years away. A date with a year is the same in each.
        let mut years = (now.year()..=now.year() + 8).filter_map(in_year);
        let next = years.find(|day| {
            !has_passed(day) || (*day == now.date() && time == civil::Time::midnight())
        });
        next.filter(|_| looking == Looking::Ahead)
            .or(in_year(now.year()))
    };
    let pair = |day: &str, time: &str| {
        let time = time_of_day(time.trim())?;
        Some((date(day.trim(), time)?, time))
    };
    let both = |at: usize| {
        let (first, second) = (&text[..at], &text[at + 1..]);
        pair(first, second).or_else(|| pair(second, first))
    };
    let (day, time) = if let Some(day) = date(text, civil::Time::midnight()) {
        (day, civil::Time::midnight())
    } else if let Some(time) = time_of_day(text) {
        let passed = looking == Looking::Ahead && time < now.time();
        (
            if passed {
                now.date().tomorrow().ok()?
            } else {
                now.date()
            },
            time,
        )
    } else {
        text.match_indices(['t', ' ', '-'])
            .take(8)
            .find_map(|(at, _)| both(at))?
    };
    Some(
        now.time_zone()
            .to_timestamp(day.to_datetime(time))
            .ok()?
            .into(),
    )
}

/// `year` is for a date that names none.
fn date(text: &str, now: &ZonedDateTime, year: i16) -> Option<civil::Date> {
    let parts: Vec<&str> = match text {
        "today" => return Some(now.date()),
        "tomorrow" => return now.date().tomorrow().ok(),
        "yesterday" => return now.date().yesterday().ok(),
        _ if text.bytes().all(|b| b.is_ascii_digit()) && matches!(text.len(), 4 | 6) => (0..text
            .len())
            .step_by(2)
            .map(|at| &text[at..at + 2])
            .collect(),
        _ => text.split(['-', '/', '.']).collect(),
    };
    let (year, month, day) = match parts[..] {
        [year, month, day] if year.len() == 4 => (year.parse().ok()?, month, day),
        [month, day, year] if year.len() == 2 => (2000 + year.parse::<i16>().ok()?, month, day),
        [month, day, year] if year.len() == 4 && text.contains('/') => {
            (year.parse().ok()?, month, day)
        }
        [month, day] => (year, month, day),
        _ => return None,
    };
    civil::Date::new(year, month.parse().ok()?, day.parse().ok()?).ok()
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    let named = [
        ("midnight", 0),
        ("elevenses", 11),
        ("noon", 12),
        ("fika", 15),
        ("teatime", 16),
    ];
    if let Some((_, hour)) = named.iter().find(|(name, _)| *name == text) {
        return civil::Time::new(*hour, 0, 0, 0).ok();
    }
    let am_pm = [("am", 0), ("pm", 12)]
        .iter()
        .find_map(|(suffix, hours)| Some((text.strip_suffix(suffix)?, *hours)));
    let parts: Vec<i8> = am_pm
        .map_or(text, |(clock, _)| clock)
        .trim()
        .split(':')
        .map(|n| n.parse().ok())
        .collect::<Option<_>>()?;
    let hour = am_pm.map_or(parts[0], |(_, hours)| parts[0] % 12 + hours);
    if parts.len() > 3 || (parts.len() == 1 && am_pm.is_none()) {
        return None;
    }
    let minute = *parts.get(1).unwrap_or(&0);
    let second = *parts.get(2).unwrap_or(&0);
    civil::Time::new(hour, minute, second, 0).ok()
}
