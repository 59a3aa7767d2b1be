//! Reading this process's resource limits into a job's variables, and taking them on in the job.

use crate::model::{Propagate, ULIMIT_PREFIX, ULIMITS};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::collections::BTreeMap;

/// In the order of [`ULIMITS`].
const RESOURCES: [Resource; 10] = [
    Resource::RLIMIT_AS,
    Resource::RLIMIT_CORE,
    Resource::RLIMIT_CPU,
    Resource::RLIMIT_DATA,
    Resource::RLIMIT_FSIZE,
    Resource::RLIMIT_MEMLOCK,
    Resource::RLIMIT_NOFILE,
    Resource::RLIMIT_NPROC,
    Resource::RLIMIT_RSS,
    Resource::RLIMIT_STACK,
];
/// labq raises these for every job, since data loaders and NCCL fail with a shell's usual ones.
const RAISED: [Resource; 2] = [Resource::RLIMIT_MEMLOCK, Resource::RLIMIT_NOFILE];

pub fn add_own(variables: &mut BTreeMap<String, String>, propagate: &Propagate) {
    variables.retain(|name, _| !name.starts_with(ULIMIT_PREFIX));
    for (name, resource) in ULIMITS.iter().zip(RESOURCES) {
        let mark = match propagate {
            Propagate::All => "",
            Propagate::Named(names) if names.contains(name) => "U",
            Propagate::Named(_) => continue,
        };
        if let Ok((soft, _)) = getrlimit(resource) {
            variables.insert(format!("{ULIMIT_PREFIX}{name}"), format!("{mark}{soft}"));
        }
    }
}

/// Sets the soft limits that the variables have, as far as the hard ones allow.
pub fn take_on(variables: &BTreeMap<String, String>) {
    for (name, resource) in ULIMITS.iter().zip(RESOURCES) {
        if let Some(value) = variables.get(&format!("{ULIMIT_PREFIX}{name}"))
            && let Ok(wanted) = value.trim_start_matches('U').parse::<u64>()
            && let Ok((soft, hard)) = getrlimit(resource)
            && (wanted > soft || value.starts_with('U') || !RAISED.contains(&resource))
        {
            _ = setrlimit(resource, wanted.min(hard), hard);
        }
    }
}
