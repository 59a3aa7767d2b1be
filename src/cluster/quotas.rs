//! Limits on what may be held at once, and budgets. Preemptible jobs neither obey them nor count against them.

use super::{
    Cluster,
    books::{Amount, Running, payers},
    queue::Group,
};
use crate::model::{
    Code, Job, Partition, Quota, Reason, Refusal, Request, ResourceRequest, State, units,
};

/// A quota, and the jobs that count against it.
struct Limit<'a> {
    quota: Quota,
    /// As in "group vision".
    holder: (&'a str, &'a str),
    /// Slurm's reason codes for GPUs, CPUs and jobs.
    codes: [&'static str; 3],
    users: Option<&'a [String]>,
    partition: Option<&'a str>,
}

impl Limit<'_> {
    fn counts(&self, job: &Running) -> bool {
        !job.preemptible
            && self.users.is_none_or(|users| users.contains(&job.user))
            && self.partition.is_none_or(|name| name == job.partition)
    }

    /// Which of the three would be passed, in words, and how much of it is held.
    fn excess<'a>(
        &self,
        held: impl Iterator<Item = &'a Running>,
        more: Amount,
    ) -> Option<(&'static str, String, f64)> {
        let add = |sum: [f64; 3], job: &Running| {
            [
                sum[0] + job.amount.gpus,
                sum[1] + job.amount.cpus,
                sum[2] + 1.0,
            ]
        };
        let held = held.filter(|job| self.counts(job)).fold([0.0; 3], add);
        let measures = [
            (self.quota.gpus, more.gpus, "GPU"),
            (self.quota.cpus, more.cpus, "CPU"),
            (self.quota.jobs, 1.0, "job"),
        ];
        measures
            .into_iter()
            .enumerate()
            .find_map(|(at, (most, more, noun))| {
                // Slices add up with rounding errors.
                let most =
                    most.filter(|&most| more > 0.0 && held[at] + more > f64::from(most) + 1e-6)?;
                let (kind, name) = self.holder;
                Some((
                    self.codes[at],
                    format!(
                        "{kind} {name} may have {} at once",
                        units::counted(most, noun)
                    ),
                    held[at],
                ))
            })
    }
}

impl Cluster {
    fn limits<'a>(
        &'a self,
        user: &'a String,
        partition: &'a Partition,
    ) -> impl Iterator<Item = Limit<'a>> {
        let alone = Some(std::slice::from_ref(user));
        let within = Some(partition.name.as_str());
        let limit = |quota, holder, codes, users, partition| Limit {
            quota,
            holder,
            codes,
            users,
            partition,
        };
        let together = ["AssocGrpGRES", "AssocGrpCpuLimit", "AssocGrpJobsLimit"];
        let each = [
            "QOSMaxGRESPerUser",
            "QOSMaxCpuPerUserLimit",
            "QOSMaxJobsPerUserLimit",
        ];
        let fixed = [
            limit(
                self.settings.quota_of(user),
                ("user", user.as_str()),
                each,
                alone,
                None,
            ),
            limit(
                partition.max_per_user,
                ("each user of partition", &partition.name),
                each,
                alone,
                within,
            ),
            limit(
                partition.max,
                ("partition", &partition.name),
                ["QOSGrpGRES", "QOSGrpCpuLimit", "QOSGrpJobsLimit"],
                None,
                within,
            ),
        ];
        let groups = self.settings.groups_of(user);
        let groups = groups.map(move |(name, group)| {
            limit(
                group.max,
                ("group", name),
                together,
                Some(&group.members),
                None,
            )
        });
        fixed
            .into_iter()
            .chain(groups)
            .filter(|limit| limit.quota != Quota::default())
    }

    /// The least that a request takes. For whole nodes and slices, that depends on the hardware.
    fn least_amount(
        &self,
        resources: &ResourceRequest,
        user: &str,
        partition: &Partition,
    ) -> Amount {
        let least = resources.least();
        let asked = Amount {
            gpus: least.gpus.into(),
            cpus: least.cpus.into(),
            worth: 0.0,
        };
        let placed = || {
            Some(self.amount_of(&self.place_in(
                partition,
                resources,
                user,
                &[],
                &self.ideal_rooms(|_| true),
            )?))
        };
        match resources.gpu_slice() {
            _ if resources.exclusive => placed().unwrap_or(asked),
            Some(_) => Amount {
                cpus: asked.cpus,
                ..placed().unwrap_or(asked)
            },
            None => asked,
        }
    }

    /// `promised` are about to start. Without `amount`, the least that the job could take is meant.
    pub(super) fn over_limit(
        &self,
        group: &Group,
        partition: &Partition,
        amount: Option<Amount>,
        promised: &[Running],
    ) -> Option<Reason> {
        self.limits(&group.user, partition)
            .filter(|_| !group.preemptible)
            .find_map(|limit| {
                let amount = amount
                    .unwrap_or_else(|| self.least_amount(&group.resources, &group.user, partition));
                let (code, rule, held) =
                    limit.excess(self.books.running.values().chain(promised), amount)?;
                Some(Reason::new(
                    code,
                    format!(
                        "{rule}, and has {}; --preemptible jobs may go beyond that",
                        (held * 100.0).round() / 100.0
                    ),
                ))
            })
    }

    fn over_budget(&self, group: &Group) -> Option<Reason> {
        (self.settings.has_budgets() && !group.preemptible).then_some(())?;
        payers(&group.user, group.account.as_ref()).find_map(|payer| {
            let budget = self.settings.budget_of(&payer)?;
            let spent = self.spent(&payer, budget.per);
            let gpus = (budget.gpu_hours.filter(|_| group.gpus > 0), spent.gpu, "GPU", "AssocGrpGRESMinutes");
            [gpus, (budget.cpu_hours, spent.cpu, "CPU", "AssocGrpCPUMinutesLimit")].into_iter().find_map(|(most, spent, what, code)| {
                let most = most.filter(|&most| spent >= f64::from(most))?;
                let per = budget.per;
                let wait = units::duration(per.around(self.now).1.seconds_since(self.now).next_multiple_of(60));
                let text = format!("{payer} has used {spent:.0} of this {per}'s {most} {what}-hours; the next {per} begins in {wait}");
                Some(Reason::new(code, text + ", and --preemptible jobs may run before that"))
            })
        })
    }

    /// Why the group's first task may not start, however much is free.
    pub(super) fn bar(&self, group: &Group, job: &Job, promised: &[Running]) -> Option<Reason> {
        let at_once = || {
            job.counts.count(State::holds_allocation)
                + promised.iter().filter(|other| other.job == job.id).count() as u64
        };
        if let Some(most) = job
            .request
            .throttle
            .filter(|&most| at_once() >= u64::from(most))
        {
            return Some(Reason::new(
                "JobArrayTaskLimit",
                format!("its array runs at most {most} at once"),
            ));
        }
        let in_each = self
            .partitions_for(&group.resources, &group.user)
            .map(|partition| self.over_limit(group, partition, None, promised));
        self.over_storage_quota(&group.user)
            .or_else(|| self.over_budget(group))
            .or_else(|| in_each.reduce(|first, next| next.and(first))?)
    }

    /// Refuses a request that would be over a limit even if its owner had nothing else.
    pub(super) fn check_quotas(&self, request: &Request, user: &str) -> Result<(), Refusal> {
        let account = request
            .account
            .as_ref()
            .and_then(|name| self.settings.accounts.get_key_value(name));
        if let Some((name, _)) = account.filter(|(_, rules)| {
            rules
                .users
                .as_ref()
                .is_some_and(|users| !users.iter().any(|u| u == user))
        }) {
            return Err(Code::Forbidden.because(format!(
                "{user} may not charge the account {name}; name another, or none"
            )));
        }
        let resources = &request.resources;
        let user = user.to_string();
        let too_large = |partition| {
            let mut limits = self
                .limits(&user, partition)
                .filter(|_| !request.preemptible);
            limits.find_map(|limit| {
                limit.excess(
                    std::iter::empty(),
                    self.least_amount(resources, &user, partition),
                )
            })
        };
        match self
            .partitions_for(resources, &user)
            .map(too_large)
            .reduce(|first, next| next.and(first))
            .flatten()
        {
            Some((_, rule, _)) => Err(Code::Unsatisfiable.because(format!(
                "{rule}; ask for less, or submit with --preemptible"
            ))),
            None => Ok(()),
        }
    }
}
