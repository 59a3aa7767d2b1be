//! What each user and account has used, for fair share and budgets, and how long each user's jobs tend to run.
//!
//! The ledgers hold finished attempts. The figures add those that still run. Every ledger that changes is handed to the
//! store by [`UsageLedger::take_changes`].

use super::running::{RunningTask, RunningTasks};
use crate::model::{Change, Hours, Ledger, Payer, Period, Run, Settings, State, Task, Time};
use imbl::{OrdMap, OrdSet};
use std::sync::Arc;

const RUNS_KEPT: usize = 16;
/// A running job counts as if it had run this much longer, so that starting one moves its owner back at once.
const HOURS_AHEAD: f64 = 1.0;

#[derive(Clone, Default)]
pub struct UsageLedger {
    users: OrdMap<String, Arc<Ledger>>,
    accounts: OrdMap<String, Arc<Ledger>>,
    changed: OrdSet<Payer>,
}

/// Who pays for a job of this user and account.
pub fn payers(user: &str, account: Option<&String>) -> Vec<Payer> {
    let mut payers = vec![Payer::User(user.to_string())];
    payers.extend(account.cloned().map(Payer::Account));
    payers
}

impl UsageLedger {
    pub fn restore(ledgers: Vec<(Payer, Ledger)>) -> UsageLedger {
        let mut usage = UsageLedger::default();
        for (payer, ledger) in ledgers {
            *usage.edit(payer) = ledger;
        }
        usage.changed.clear();
        usage
    }

    pub fn ledgers(&self) -> impl Iterator<Item = (Payer, &Ledger)> {
        let users = self
            .users
            .iter()
            .map(|(name, ledger)| (Payer::User(name.clone()), &**ledger));
        let accounts = self
            .accounts
            .iter()
            .map(|(name, ledger)| (Payer::Account(name.clone()), &**ledger));
        users.chain(accounts)
    }

    pub fn users(&self) -> impl Iterator<Item = &String> {
        self.users.keys()
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed
            .filter_map(|payer| {
                self.get(&payer)
                    .cloned()
                    .map(|ledger| Change::Ledger(payer, ledger))
            })
            .collect()
    }

    fn get(&self, payer: &Payer) -> Option<&Ledger> {
        let ledger = match payer {
            Payer::User(name) => self.users.get(name),
            Payer::Account(name) => self.accounts.get(name),
        };
        ledger.map(Arc::as_ref)
    }

    fn edit(&mut self, payer: Payer) -> &mut Ledger {
        self.changed.insert(payer.clone());
        Arc::make_mut(match payer {
            Payer::User(name) => self.users.entry(name).or_default(),
            Payer::Account(name) => self.accounts.entry(name).or_default(),
        })
    }

    /// Remembers the start for [`UsageLedger::last_start`]. Noting one again changes nothing.
    pub fn note_start(&mut self, running: &RunningTask) {
        let new = (
            running.amount.gpus.ceil() as u32,
            running.amount.cpus as u32,
            running.since,
        );
        let covers =
            |a: &(u32, u32, Time), b: &(u32, u32, Time)| a.0 >= b.0 && a.1 >= b.1 && a.2 >= b.2;
        let ledger = self.users.get(&running.user);
        let is_known =
            ledger.is_some_and(|ledger| ledger.starts.iter().any(|old| covers(old, &new)));
        if !running.preemptible && !is_known {
            let starts = &mut self.edit(Payer::User(running.user.clone())).starts;
            starts.retain(|old| !covers(&new, old));
            starts.push(new);
        }
    }

    /// When an ordinary job of the user's last started that had at least as many GPUs and CPUs.
    pub fn last_start(&self, user: &str, gpus: u32, cpus: u32) -> Option<Time> {
        let starts = self.users.get(user)?.starts.iter();
        starts
            .filter(|start| start.0 >= gpus && start.1 >= cpus)
            .map(|start| start.2)
            .max()
    }

    /// Adds an attempt that is about to give up its allocation.
    pub fn charge(
        &mut self,
        running: &RunningTask,
        ended_at: Time,
        settings: &Settings,
        now: Time,
    ) {
        let decay = Decay {
            half_life: settings.half_life,
            now,
        };
        for payer in payers(&running.user, running.account.as_ref()) {
            let ledger = self.edit(payer);
            ledger.recent_use = decay.of_ledger(ledger)
                + running.amount.cpu_equivalent * decay.hours(running.since, ended_at);
            for (period, spent) in Period::ALL.into_iter().zip(&mut ledger.spent) {
                let (began, _) = period.around(now);
                let before = if ledger.as_of >= began {
                    *spent
                } else {
                    Hours::default()
                };
                *spent = add_hours(before, running, began, ended_at);
            }
            ledger.as_of = now;
        }
    }

    /// Remembers how long an attempt ran, for [`UsageLedger::predict`].
    pub fn note_run(&mut self, running: &RunningTask, name: &str, ended_at: Time, state: State) {
        // A run that crashed or was cut short says nothing of the next.
        if !matches!(state, State::Completed | State::Timeout) {
            return;
        }
        let runs = &mut self.edit(Payer::User(running.user.clone())).runs;
        runs.push_front(Run {
            job: running.job,
            name: name.to_string(),
            time_limit: running.limit,
            seconds: ended_at.seconds_since(running.since),
        });
        runs.truncate(RUNS_KEPT);
    }

    /// In seconds: the mean of its array's finished tasks, or else of the owner's two latest runs that are most like it.
    pub fn predict(&self, user: &str, task: &Task, limit: Option<u64>) -> Option<u64> {
        let runs = &self.users.get(user)?.runs;
        let mean_of_latest = |most: usize, is_alike: &dyn Fn(&Run) -> bool| {
            let mut count = 0;
            let mut sum = 0_u64;
            for run in runs.iter().filter(|run| is_alike(run)).take(most) {
                count += 1;
                sum += run.seconds;
            }
            sum.checked_div(count)
        };
        let seconds = mean_of_latest(RUNS_KEPT, &|run| run.job == task.job)
            .or_else(|| {
                mean_of_latest(2, &|run| {
                    run.time_limit == limit && run.name == task.request.name
                })
            })
            .or_else(|| mean_of_latest(2, &|run| run.time_limit == limit))
            .or_else(|| mean_of_latest(2, &|_| true))?;
        Some(seconds.max(1))
    }

    /// In CPU-hours or their equivalent, with older use counting less.
    pub fn recent_use(
        &self,
        user: &str,
        running: &RunningTasks,
        settings: &Settings,
        now: Time,
    ) -> f64 {
        let decay = Decay {
            half_life: settings.half_life,
            now,
        };
        let finished = self
            .users
            .get(user)
            .map_or(0.0, |ledger| decay.of_ledger(ledger));
        let so_far = |task: &RunningTask| {
            task.amount.cpu_equivalent * (decay.hours(task.since, now) + HOURS_AHEAD)
        };
        finished + running.of_user(user).map(so_far).sum::<f64>()
    }

    /// In the present period.
    pub fn spent(&self, payer: &Payer, period: Period, running: &RunningTasks, now: Time) -> Hours {
        let (began, _) = period.around(now);
        let mut spent = match self.get(payer) {
            Some(ledger) if ledger.as_of >= began => ledger.spent[period as usize],
            _ => Hours::default(),
        };
        for task in running.iter() {
            let pays = match payer {
                Payer::User(user) => task.user == *user,
                Payer::Account(account) => task.account.as_ref() == Some(account),
            };
            if pays {
                spent = add_hours(spent, task, began, now);
            }
        }
        spent
    }
}

/// Past use counts half as much after each half-life.
struct Decay {
    half_life: u64,
    now: Time,
}

impl Decay {
    fn factor(&self, since: Time) -> f64 {
        (-(self.now.millis_since(since) as f64) / 1000.0 / self.half_life as f64).exp2()
    }

    fn of_ledger(&self, ledger: &Ledger) -> f64 {
        ledger.recent_use * self.factor(ledger.as_of)
    }

    /// What the hours between two moments count for now.
    fn hours(&self, from: Time, to: Time) -> f64 {
        (self.factor(to) - self.factor(from)) * self.half_life as f64
            / 3600.0
            / std::f64::consts::LN_2
    }
}

fn add_hours(sum: Hours, task: &RunningTask, period_began: Time, until: Time) -> Hours {
    // Preemptible work takes only what nobody wants, and is charged to no budget.
    if task.preemptible {
        return sum;
    }
    let hours = until.millis_since(task.since.max(period_began)) as f64 / 3.6e6;
    Hours {
        gpu: sum.gpu + task.amount.gpus * hours,
        cpu: sum.cpu + task.amount.cpus * hours,
    }
}
