//! The options that send a job to another cluster.

use super::{Draft, values};
use crate::model::{Refusal, RemoteRequest, units};

fn remote(draft: &mut Draft) -> &mut RemoteRequest {
    draft.request.remote.get_or_insert_default()
}

pub fn overflow(draft: &mut Draft, text: &str) -> Result<(), String> {
    match values::label(text)?.filter(|name| name != "none") {
        Some(name) => (remote(draft).cluster, remote(draft).overflow) = (name, true),
        None => _ = draft.request.remote.take_if(|remote| remote.overflow),
    }
    Ok(())
}

pub fn overflow_after(draft: &mut Draft, text: &str) -> Result<(), String> {
    remote(draft).overflow_after = Some(units::parse_duration(text)?);
    Ok(())
}

pub fn sbatch_arg(draft: &mut Draft, text: &str) -> Result<(), String> {
    check_sbatch_arg(text)?;
    remote(draft).sbatch_args.push(text.to_string());
    Ok(())
}

/// labq must get one job from each submission, and find it and its output again.
pub fn check_sbatch_arg(text: &str) -> Result<(), String> {
    const KEPT: [&str; 10] = [
        "array",
        "wrap",
        "wait",
        "test-only",
        "job-name",
        "output",
        "error",
        "chdir",
        "open-mode",
        "quiet",
    ];
    const KEPT_SHORT: [char; 7] = ['a', 'W', 'J', 'o', 'e', 'D', 'Q'];
    let is_kept = match (text.strip_prefix("--"), text.strip_prefix('-')) {
        _ if text.contains('\0') => return Err("it has a NUL byte; remove that".into()),
        (Some(long), _) => {
            let name = long.split('=').next().unwrap_or_default();
            KEPT.iter().any(|kept| kept.starts_with(name))
        }
        (_, Some(short)) => short.starts_with(KEPT_SHORT),
        _ => false,
    };
    if is_kept {
        return Err(format!(
            "labq sets or keeps track of {text:?} itself; give it as an option of the job, not through --sbatch-arg"
        ));
    }
    Ok(())
}

impl Draft {
    /// Acts on `--clusters`, in a lab that is called `own`.
    pub fn choose_cluster(&mut self, own: &str, names_partition: bool) -> Result<(), Refusal> {
        let names_lab = self
            .clusters
            .iter()
            .any(|name| name == own || name == "all");
        match self.clusters.clone().as_slice() {
            [] => {}
            _ if names_lab => _ = self.request.remote.take_if(|remote| !remote.overflow),
            [name] => {
                let remote = remote(self);
                (remote.cluster, remote.overflow) = (name.clone(), false);
                remote.skips_lab = false;
                // Those of a job that is resubmitted are the lab's.
                if !names_partition {
                    self.request.resources.partitions.clear();
                }
            }
            _ => {
                return Err(Refusal::invalid(format!(
                    "--clusters: a job goes to one other cluster; name one, or {own}"
                )));
            }
        }
        Ok(())
    }
}
