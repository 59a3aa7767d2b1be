//! Where each user and account stands in fair share and against their budget.

use super::view::ClusterView;
use crate::{
    api::{FairShares, Spending, UserShare},
    model::{Payer, RuleKind},
};
use std::collections::{BTreeMap, BTreeSet};

pub fn fair_shares(view: ClusterView) -> FairShares {
    let settings = view.settings;
    let mut names: BTreeSet<&String> = view.usage.users().collect();
    names.extend(settings.users.keys().filter(|user| *user != "*"));
    names.extend(view.temporary_rules.values().map(|rule| &rule.user));
    names.extend(view.jobs.values().map(|job| &job.user));
    let mut users: Vec<UserShare> = names
        .into_iter()
        .map(|user| user_share(view, user))
        .collect();
    let weighted_use = |share: &UserShare| (share.recent_use + 1.0) / share.weight;
    users.sort_by(|a, b| weighted_use(a).total_cmp(&weighted_use(b)));
    users.sort_by_key(|share| view.temporary_rule(&share.user, RuleKind::Boost).is_none());

    let mut accounts = BTreeMap::new();
    for name in settings.accounts.keys() {
        if let Some(spending) = spending(view, &Payer::Account(name.clone())) {
            accounts.insert(name.clone(), spending);
        }
    }
    FairShares {
        users,
        accounts,
        rules: view.temporary_rules.values().cloned().collect(),
        reservations: view.reservations.values().cloned().collect(),
    }
}

fn user_share(view: ClusterView, user: &str) -> UserShare {
    let mut running_gpus = 0.0;
    let mut running_cpus = 0.0;
    for running in view.running.of_user(user) {
        running_gpus += running.amount.gpus;
        running_cpus += running.amount.cpus;
    }
    UserShare {
        user: user.to_string(),
        weight: view.settings.weight_of(user),
        recent_use: view.recent_use(user),
        running_gpus,
        running_cpus,
        max: view.quota_of(user),
        budget: spending(view, &Payer::User(user.to_string())),
    }
}

fn spending(view: ClusterView, payer: &Payer) -> Option<Spending> {
    let budget = view.settings.budget_of(payer)?;
    Some(Spending {
        budget,
        spent: view.spent(payer, budget.per),
    })
}
