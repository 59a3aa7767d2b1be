//! What each user holds and has used, and how long their jobs tend to run.

use super::Cluster;
use crate::model::{
    Attempt, Hours, JobId, Ledger, NodeAllocation, Payer, Period, Policy, Run, State, Task, TaskId,
    Time,
};
use std::collections::{BTreeMap, BTreeSet};

const RUNS_KEPT: usize = 16;
/// So much memory counts as one CPU, for a job that takes more of the one than of the other.
const MIB_PER_CPU: f64 = 8192.0;
/// A running job counts as if it had run this much longer, so that starting one moves its owner back at once.
const HOURS_AHEAD: f64 = 1.0;

/// An amount of hardware. A slice counts as its part of the card.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub gpus: f64,
    pub cpus: f64,
    /// In CPUs, for fair share.
    pub worth: f64,
}

/// A task that holds an allocation.
#[derive(Clone)]
pub struct Running {
    pub task: TaskId,
    pub job: JobId,
    pub user: String,
    pub account: Option<String>,
    pub partition: String,
    pub amount: Amount,
    pub since: Time,
    pub limit: Option<u64>,
    pub predicted: Option<u64>,
    pub preemptible: bool,
    pub stopping: bool,
}

#[derive(Default)]
pub struct Books {
    pub running: BTreeMap<TaskId, Running>,
    pub by_user: BTreeMap<String, BTreeSet<TaskId>>,
    pub preemptible: usize,
    users: BTreeMap<String, Ledger>,
    accounts: BTreeMap<String, Ledger>,
    pub changed: BTreeSet<Payer>,
}

fn hours(from: Time, to: Time) -> f64 {
    to.millis_since(from) as f64 / 3.6e6
}

pub fn payers(user: &str, account: Option<&String>) -> impl Iterator<Item = Payer> + use<> {
    [Payer::User(user.to_string())]
        .into_iter()
        .chain(account.cloned().map(Payer::Account))
}

impl Books {
    pub fn ledger(&self, payer: &Payer) -> Option<&Ledger> {
        match payer {
            Payer::User(name) => self.users.get(name),
            Payer::Account(name) => self.accounts.get(name),
        }
    }

    pub fn ledger_mut(&mut self, payer: Payer) -> &mut Ledger {
        match payer {
            Payer::User(name) => self.users.entry(name).or_default(),
            Payer::Account(name) => self.accounts.entry(name).or_default(),
        }
    }

    pub fn ledgers(&self) -> impl Iterator<Item = (Payer, &Ledger)> {
        let users = self
            .users
            .iter()
            .map(|(name, ledger)| (Payer::User(name.clone()), ledger));
        users.chain(
            self.accounts
                .iter()
                .map(|(name, ledger)| (Payer::Account(name.clone()), ledger)),
        )
    }

    pub fn of_user(&self, user: &str) -> impl Iterator<Item = &Running> {
        self.by_user
            .get(user)
            .into_iter()
            .flatten()
            .map(|task| &self.running[task])
    }

    pub fn close(&mut self, task: TaskId) {
        if let Some(running) = self.running.remove(&task) {
            self.by_user
                .get_mut(&running.user)
                .map(|tasks| tasks.remove(&task));
            self.preemptible -= usize::from(running.preemptible);
        }
    }

    /// When an ordinary job of the user's last started that had at least as many GPUs and CPUs.
    pub fn last_served(&self, user: &str, gpus: u32, cpus: u32) -> Option<Time> {
        let starts = self.users.get(user)?.starts.iter();
        starts
            .filter(|start| start.0 >= gpus && start.1 >= cpus)
            .map(|start| start.2)
            .max()
    }
}

impl Cluster {
    pub(super) fn amount_of(&self, shares: &[NodeAllocation]) -> Amount {
        let cards = |share: &NodeAllocation| {
            let size = || self.gpu(&share.node, *share.gpus.first()?).ok()?.memory_mib;
            let part = share
                .gpu_memory_mib
                .and_then(|slice| Some(slice as f64 / size()? as f64));
            part.unwrap_or(share.gpus.len() as f64)
        };
        let gpus: f64 = shares.iter().map(cards).sum();
        let cpus: f64 = shares.iter().map(|share| f64::from(share.cpus)).sum();
        let memory = shares
            .iter()
            .map(|share| share.memory_mib as f64)
            .sum::<f64>()
            / MIB_PER_CPU;
        Amount {
            gpus,
            cpus,
            worth: cpus.max(memory) + gpus * self.settings.gpu_weight,
        }
    }

    /// In CPUs and GPUs. A slice counts as its part of the card.
    pub fn size_of(&self, shares: &[NodeAllocation]) -> (f64, f64) {
        let amount = self.amount_of(shares);
        (amount.cpus, amount.gpus)
    }

    /// How a task would stand in the books if it ran there from `since`.
    pub(super) fn as_running(
        &self,
        task: &Task,
        partition: &str,
        shares: &[NodeAllocation],
        since: Time,
    ) -> Running {
        let limit = task.attempt.as_ref().map_or_else(
            || self.time_limit(&task.request, partition, since),
            |a| a.time_limit,
        );
        Running {
            task: task.id,
            job: task.job,
            user: self.jobs[&task.job].user.clone(),
            account: task.request.account.clone(),
            partition: partition.to_string(),
            amount: self.amount_of(shares),
            since,
            limit,
            predicted: self.predict(task, limit),
            preemptible: task.request.preemptible,
            stopping: task.state == State::Completing,
        }
    }

    pub(super) fn open_books(&mut self, task: &Task, attempt: &Attempt) {
        let running = self.as_running(
            task,
            &attempt.partition,
            &attempt.allocation,
            attempt.started_at,
        );
        if !running.preemptible {
            let new = (
                running.amount.gpus.ceil() as u32,
                running.amount.cpus as u32,
                running.since,
            );
            let covers =
                |a: &(u32, u32, Time), b: &(u32, u32, Time)| a.0 >= b.0 && a.1 >= b.1 && a.2 >= b.2;
            let starts = &mut self
                .books
                .ledger_mut(Payer::User(running.user.clone()))
                .starts;
            if !starts.iter().any(|old| covers(old, &new)) {
                starts.retain(|old| !covers(&new, old));
                starts.push(new);
                self.books.changed.insert(Payer::User(running.user.clone()));
            }
        }
        self.books.preemptible += usize::from(running.preemptible);
        self.books
            .by_user
            .entry(running.user.clone())
            .or_default()
            .insert(task.id);
        self.books.running.insert(task.id, running);
    }

    /// Moves an attempt that is about to give up its allocation into the ledgers.
    pub(super) fn charge(&mut self, id: TaskId, ended_at: Time, state: State) {
        let Some(running) = self.books.running.get(&id).cloned() else {
            return;
        };
        for payer in payers(&running.user, running.account.as_ref()) {
            let mut ledger = std::mem::take(self.books.ledger_mut(payer.clone()));
            ledger.recent_use = self.decayed(&ledger)
                + running.amount.worth * self.decayed_hours(running.since, ended_at);
            for (period, spent) in Period::ALL.into_iter().zip(&mut ledger.spent) {
                let began = period.around(self.now).0;
                *spent = spend(
                    if ledger.as_of >= began {
                        *spent
                    } else {
                        Hours::default()
                    },
                    &running,
                    began,
                    ended_at,
                );
            }
            ledger.as_of = self.now;
            // A run that was cut short says nothing of the next.
            if matches!(payer, Payer::User(_))
                && !matches!(state, State::Cancelled | State::Requeued | State::NodeFail)
            {
                let name = self.tasks[&id].request.name.clone();
                let seconds = ended_at.seconds_since(running.since);
                ledger.runs.push_front(Run {
                    job: running.job,
                    name,
                    time_limit: running.limit,
                    seconds,
                });
                ledger.runs.truncate(RUNS_KEPT);
            }
            *self.books.ledger_mut(payer.clone()) = ledger;
            self.books.changed.insert(payer);
        }
    }

    fn decay(&self, since: Time) -> f64 {
        (-(self.now.millis_since(since) as f64) / 1000.0 / self.settings.half_life as f64).exp2()
    }

    fn decayed(&self, ledger: &Ledger) -> f64 {
        ledger.recent_use * self.decay(ledger.as_of)
    }

    /// What the hours between two moments count for today.
    fn decayed_hours(&self, from: Time, to: Time) -> f64 {
        (self.decay(to) - self.decay(from)) * self.settings.half_life as f64
            / 3600.0
            / std::f64::consts::LN_2
    }

    /// In CPU-hours or their worth, running jobs included.
    pub fn recent_use(&self, user: &str) -> f64 {
        let running = self
            .books
            .of_user(user)
            .map(|job| job.amount.worth * (self.decayed_hours(job.since, self.now) + HOURS_AHEAD));
        self.books
            .users
            .get(user)
            .map_or(0.0, |ledger| self.decayed(ledger))
            + running.sum::<f64>()
    }

    /// In the present period, running jobs included.
    pub fn spent(&self, payer: &Payer, period: Period) -> Hours {
        let began = period.around(self.now).0;
        let ledger = self
            .books
            .ledger(payer)
            .filter(|ledger| ledger.as_of >= began);
        let pays = |job: &&Running| match payer {
            Payer::User(user) => job.user == *user,
            Payer::Account(account) => job.account.as_ref() == Some(account),
        };
        let finished = ledger
            .map(|ledger| ledger.spent[period as usize])
            .unwrap_or_default();
        self.books
            .running
            .values()
            .filter(pays)
            .fold(finished, |sum, job| spend(sum, job, began, self.now))
    }

    /// In seconds: the mean of its array's finished tasks, or else of the owner's two latest runs that are most like it.
    pub(super) fn predict(&self, task: &Task, limit: Option<u64>) -> Option<u64> {
        let ledger = self
            .books
            .users
            .get(&self.jobs[&task.job].user)
            .filter(|_| self.settings.policy == Policy::Default);
        let mean = |most: usize, is_like: &dyn Fn(&Run) -> bool| {
            let runs = ledger?.runs.iter().filter(|run| is_like(run)).take(most);
            let (count, sum) =
                runs.fold((0, 0), |(count, sum), run| (count + 1, sum + run.seconds));
            sum.checked_div(count)
        };
        let guess = (mean(RUNS_KEPT, &|run| run.job == task.job))
            .or_else(|| {
                mean(2, &|run| {
                    run.time_limit == limit && run.name == task.request.name
                })
            })
            .or_else(|| mean(2, &|run| run.time_limit == limit))
            .or_else(|| mean(2, &|_| true));
        guess
            .map(|seconds| seconds.max(1))
            .into_iter()
            .chain(limit)
            .min()
    }
}

/// Preemptible work takes only what nobody wants, and is charged to no budget.
fn spend(sum: Hours, job: &Running, period_began: Time, to: Time) -> Hours {
    let hours = if job.preemptible {
        0.0
    } else {
        hours(job.since.max(period_began), to)
    };
    Hours {
        gpu: sum.gpu + job.amount.gpus * hours,
        cpu: sum.cpu + job.amount.cpus * hours,
    }
}
