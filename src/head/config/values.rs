//! Reads the values that several tables of the file have: lists, times, sizes and weights.

use crate::model::{hostlist, units};
use serde::{Deserialize, Deserializer, de};

/// A list, or one string of items separated by commas.
#[derive(Default)]
pub struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Words, D::Error> {
        let items = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => items,
            one => vec![one],
        };
        let texts: Option<Vec<&str>> = items.iter().map(toml::Value::as_str).collect();
        let texts = texts
            .ok_or_else(|| de::Error::custom("expected names in quotes, such as [\"a\", \"b\"]"))?;
        Ok(Words(
            texts
                .into_iter()
                .flat_map(hostlist::split_outside_brackets)
                .map(str::to_string)
                .collect(),
        ))
    }
}

/// A bare number is refused, because Slurm's files count some times in seconds and others in minutes.
fn with_unit<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    example: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) if text.trim().parse::<f64>().is_err() => {
            parse(&text).map_err(de::Error::custom)
        }
        _ => Err(de::Error::custom(format!(
            "this needs quotes and a unit, such as {example}"
        ))),
    }
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    with_unit(deserializer, "\"30s\" or \"7d\"", units::parse_duration).map(Some)
}

pub fn limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    with_unit(deserializer, "\"30m\" or \"2d\"", units::parse_time_limit)
}

pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    with_unit(deserializer, "\"1000M\" or \"4G\"", units::parse_size)
        .map(|mib| Some(mib).filter(|&mib| mib > 0))
}

pub fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let weight =
        Some(f64::deserialize(deserializer)?).filter(|weight| (0.001..=1e6).contains(weight));
    weight
        .map(Some)
        .ok_or_else(|| de::Error::custom("a weight is a number from 0.001 to 1000000, such as 2"))
}

pub fn nodes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let list = Words::deserialize(deserializer)?.0.join(",");
    (!list.eq_ignore_ascii_case("all"))
        .then(|| hostlist::expand(&list))
        .transpose()
        .map_err(de::Error::custom)
}
