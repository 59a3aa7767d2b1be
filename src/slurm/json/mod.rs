//! `--json`, in the schema of Slurm 25.11. A record has the fields that have a meaning in labq, under Slurm's names.

mod jobs;
mod nodes;

pub use jobs::{past_job, queued_job, running_step};
pub use nodes::{node, node_in_partition, partition, reservation};

use super::{arguments::Arguments, failure::Failure, session::Session, version::SLURM_VERSION};
use crate::{model::Time, terminal};
use serde::Serialize;
use serde_json::{Value, json};

const SCHEMA: &str = "v0.0.44";

/// Makes an object of fields whose names may be paths, such as `time/start`.
macro_rules! record {
    ($($path:literal: $value:expr),* $(,)?) => {{
        let mut record = serde_json::Value::Null;
        $(*$path.split('/').fold(&mut record, |within, key| &mut within[key]) = serde_json::json!($value);)*
        record
    }};
}
use record;

/// Slurm's form of a number that may be unset.
fn number(value: Option<impl Serialize>) -> Value {
    json!({ "set": value.is_some(), "infinite": false, "number": value.map_or(json!(0), |value| json!(value)) })
}

fn set(value: impl Serialize) -> Value {
    number(Some(value))
}

/// A time limit, in minutes.
fn limit(seconds: Option<u64>) -> Value {
    let mut limit = number(seconds.map(|seconds| seconds.div_ceil(60)));
    limit["infinite"] = seconds.is_none().into();
    limit
}

/// 0 if it is not known.
fn epoch(time: Option<Time>) -> i64 {
    time.map_or(0, Time::epoch_seconds)
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Prints the whole reply, with the records under `key`.
pub fn print(
    session: &Session,
    arguments: &Arguments,
    key: &str,
    records: impl Iterator<Item = Value>,
) -> Result<(), Failure> {
    // The schemas from v0.0.41 on differ only in fields that came or went.
    let asked = arguments.value("json").unwrap_or_default();
    if !["", "latest", "v0.0.41", "v0.0.42", "v0.0.43", SCHEMA]
        .contains(&asked.trim_start_matches("data_parser/"))
    {
        return Err(format!("--json: labq has only the schema {SCHEMA}; give no value").into());
    }
    let version: Vec<&str> = SLURM_VERSION.split('.').collect();
    let none: [Value; 0] = [];
    let mut reply = record! {
        "meta/plugin/type": "",
        "meta/plugin/name": "",
        "meta/plugin/data_parser": format!("data_parser/{SCHEMA}"),
        "meta/plugin/accounting_storage": "accounting_storage/slurmdbd",
        "meta/client/user": session.cluster.caller.user,
        "meta/command": Vec::from_iter(std::env::args_os().map(|word| word.display().to_string())),
        "meta/slurm/version": json!({ "major": version[0], "minor": version[1], "micro": version[2] }),
        "meta/slurm/release": SLURM_VERSION,
        "meta/slurm/cluster": session.settings.cluster_name,
        "last_update": set(session.cluster.now.epoch_seconds()),
        "last_backfill": set(session.cluster.now.epoch_seconds()),
        "errors": none,
        "warnings": none,
    };
    reply[key] = records.collect();
    terminal::print_json(&reply);
    Ok(())
}
