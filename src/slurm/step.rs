//! A running step in Slurm's terms, for squeue and scontrol.

use super::{
    ids::{self, Id, StepFilter},
    job::Job,
    tres::Tres,
};
use crate::{api::StepView, model::node_list};

pub struct Step {
    pub job: Job,
    pub view: StepView,
}

impl Step {
    /// The jobs must have been fetched with their attempts.
    pub fn running(jobs: &[Job], ids: &[Id]) -> Vec<Step> {
        let filter = StepFilter::new(ids);
        let mut steps = Vec::new();
        for job in jobs {
            let all = job
                .attempts
                .last()
                .into_iter()
                .flat_map(|attempt| &attempt.steps);
            let wanted =
                all.filter(|step| !step.run.state.is_final() && filter.admits(job, Some(step)));
            steps.extend(wanted.map(|view| Step {
                job: job.clone(),
                view: view.clone(),
            }));
        }
        steps
    }

    pub fn id(&self) -> String {
        format!("{}.{}", self.job.full_id(), ids::step_suffix(&self.view))
    }

    pub fn nodes(&self) -> String {
        node_list(&self.view.run.allocation)
    }

    pub fn ranks(&self) -> u32 {
        self.view
            .run
            .allocation
            .iter()
            .map(|share| share.ranks)
            .sum()
    }

    pub fn tres(&self) -> Tres {
        Tres::of(&self.view.run.allocation)
    }
}
