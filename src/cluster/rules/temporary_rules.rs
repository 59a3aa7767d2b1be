//! Boosts and limits for one user, which end by themselves. Neither stops a job that runs.

use crate::{
    cluster::{rejection::Rejection, state::Cluster},
    model::{Quota, Refusal, RuleKind, TemporaryRule, check_name},
};

pub fn set(cluster: &mut Cluster, rule: TemporaryRule) -> Result<(), Rejection> {
    check_name("user", &rule.user).map_err(Refusal::invalid)?;
    if rule.until <= cluster.now() {
        return Err(Rejection::RuleEndsTooSoon);
    }
    if (rule.kind == RuleKind::Limit) == (rule.max == Quota::default()) {
        return Err(Rejection::FiguresDoNotSuit(rule.kind));
    }
    cluster.temporary_rules.set(rule);
    cluster.passes.request();
    Ok(())
}

pub fn end(cluster: &mut Cluster, user: &str, kind: RuleKind) -> Result<TemporaryRule, Rejection> {
    let removed = cluster.temporary_rules.remove(user, kind);
    let removed = removed.ok_or_else(|| Rejection::NoSuchRule(user.to_string(), kind))?;
    cluster.passes.request();
    Ok(removed)
}

pub fn end_expired(cluster: &mut Cluster) {
    let rules = cluster.temporary_rules.map().values();
    let expired = rules.filter(|rule| rule.until <= cluster.now());
    for rule in Vec::from_iter(expired.cloned()) {
        _ = end(cluster, &rule.user, rule.kind);
    }
}
