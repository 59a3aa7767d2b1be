//! Heterogeneous jobs: options in several parts, each with resources of its own.
//!
//! `#SBATCH hetjob`, a lone `:` on a command line and `--hetjob` all become the same setting, which stands between parts.

use super::{Draft, Origin, Setting, TABLE, getopt};
use crate::model::{JobPart, Refusal, ResourceRequest};

pub const SEPARATOR: &str = "hetjob";
pub const MAX_PARTS: usize = 128;

/// What is kept of the parts before the one that options are being applied to.
#[derive(Default)]
pub(super) struct EarlierParts {
    parts: Vec<JobPart>,
    /// The script's files are the first part's.
    files: [Option<String>; 3],
}

pub fn separator(origin: &Origin) -> Option<Setting> {
    Some(Setting {
        option: getopt::find_exact(TABLE, SEPARATOR)?,
        value: String::new(),
        origin: origin.clone(),
    })
}

pub fn is_separator(setting: &Setting) -> bool {
    setting.option.long == SEPARATOR
}

/// Reads parts for as long as a `:` follows their options. Returns the settings, and the operands.
pub(super) fn read_all(
    mut words: Vec<String>,
    origin: &Origin,
    read_part: impl Fn(&[String]) -> Result<(Vec<Setting>, Vec<String>), String>,
) -> Result<(Vec<Setting>, Vec<String>), String> {
    let mut settings = Vec::new();
    for _ in 0..MAX_PARTS {
        let (of_part, operands) = read_part(&words)?;
        settings.extend(of_part);
        let is_next = |word: &String| [":", SEPARATOR, "packjob"].contains(&word.as_str());
        let is_line = matches!(origin, Origin::Line(_));
        match operands.split_first() {
            Some((word, rest)) if word == ":" || (is_line && is_next(word)) => {
                words = rest.to_vec()
            }
            _ => return Ok((settings, operands)),
        }
        settings.extend(separator(origin));
    }
    Err(too_many())
}

fn too_many() -> String {
    format!("a job has at most {MAX_PARTS} parts; use --nodes or --ntasks for those that are alike")
}

/// Lays sources over each other part by part. `for_all` goes into each part, after the script's.
pub fn merge(script: &[Setting], for_all: &[Setting], given: &[Setting]) -> Vec<Setting> {
    let [mut script, mut given] = [script, given].map(|settings| settings.split(is_separator));
    let mut merged = Vec::new();
    for number in 0.. {
        let (from_script, from_given) = (script.next(), given.next());
        if from_script.is_none() && from_given.is_none() {
            break;
        }
        merged.extend(separator(&Origin::Argument).filter(|_| number > 0));
        merged.extend(
            [
                from_script.unwrap_or_default(),
                for_all,
                from_given.unwrap_or_default(),
            ]
            .concat(),
        );
    }
    merged
}

pub(super) fn begin_next(draft: &mut Draft, _: &str) -> Result<(), String> {
    draft.finish_resources()?;
    if draft.command.node_file.is_some() || draft.command.exclude_file.is_some() {
        return Err("a part of a heterogeneous job takes no file of nodes; list them".into());
    }
    let (request, earlier) = (&mut draft.request, &mut draft.earlier_parts);
    if earlier.parts.is_empty() {
        earlier.files = [&request.input, &request.output, &request.error].map(Clone::clone);
    } else if earlier.parts.len() >= MAX_PARTS {
        return Err(too_many());
    }
    let next = ResourceRequest {
        span_nodes: request.resources.span_nodes,
        time_limit: request.resources.time_limit,
        ..ResourceRequest::default()
    };
    let mut resources = std::mem::replace(&mut *request.resources, next);
    if resources.gpu_slice().is_some() {
        return Err("a part of a heterogeneous job takes whole GPUs; add --gpus".into());
    }
    resources.parts.clear();
    let name = request.name.clone();
    earlier.parts.push(JobPart { name, resources });
    Ok(())
}

/// Puts the parts into the request, if there are any.
pub(super) fn finish(draft: &mut Draft) -> Result<(), Refusal> {
    if !draft.earlier_parts.parts.is_empty() {
        begin_next(draft, "").map_err(Refusal::invalid)?;
        let EarlierParts { parts, files } = std::mem::take(&mut draft.earlier_parts);
        let request = &mut draft.request;
        [request.input, request.output, request.error] = files;
        request.name = parts[0].name.clone();
        *request.resources = ResourceRequest {
            partitions: parts[0].resources.partitions.clone(),
            time_limit: parts
                .iter()
                .filter_map(|part| part.resources.time_limit)
                .max(),
            parts,
            ..ResourceRequest::default()
        };
    }
    let resources = &draft.request.resources;
    if resources.parts.is_empty() {
        return Ok(());
    }
    let of_whole_job = ResourceRequest {
        partitions: resources.partitions.clone(),
        time_limit: resources.time_limit,
        span_nodes: resources.span_nodes,
        parts: resources.parts.clone(),
        ..ResourceRequest::default()
    };
    if **resources != of_whole_job {
        return Err(Refusal::invalid(
            "the resources of a heterogeneous job are those of its parts; change its script, and submit it again",
        ));
    } else if draft.request.array.is_some() || draft.is_sweep() {
        return Err(Refusal::invalid(
            "a heterogeneous job cannot be an array; submit it several times",
        ));
    }
    Ok(())
}
