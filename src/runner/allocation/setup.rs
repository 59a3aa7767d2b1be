//! Preparing the node for an attempt: its cgroup, its device filter and its folders. A failure is returned as the
//! attempt's ending, which says whether the job or the node is at fault.

use crate::{
    model::Ending,
    runner::{
        job::workspace,
        spool::{Claim, JobStart, Spec},
    },
    sys::{
        account::Account,
        cgroup::{self, Limits},
    },
};
use std::{io, path::PathBuf};

/// A forwarder books no memory, and needs a few MiB unless its job has very many files.
const FORWARDER_MEMORY_MIB: u64 = 1024;

pub fn node_failed_to(what: &'static str) -> impl Fn(io::Error) -> Ending {
    move |error| Ending::BadNode(format!("cannot {what}: {error}"))
}

/// `own_cgroup` is where this process is already. A move can stall for tens of milliseconds, even to the same place.
pub fn leave_workers_service(spec: &Spec, own_cgroup: &mut Option<PathBuf>) -> Result<(), Ending> {
    if let Some(dir) = &spec.supervisor_cgroup
        && own_cgroup.as_ref() != Some(dir)
    {
        cgroup::write(&dir.join("cgroup.procs"), 0)
            .map_err(node_failed_to("leave the worker's service"))?;
        *own_cgroup = Some(dir.clone());
    }
    Ok(())
}

/// Returns the account of the job's user.
pub fn prepare(spec: &Spec, claim: &Claim) -> Result<Account, Ending> {
    claim
        .mark_started(&JobStart::now())
        .map_err(node_failed_to("write to the spool"))?;
    let account = Account::find(&spec.launch.user, &spec.accounts).map_err(Ending::NoAccount)?;
    let share = &spec.launch.share;
    let limits = Limits {
        memory_mib: match share.remote {
            Some(_) => FORWARDER_MEMORY_MIB,
            None => share.memory_mib,
        },
        processes: 4096 + 1024 * u64::from(share.cpus),
        cores: &spec.cores,
        quota: spec.quota,
    };
    spec.cgroup
        .make_with(&limits)
        .map_err(node_failed_to("make the job's cgroup"))?;
    if let Some(filter) = &spec.gpu_filter {
        filter
            .apply(&spec.cgroup)
            .map_err(node_failed_to("keep the job from other GPUs"))?;
    }
    if let (Some(limit), Some(dir)) = (&spec.gpu_memory_limit, &spec.cgroup.unified)
        && let Err(error) = limit.apply(dir)
    {
        // The worker watches every slice anyway, so the job can run.
        _ = claim.add_warning(&format!(
            "its slice was only watched, since the driver would not limit it: {error}"
        ));
    }
    workspace::prepare(spec, &account)
        .map_err(node_failed_to("make the job's folders on the scratch disk"))?;
    Ok(account)
}
