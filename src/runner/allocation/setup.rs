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
use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// A forwarder books no memory, and needs a few MiB unless its job has very many files.
const FORWARDER_MEMORY_MIB: u64 = 1024;
/// Tiny tasks share one lookup, and a change to an account still takes effect at once as people see it.
const ACCOUNT_LIFETIME: Duration = Duration::from_millis(500);

pub fn node_failed_to(what: &'static str) -> impl Fn(io::Error) -> Ending {
    move |error| Ending::BadNode(format!("cannot {what}: {error}"))
}

/// What a supervisor's process keeps from one attempt to the next, because it is slow to do again.
#[derive(Default)]
pub struct Preparations {
    /// The one that this process has moved to.
    cgroup: Option<PathBuf>,
    /// With the time of its lookup.
    account: Option<(Account, Instant)>,
}

impl Preparations {
    /// A failure is left for the first attempt to meet again, and to report.
    pub fn ahead(cgroup: Option<&Path>) -> Preparations {
        let mut preparations = Preparations::default();
        _ = preparations.leave_workers_service(cgroup);
        Account::load_lookup_libraries();
        preparations
    }

    /// A move can stall for tens of milliseconds, even to the same place.
    fn leave_workers_service(&mut self, cgroup: Option<&Path>) -> io::Result<()> {
        if let Some(dir) = cgroup
            && self.cgroup.as_deref() != Some(dir)
        {
            cgroup::write(&dir.join("cgroup.procs"), 0)?;
            self.cgroup = Some(dir.to_path_buf());
        }
        Ok(())
    }

    fn account(&mut self, spec: &Spec) -> Result<Account, String> {
        if let Some((account, found_at)) = &self.account
            && account.name == spec.launch.user
            && found_at.elapsed() < ACCOUNT_LIFETIME
        {
            return Ok(account.clone());
        }
        let account = Account::find(&spec.launch.user, &spec.accounts)?;
        self.account = Some((account.clone(), Instant::now()));
        Ok(account)
    }
}

/// Returns the account of the job's user.
pub fn prepare(
    spec: &Spec,
    claim: &Claim,
    preparations: &mut Preparations,
) -> Result<Account, Ending> {
    preparations
        .leave_workers_service(spec.supervisor_cgroup.as_deref())
        .map_err(node_failed_to("leave the worker's service"))?;
    claim
        .mark_started(&JobStart::now())
        .map_err(node_failed_to("write to the spool"))?;
    let account = preparations.account(spec).map_err(Ending::NoAccount)?;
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
