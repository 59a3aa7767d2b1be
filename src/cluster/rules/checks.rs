//! The checks that a new or updated request must pass. What could never run is rejected here.

use super::remote_checks;
use crate::{
    cluster::rejection::Rejection,
    model::{Actor, Code, Dependency, Partition, Request, ResourceRequest, Settings, Time},
    scheduler::{ClusterView, PlacementRequest, check_feasible, quota_too_small},
};

/// Also fills in the partitions by their own names, and whether the job's GPUs stay on one node.
pub fn check_request(
    view: ClusterView,
    actor: &Actor,
    owner: &str,
    request: &mut Request,
    before: Option<&Request>,
) -> Result<(), Rejection> {
    if !actor.admin && request.nice < before.map_or(0, |before| before.nice.min(0)) {
        return Err(Rejection::NegativeNice);
    }
    // --sbatch-arg and --overflow-after may stand in a script that this time runs here.
    request.remote.take_if(|remote| remote.cluster.is_empty());
    let is_as_before =
        |before: &Request| before.remote == request.remote && before.resources == request.resources;
    if !before.is_some_and(|before| is_as_before(before) && before.deadline == request.deadline) {
        remote_checks::check(view.settings, request)?;
    }
    if request
        .remote
        .as_ref()
        .is_some_and(|remote| !remote.overflow)
    {
        return Ok(());
    }
    let was_skipping = request.only_cluster().is_some();
    if was_skipping && before.is_some_and(|before| before.resources == request.resources) {
        return Ok(());
    }
    let checked = check_for_lab(
        view,
        owner,
        request,
        before.filter(|before| before.only_cluster().is_none()),
    );
    remote_checks::skip_lab_if_needed(request, checked)
}

fn check_for_lab(
    view: ClusterView,
    owner: &str,
    request: &mut Request,
    before: Option<&Request>,
) -> Result<(), Rejection> {
    match before {
        Some(before) if before.resources == request.resources => {
            if before.account == request.account && before.preemptible == request.preemptible {
                return Ok(());
            }
        }
        _ => check_resources(view, owner, &mut request.resources)?,
    }
    if let Some(account) = &request.account
        && let Some(rules) = view.settings.accounts.get(account)
        && rules
            .users
            .as_ref()
            .is_some_and(|users| !users.iter().any(|user| user == owner))
    {
        return Err(Rejection::AccountClosed {
            account: account.clone(),
            user: owner.to_string(),
        });
    }
    match quota_too_small(view, request, owner) {
        Some(rule) => Err(Rejection::OverQuota(rule)),
        None => Ok(()),
    }
}

fn check_resources(
    view: ClusterView,
    owner: &str,
    resources: &mut ResourceRequest,
) -> Result<(), Rejection> {
    let partitions = find_partitions(view.settings, &resources.partitions)?;
    if let Some(first) = partitions.first()
        && !partitions.iter().any(|partition| partition.admits(owner))
    {
        return Err(Rejection::PartitionClosed {
            partition: first.name.clone(),
            user: owner.to_string(),
        });
    }
    if let Some(longest) = partitions
        .iter()
        .max_by_key(|partition| partition.max_time.unwrap_or(u64::MAX))
        && let Some((asked, most)) = resources.time_limit.zip(longest.max_time)
        && asked > most
    {
        return Err(Rejection::TimeTooLong {
            partition: longest.name.clone(),
            asked,
            most,
        });
    }
    resources.partitions.clear();
    for partition in partitions {
        if !resources.partitions.contains(&partition.name) {
            resources.partitions.push(partition.name.clone());
        }
    }
    // A program that does not know that it has several nodes would use only the first.
    for (number, part) in resources.parts.iter_mut().enumerate() {
        let own = &mut part.resources;
        if number == 0 || own.partitions.is_empty() {
            own.partitions = resources.partitions.clone();
        }
        own.time_limit = resources.time_limit;
        check_resources(view, owner, own)?;
    }
    resources.keep_together = resources.span_nodes && resources.counts_only_gpus();
    if resources.keep_together && resources.nodelist.is_empty() {
        resources.keep_together =
            check_feasible(view, PlacementRequest::of(resources, owner)).is_ok();
    }
    check_feasible(view, PlacementRequest::of(resources, owner))
        .map_err(|why| Rejection::Infeasible(why.into()))
}

fn find_partitions<'a>(
    settings: &'a Settings,
    names: &[String],
) -> Result<Vec<&'a Partition>, Rejection> {
    if names.is_empty() {
        return Ok(settings
            .partitions
            .iter()
            .filter(|partition| partition.default)
            .collect());
    }
    let unknown = |name: &String| Rejection::NoSuchPartition {
        name: name.clone(),
        known: settings
            .partitions
            .iter()
            .map(|partition| partition.name.clone())
            .collect(),
    };
    names
        .iter()
        .map(|name| settings.partition(name).ok_or_else(|| unknown(name)))
        .collect()
}

pub fn check_deadline(request: &Request, start: Time) -> Result<(), Rejection> {
    let end = start.plus_seconds(request.resources.time_limit.unwrap_or(0));
    if request.deadline.is_some_and(|deadline| end > deadline) {
        return Err(Rejection::DeadlineTooSoon);
    }
    Ok(())
}

pub fn parse_dependency(request: &Request) -> Result<Option<Dependency>, Rejection> {
    let parsed = request.dependency.as_deref().map(str::parse).transpose();
    parsed.map_err(|why: String| Code::BadDependency.because(why).into())
}

/// A job that counted only GPUs will have them on several nodes, which its submitter must be told.
pub struct GpuSplit {
    pub gpus: u32,
    /// Otherwise no node can hold it alone.
    pub by_nodelist: bool,
}

/// For a request that has been checked.
pub fn gpu_split(resources: &ResourceRequest) -> Option<GpuSplit> {
    let gpus = resources.gpus.as_ref()?.count;
    let by_nodelist = resources.nodelist.len() > 1;
    let by_size = resources.nodelist.is_empty() && resources.span_nodes && !resources.keep_together;
    (resources.counts_only_gpus() && (by_nodelist || by_size))
        .then_some(GpuSplit { gpus, by_nodelist })
}
