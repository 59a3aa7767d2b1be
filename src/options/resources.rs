//! Reads the options on resources and layout that set more than one field.

use super::{Draft, values};
use crate::model::{Distribution, units};

pub fn gpus_per_node(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.request.resources.gpus_per_node = values::gpus(text)?;
    draft.request.gpus_as_gres = false;
    Ok(())
}

/// A list such as `gpu:a100:2,tmpfs:10G`, or `none`.
pub fn gres(draft: &mut Draft, text: &str) -> Result<(), String> {
    let resources = &mut draft.request.resources;
    resources.gpus_per_node = None;
    draft.request.gpus_as_gres = true;
    for item in values::list(&text.to_ascii_lowercase())? {
        let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
        match item.split_once([':', '=']).unwrap_or((item, "1")) {
            ("none", _) => {}
            ("gpu", count) => {
                let gpus = values::gpus(&count.replace('=', ":"))?;
                let kinds =
                    [&resources.gpus_per_node, &gpus].map(|gpus| Some(&gpus.as_ref()?.kind));
                if let [Some(earlier), Some(later)] = kinds
                    && earlier != later
                {
                    return Err(values::ONE_GPU_TYPE.to_string());
                }
                resources.gpus_per_node = gpus;
            }
            ("tmpfs" | "tmp" | "scratch" | "localscratch", size) => {
                if !size.ends_with(|c: char| c.is_ascii_alphabetic()) {
                    return Err(format!(
                        "{item:?} has no unit, and clusters differ in the unit that they assume; add a unit, or \
                         write --tmp {size}G"
                    ));
                }
                resources.tmp_mib = units::parse_size(size)?;
            }
            ("shard" | "mps", _) => {
                return Err("labq shares a GPU by its memory; ask for a part with --gpu-mem, such as --gpu-mem 8G".into());
            }
            _ => {
                return Err(format!(
                    "{item:?} is not a resource here; labq has only GPUs: write gpu:2 or gpu:a100:2, and --tmp for scratch space"
                ));
            }
        }
    }
    Ok(())
}

/// A list such as `cpu=2,gres/gpu:a100=1`.
pub fn tres_per_task(draft: &mut Draft, text: &str) -> Result<(), String> {
    let resources = &mut draft.request.resources;
    for item in values::list(&text.to_ascii_lowercase().replace('=', ":"))? {
        let named = item.trim_start_matches("gres:").trim_start_matches("gres/");
        match named.split_once(':').unwrap_or((named, "1")) {
            ("cpu", count) => resources.cpus_per_rank = values::count(count)?,
            ("gpu", count) => resources.gpus_per_rank = values::gpus(count)?,
            _ => {
                return Err(format!(
                    "{item:?} is not a resource here; write cpu=2 or gres/gpu=1"
                ));
            }
        }
    }
    Ok(())
}

pub fn tres_bind(draft: &mut Draft, text: &str) -> Result<(), String> {
    for item in text.split('+').filter(|item| !item.is_empty()) {
        match item.trim_start_matches("gres/").strip_prefix("gpu:") {
            Some(binding) => draft.request.gpu_binding = values::gpu_binding(binding)?,
            None => draft.notices.push(format!(
                "--tres-bind={item:.64} has no effect: labq binds only GPUs"
            )),
        }
    }
    Ok(())
}

pub fn nodelist(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.command.node_file = values::path(text)
        .ok()
        .flatten()
        .filter(|text| text.contains('/'));
    let text = if text.contains('/') { "" } else { text };
    draft.set_nodes(values::node_order(text)?);
    Ok(())
}

pub fn exclude(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.command.exclude_file = values::path(text)
        .ok()
        .flatten()
        .filter(|text| text.contains('/'));
    let text = if text.contains('/') { "" } else { text };
    draft.request.resources.exclude = values::each_once(values::node_order(text)?);
    Ok(())
}

pub fn exclusive(draft: &mut Draft, text: &str) -> Result<(), String> {
    let resources = &mut draft.request.resources;
    (resources.exclusive, resources.exclusive_to_user) = match text {
        // Without security labels, each user is a group of their own.
        "user" | "mcs" => (false, true),
        "exclusive" | "topo" => (true, false),
        "oversubscribe" => (false, false),
        _ => (values::flag(text)?, false),
    };
    Ok(())
}

pub fn distribution(draft: &mut Draft, text: &str) -> Result<(), String> {
    let (over_nodes, rest) = text.split_once([':', ',']).unwrap_or((text, ""));
    draft.request.distribution = Some(over_nodes.parse::<Distribution>()?);
    if rest.contains(|c: char| c.is_alphabetic()) {
        draft.notices.push(format!(
            "--distribution: {rest:.64?} has no effect: on each node, a step's tasks share all of the step's CPUs"
        ));
    }
    Ok(())
}
