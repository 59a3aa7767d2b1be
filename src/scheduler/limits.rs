//! The limits that keep a task from starting however much is free: quotas, budgets and an array's throttle.
//!
//! Preemptible jobs neither obey quotas and budgets nor count against them.

use super::{
    placement::PlacementRequest,
    queue::Group,
    running::{Amount, RunningTask},
    usage::payers,
    view::{ClusterView, RuleMap},
};
use crate::model::{
    Job, Partition, Payer, Period, Quota, Request, RuleKind, State, StorageExcess, Time,
};

/// A limit that a task has reached.
#[derive(Clone, Debug)]
pub enum Exceeded {
    ArrayThrottle(u32),
    Storage(StorageExcess),
    Budget {
        payer: Payer,
        measure: Measure,
        spent_hours: f64,
        budget_hours: u32,
        period: Period,
    },
    Quota {
        rule: QuotaRule,
        held: f64,
    },
}

/// One figure of a quota: `holder` may have `most` of `measure` at once.
#[derive(Clone, Debug)]
pub struct QuotaRule {
    pub holder: LimitHolder,
    pub name: String,
    pub measure: Measure,
    pub most: u32,
    /// The end of a temporary limit.
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub enum LimitHolder {
    User,
    EachUserOfPartition,
    Partition,
    Group,
}

#[derive(Clone, Copy, Debug)]
pub enum Measure {
    Gpus,
    Cpus,
    Jobs,
}

/// A quota, and which tasks count against it.
struct Limit<'a> {
    quota: Quota,
    holder: LimitHolder,
    name: &'a str,
    until: Option<Time>,
    user: Option<&'a str>,
    members: Option<&'a [String]>,
    partition: Option<&'a str>,
}

impl Limit<'_> {
    fn counts(&self, task: &RunningTask) -> bool {
        !task.preemptible
            && self.user.is_none_or(|user| user == task.user)
            && self
                .members
                .is_none_or(|members| members.contains(&task.user))
            && self.partition.is_none_or(|name| name == task.partition)
    }

    /// The first figure that one more task would pass, and how much of it the running ones hold.
    fn passed_by<'a>(
        &self,
        more: Amount,
        running: impl Iterator<Item = &'a RunningTask>,
    ) -> Option<(QuotaRule, f64)> {
        let mut held = Amount::default();
        let mut jobs = 0.0;
        for task in running.filter(|task| self.counts(task)) {
            held.gpus += task.amount.gpus;
            held.cpus += task.amount.cpus;
            jobs += 1.0;
        }
        for (measure, most, held, more) in [
            (Measure::Gpus, self.quota.gpus, held.gpus, more.gpus),
            (Measure::Cpus, self.quota.cpus, held.cpus, more.cpus),
            (Measure::Jobs, self.quota.jobs, jobs, 1.0),
        ] {
            // Slices add up with rounding errors.
            if let Some(most) = most
                && more > 0.0
                && held + more > f64::from(most) + 1e-6
            {
                return Some((
                    QuotaRule {
                        holder: self.holder,
                        name: self.name.to_string(),
                        measure,
                        most,
                        until: self.until,
                    },
                    held,
                ));
            }
        }
        None
    }
}

/// Those that apply to a job of the user's in the partition.
fn limits<'a>(
    view: ClusterView<'a>,
    user: &'a str,
    partition: &'a Partition,
) -> impl Iterator<Item = Limit<'a>> {
    let limit = |quota, holder, name| Limit {
        quota,
        holder,
        name,
        until: None,
        user: None,
        members: None,
        partition: None,
    };
    let name = partition.name.as_str();
    let rule = view.temporary_rule(user, RuleKind::Limit);
    let replaced = rule.map(|rule| rule.max).unwrap_or_default();
    let temporary = Limit {
        user: Some(user),
        until: rule.map(|rule| rule.until),
        ..limit(replaced, LimitHolder::User, user)
    };
    let configured = view.settings.quota_of(user);
    let still_in_force = Quota {
        gpus: configured.gpus.filter(|_| replaced.gpus.is_none()),
        cpus: configured.cpus.filter(|_| replaced.cpus.is_none()),
        jobs: configured.jobs.filter(|_| replaced.jobs.is_none()),
    };
    let own = Limit {
        user: Some(user),
        ..limit(still_in_force, LimitHolder::User, user)
    };
    let own_in_partition = Limit {
        user: Some(user),
        partition: Some(name),
        ..limit(
            partition.max_per_user,
            LimitHolder::EachUserOfPartition,
            name,
        )
    };
    let of_partition = Limit {
        partition: Some(name),
        ..limit(partition.max, LimitHolder::Partition, name)
    };
    let of_groups = view
        .settings
        .groups_of(user)
        .map(move |(name, group)| Limit {
            members: Some(&group.members),
            ..limit(group.max, LimitHolder::Group, name)
        });
    [temporary, own, own_in_partition, of_partition]
        .into_iter()
        .chain(of_groups)
        .filter(|limit| limit.quota != Quota::default())
}

/// The least that a request takes. For whole nodes and slices, that depends on the hardware.
fn least_amount(view: ClusterView, request: PlacementRequest, partition: &Partition) -> Amount {
    let resources = request.resources;
    let least = resources.least();
    let asked = Amount {
        gpus: least.gpus.into(),
        cpus: least.cpus.into(),
        cpu_equivalent: 0.0,
    };
    if !resources.exclusive && resources.gpu_slice().is_none() {
        return asked;
    }
    let Some(allocation) = request.place_in(partition, view.settings, &view.ideal_nodes(|_| true))
    else {
        return asked;
    };
    let placed = view.amount_of(&allocation);
    if resources.exclusive {
        placed
    } else {
        Amount {
            cpus: asked.cpus,
            ..placed
        }
    }
}

/// `promised` are about to start. Without `amount`, the least that the task could take is meant.
pub fn over_quota(
    view: ClusterView,
    group: &Group,
    partition: &Partition,
    amount: Option<Amount>,
    promised: &[RunningTask],
) -> Option<Exceeded> {
    if group.preemptible {
        return None;
    }
    let request = PlacementRequest::of(&group.resources, &group.user);
    limits(view, &group.user, partition).find_map(|limit| {
        let amount = amount.unwrap_or_else(|| least_amount(view, request, partition));
        let (rule, held) = limit.passed_by(amount, view.running.iter().chain(promised))?;
        Some(Exceeded::Quota { rule, held })
    })
}

/// A limit that would keep the running task from starting now.
pub fn limit_passed_by(view: ClusterView, running: &RunningTask) -> Option<Exceeded> {
    if running.preemptible {
        return None;
    }
    let partition = view.settings.partition(&running.partition)?;
    let over_quota = |limit: Limit| {
        let others = view
            .running
            .iter()
            .filter(|other| other.task != running.task);
        let (rule, held) = limit.passed_by(running.amount, others)?;
        Some(Exceeded::Quota { rule, held })
    };
    over_storage_quota(view, &running.user)
        .or_else(|| {
            over_budget(
                view,
                &running.user,
                running.account.as_ref(),
                running.amount.gpus > 0.0,
            )
        })
        .or_else(|| limits(view, &running.user, partition).find_map(over_quota))
}

fn over_budget(
    view: ClusterView,
    user: &str,
    account: Option<&String>,
    has_gpus: bool,
) -> Option<Exceeded> {
    if !view.settings.has_budgets() {
        return None;
    }
    for payer in payers(user, account) {
        let Some(budget) = view.settings.budget_of(&payer) else {
            continue;
        };
        let spent = view.spent(&payer, budget.per);
        let gpu_hours = budget.gpu_hours.filter(|_| has_gpus);
        for (measure, most, spent_hours) in [
            (Measure::Gpus, gpu_hours, spent.gpu),
            (Measure::Cpus, budget.cpu_hours, spent.cpu),
        ] {
            if let Some(budget_hours) = most
                && spent_hours >= f64::from(budget_hours)
            {
                return Some(Exceeded::Budget {
                    payer,
                    measure,
                    spent_hours,
                    budget_hours,
                    period: budget.per,
                });
            }
        }
    }
    None
}

fn over_storage_quota(view: ClusterView, user: &str) -> Option<Exceeded> {
    let mut strict = view
        .settings
        .areas
        .iter()
        .filter(|area| area.hold_over_quota);
    strict
        .find_map(|area| area.excess(view.surveys.get(&area.path)?, user))
        .map(Exceeded::Storage)
}

/// How many more of an array's tasks its throttle lets start. One that waits on another cluster may do so at any time.
pub(super) fn free_slots(view: ClusterView, job: &Job, throttle: u32) -> u64 {
    let under_way = job.counts.count(State::holds_allocation) + view.remote.unstarted_of(job.id);
    u64::from(throttle).saturating_sub(under_way)
}

fn over_throttle(view: ClusterView, job: &Job, promised: &[RunningTask]) -> Option<Exceeded> {
    let most = job.request.throttle?;
    let about_to_start = promised.iter().filter(|other| other.job == job.id).count() as u64;
    (free_slots(view, job, most) <= about_to_start).then_some(Exceeded::ArrayThrottle(most))
}

/// The first partition's objection, if every partition has one.
fn if_all_object<T>(mut objections: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = objections.next()??;
    objections
        .all(|objection| objection.is_some())
        .then_some(first)
}

/// Why the group's next task, which belongs to `job`, may not start. `promised` are about to start.
pub fn limit_reached(
    view: ClusterView,
    group: &Group,
    job: &Job,
    promised: &[RunningTask],
) -> Option<Exceeded> {
    let partitions = group.placement_request().partitions(view.settings);
    over_throttle(view, job, promised)
        .or_else(|| over_storage_quota(view, &group.user))
        .or_else(|| {
            let pays = !group.preemptible;
            pays.then(|| {
                over_budget(
                    view,
                    &group.user,
                    group.account.as_ref(),
                    group.least.gpus > 0,
                )
            })?
        })
        .or_else(|| {
            if_all_object(
                partitions.map(|partition| over_quota(view, group, partition, None, promised)),
            )
        })
}

/// A quota that the request would pass even if nothing else ran, both now and once a temporary limit has ended.
pub fn quota_too_small(view: ClusterView, request: &Request, user: &str) -> Option<QuotaRule> {
    let later = ClusterView {
        temporary_rules: &RuleMap::new(),
        ..view
    };
    quota_too_small_now(view, request, user)?;
    quota_too_small_now(later, request, user)
}

fn quota_too_small_now(view: ClusterView, request: &Request, user: &str) -> Option<QuotaRule> {
    if request.preemptible {
        return None;
    }
    let request = PlacementRequest::of(&request.resources, user);
    if_all_object(request.partitions(view.settings).map(|partition| {
        let passed = |limit: Limit| {
            limit.passed_by(least_amount(view, request, partition), std::iter::empty())
        };
        limits(view, user, partition)
            .find_map(passed)
            .map(|(rule, _)| rule)
    }))
}
