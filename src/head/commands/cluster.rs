//! The cluster's own commands, and those of them whose replies need more than the cluster gives.

use crate::{
    api::{JobView, Submitted},
    cluster::{self, Applied, NewStep, Rejection, Submission},
    explain,
    head::{
        config::Config,
        event_loop::{Command, Committed, Core, TwoPhaseCommand},
        views::Viewer,
    },
    model::{Actor, JobId, Refusal, StepId},
};
use tokio::sync::watch;

impl Command for cluster::Command {
    type Reply = Applied;

    fn apply(self, core: &mut Core) -> Result<Applied, Refusal> {
        Ok(core.apply(self)?)
    }
}

/// The reply has the job as the scheduler has left it: running, or with the reason why it waits.
pub struct Submit {
    pub actor: Actor,
    pub submission: Box<Submission>,
}

impl TwoPhaseCommand for Submit {
    type Applied = (Actor, JobId);
    type Reply = Submitted;

    fn before_commit(self, core: &mut Core) -> Result<(Actor, JobId), Refusal> {
        let Submit { actor, submission } = self;
        let applied = core.apply(cluster::Command::Submit {
            actor: actor.clone(),
            submission,
        })?;
        Ok((actor, applied.job.unwrap_or_default()))
    }

    fn after_commit(
        (actor, id): (Actor, JobId),
        committed: &mut Committed,
    ) -> Result<Submitted, Refusal> {
        let Committed {
            cluster,
            store,
            reasons,
        } = committed;
        let viewer = Viewer {
            store,
            actor: &actor,
            now: cluster.now(),
            with_attempts: true,
        };
        let (view, unfinished) = match cluster.job(id).zip(cluster.task(id)) {
            Some((job, task)) if job.request.array.is_none() => viewer.task(job, task)?,
            _ => viewer.selection(&id.into())?,
        };
        let reason = unfinished.and_then(|task| reasons.reason(task));
        let reason = reason.and_then(|reason| explain::reason(&reason, cluster.now()));
        let job = JobView {
            reason: reason.or(view.reason),
            ..view
        };
        let mut notices = Vec::from_iter(explain::split_notice(&job.request.resources));
        notices.extend(explain::overflow_notice(&job.request));
        notices.extend(explain::storage_notices(cluster.view(), &actor.user));
        Ok(Submitted { job, notices })
    }
}

/// The reply is `None` while other steps hold what this one needs.
#[derive(Clone)]
pub struct StartStepIfFree {
    pub actor: Actor,
    pub step: NewStep,
}

impl Command for StartStepIfFree {
    type Reply = Option<StepId>;

    fn apply(self, core: &mut Core) -> Result<Option<StepId>, Refusal> {
        match core.apply(cluster::Command::StartStep {
            actor: self.actor,
            step: self.step,
        }) {
            Err(Rejection::StepMustWait(_)) => Ok(None),
            applied => Ok(applied?.step),
        }
    }
}

/// The cluster and the rest of the head get the new configuration in one step. The reply has notices about it.
pub struct Reconfigure {
    pub new: Config,
    pub current: watch::Sender<Config>,
}

impl Command for Reconfigure {
    type Reply = Vec<String>;

    fn apply(self, core: &mut Core) -> Result<Vec<String>, Refusal> {
        core.apply(cluster::Command::Reconfigure(
            self.new.settings.clone().into(),
        ))?;
        self.current.send_replace(self.new);
        core.announce_change();
        Ok(explain::partition_notices(core.cluster().view()))
    }
}
