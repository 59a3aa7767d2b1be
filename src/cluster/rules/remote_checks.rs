//! The checks of a request that names another cluster. What that could not honour is rejected here.

use crate::{
    cluster::rejection::Rejection,
    model::{Request, Settings},
};

/// Also moves the partitions of a job that runs only there, since those are that cluster's.
pub fn check(settings: &Settings, request: &mut Request) -> Result<(), Rejection> {
    let Some(remote) = &request.remote else {
        return Ok(());
    };
    if !settings.clusters.contains_key(&remote.cluster) {
        return Err(Rejection::NoSuchCluster {
            name: remote.cluster.clone(),
            own: settings.cluster_name.clone(),
            known: settings.clusters.keys().cloned().collect(),
        });
    }
    let resources = &request.resources;
    let names_nodes = !resources.nodelist.is_empty() || !resources.among.is_empty();
    let unsupported = [
        (
            request.interactive || request.notebook,
            "an interactive job",
        ),
        (resources.gpu_memory_mib.is_some(), "--gpu-mem"),
        (!resources.parts.is_empty(), "a heterogeneous job"),
        (request.container.is_some(), "--container-image"),
        (request.deadline.is_some(), "--deadline"),
        (!request.rank_nodes.is_empty(), "--distribution=arbitrary"),
        (request.preemptible && !remote.overflow, "--preemptible"),
        (names_nodes && remote.overflow, "--nodelist"),
    ];
    if let Some((_, what)) = unsupported.into_iter().find(|(is_asked, _)| *is_asked) {
        return Err(Rejection::NotForOtherClusters {
            what,
            cluster: remote.cluster.clone(),
        });
    }
    if !remote.overflow {
        take_partitions(request);
    }
    Ok(())
}

/// Takes what the lab's checks have made of a request with `--overflow`. One that could never run here goes at once.
pub fn skip_lab_if_needed(
    request: &mut Request,
    checked: Result<(), Rejection>,
) -> Result<(), Rejection> {
    let Some(remote) = &mut request.remote else {
        return checked;
    };
    remote.skips_lab = checked.is_err();
    match checked {
        Err(Rejection::NoSuchPartition { .. }) => take_partitions(request),
        Err(Rejection::Infeasible(_) | Rejection::TimeTooLong { .. } | Rejection::OverQuota(_)) => {
        }
        other => return other,
    }
    Ok(())
}

fn take_partitions(request: &mut Request) {
    if let Some(remote) = &mut request.remote
        && !request.resources.partitions.is_empty()
    {
        remote.partitions = std::mem::take(&mut request.resources.partitions);
    }
}
