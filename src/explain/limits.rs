//! Quotas, budgets and throttles that a task has reached, with Slurm's codes for them.

use super::storage;
use crate::{
    model::{Reason, Time, units},
    scheduler::{Exceeded, LimitHolder, Measure, QuotaRule},
};

fn noun(measure: Measure) -> &'static str {
    match measure {
        Measure::Gpus => "GPU",
        Measure::Cpus => "CPU",
        Measure::Jobs => "job",
    }
}

pub fn quota_rule(rule: &QuotaRule) -> String {
    let holder = match rule.holder {
        LimitHolder::User => "user",
        LimitHolder::EachUserOfPartition => "each user of partition",
        LimitHolder::Partition => "partition",
        LimitHolder::Group => "group",
    };
    format!(
        "{holder} {} may have {} at once",
        rule.name,
        units::counted(rule.most, noun(rule.measure))
    )
}

fn quota_code(rule: &QuotaRule) -> &'static str {
    use LimitHolder::{EachUserOfPartition, Group, Partition, User};
    match (rule.holder, rule.measure) {
        (User | EachUserOfPartition, Measure::Gpus) => "QOSMaxGRESPerUser",
        (User | EachUserOfPartition, Measure::Cpus) => "QOSMaxCpuPerUserLimit",
        (User | EachUserOfPartition, Measure::Jobs) => "QOSMaxJobsPerUserLimit",
        (Partition, Measure::Gpus) => "QOSGrpGRES",
        (Partition, Measure::Cpus) => "QOSGrpCpuLimit",
        (Partition, Measure::Jobs) => "QOSGrpJobsLimit",
        (Group, Measure::Gpus) => "AssocGrpGRES",
        (Group, Measure::Cpus) => "AssocGrpCpuLimit",
        (Group, Measure::Jobs) => "AssocGrpJobsLimit",
    }
}

pub fn limit_reason(exceeded: &Exceeded, now: Time) -> Reason {
    match exceeded {
        Exceeded::ArrayThrottle(most) => Reason::new(
            "JobArrayTaskLimit",
            format!("its array runs at most {most} at once"),
        ),
        Exceeded::Storage(excess) => Reason::new(
            "StorageQuota",
            format!("{}; {}", storage::excess(excess), storage::QUOTA_MEND),
        ),
        Exceeded::Budget {
            payer,
            measure,
            spent_hours,
            budget_hours,
            period,
        } => {
            let code = if matches!(measure, Measure::Gpus) {
                "AssocGrpGRESMinutes"
            } else {
                "AssocGrpCPUMinutesLimit"
            };
            let (_, next_period) = period.around(now);
            let wait = units::duration(next_period.seconds_since(now).next_multiple_of(60));
            let text = format!(
                "{payer} has used {spent_hours:.0} of this {period}'s {budget_hours} {}-hours; the next {period} \
                 begins in {wait}, and --preemptible jobs may run before that",
                noun(*measure)
            );
            Reason::new(code, text)
        }
        Exceeded::Quota { rule, held } => {
            let held = (held * 100.0).round() / 100.0;
            let for_now = rule.until.map_or(String::new(), |until| {
                let left = until.seconds_since(now).next_multiple_of(60);
                format!(" for another {}", units::duration(left))
            });
            let text = format!(
                "{}{for_now}, and has {held}; --preemptible jobs may go beyond that",
                quota_rule(rule)
            );
            Reason::new(quota_code(rule), text)
        }
    }
}
