//! Playing the queue forward, for expected starts. It leaves out gap-filling, so a small job may start sooner.

use super::{
    Cluster,
    outlook::{Holding, Outlook, Seeker, Spot, UNKNOWN, fewest},
    rank::Candidate,
};
use crate::{
    api::{FairShares, QueuePosition, Spending, UserShare},
    model::{Payer, Time, hostlist},
};
use std::collections::{BTreeMap, BTreeSet};

/// How many starts are played, and how many waiting tasks are listed.
const HORIZON: usize = 200;
const LISTED: usize = 10_000;

pub struct Turn<'a> {
    pub candidate: Candidate<'a>,
    pub start: Option<(Time, String)>,
}

impl Outlook<'_> {
    fn earliest(&self, seeker: &Seeker) -> Option<(Time, Spot)> {
        let mut holdings: Vec<&Holding> = self
            .holdings
            .iter()
            .filter(|one| !one.preemptible || seeker.group.preemptible)
            .collect();
        holdings.sort_by_key(|holding| holding.expected_end);
        let openings = [self.cluster.now]
            .into_iter()
            .chain(self.cluster.reservations().map(|one| one.until));
        let starts = openings.filter_map(|not_before| {
            let attempt = |ended: usize| {
                let start = holdings[..ended]
                    .last()
                    .map_or(not_before, |last| last.expected_end.max(not_before));
                Some((
                    start,
                    self.find(
                        seeker,
                        self.rooms_with(holdings[ended..].iter().copied()),
                        start,
                    )?,
                ))
            };
            fewest(holdings.len(), attempt).map(|(_, found)| found)
        });
        starts.min_by_key(|(start, _)| *start)
    }
}

impl Cluster {
    /// Waiting tasks in the order of their turns. An array has a turn for each of its tasks within the horizon.
    pub(super) fn turns(&self) -> Vec<Turn<'_>> {
        let mut outlook = self.outlook();
        let mut turns = Vec::new();
        let mut uses: BTreeMap<&str, f64> = BTreeMap::new();
        let mut lines: Vec<_> = self
            .ranked()
            .into_iter()
            .map(|first| (first, self.queue.members(first.group).skip(1)))
            .collect();
        let mut stuck = Vec::new();
        while turns.len() + stuck.len() < HORIZON {
            let Some(next) = (0..lines.len()).min_by(|&a, &b| lines[a].0.order(&lines[b].0)) else {
                break;
            };
            let candidate = lines[next].0;
            let seeker = self.seeker(&lines[next].0);
            let is_allowed = self
                .bar(
                    seeker.group,
                    &self.jobs[&seeker.task.job],
                    &outlook.promised,
                )
                .is_none();
            let Some((start, spot)) = is_allowed.then(|| outlook.earliest(&seeker)).flatten()
            else {
                stuck.push(lines.swap_remove(next));
                continue;
            };
            let user = seeker.group.user.as_str();
            let nodes = hostlist::compress(spot.1.iter().map(|share| &share.node));
            let used = uses.entry(user).or_insert_with(|| self.recent_use(user));
            *used +=
                self.amount_of(&spot.1).worth * seeker.predicted.unwrap_or(3600) as f64 / 3600.0;
            outlook.promise(seeker.task, spot, start);
            turns.push(Turn {
                candidate,
                start: (start != UNKNOWN).then_some((start, nodes)),
            });
            match lines[next].1.next() {
                Some(place) => lines[next].0.place = place,
                None => _ = lines.swap_remove(next),
            }
            for (first, _) in lines
                .iter_mut()
                .filter(|(first, _)| first.group.user == user)
            {
                *first = self.rank(first.place, first.group, *used);
            }
        }
        lines.extend(stuck);
        lines.sort_by(|a, b| a.0.order(&b.0));
        let rest = lines.iter().flat_map(|&(first, _)| {
            let later = self
                .queue
                .records(first.group)
                .filter(move |place| *place >= first.place);
            later.map(move |place| Turn {
                candidate: Candidate { place, ..first },
                start: None,
            })
        });
        turns.extend(rest.take(LISTED));
        turns
    }

    pub fn standings(&self) -> Vec<QueuePosition> {
        let mut seen = BTreeSet::new();
        let firsts = self
            .turns()
            .into_iter()
            .enumerate()
            .filter(|(_, turn)| seen.insert(turn.candidate.place.task));
        let standing = |(before, Turn { candidate, start }): (usize, Turn)| {
            let (expected_start, expected_nodes) = start.unzip();
            QueuePosition {
                id: candidate.place.task,
                label: self.tasks[&candidate.place.task].label(),
                user: candidate.group.user.clone(),
                position: before + 1,
                tier: candidate.tier,
                partition_priority: candidate.partition_priority,
                nice: candidate.group.nice,
                waiting_since: candidate.place.since,
                expected_start,
                expected_nodes,
            }
        };
        firsts.map(standing).collect()
    }

    pub fn shares(&self) -> FairShares {
        let spending = |payer: Payer| {
            self.settings.budget_of(&payer).map(|budget| Spending {
                budget,
                spent: self.spent(&payer, budget.per),
            })
        };
        let known = self.books.ledgers().filter_map(|(payer, _)| {
            if let Payer::User(user) = payer {
                Some(user)
            } else {
                None
            }
        });
        let named = self
            .settings
            .users
            .keys()
            .filter(|user| *user != "*")
            .chain(self.jobs.values().map(|job| &job.user));
        let share = |user: String| UserShare {
            weight: self.settings.weight_of(&user),
            recent_use: self.recent_use(&user),
            running_gpus: self
                .books
                .of_user(&user)
                .fold(0.0, |sum, job| sum + job.amount.gpus),
            running_cpus: self
                .books
                .of_user(&user)
                .fold(0.0, |sum, job| sum + job.amount.cpus),
            max: self.settings.quota_of(&user),
            budget: spending(Payer::User(user.clone())),
            user,
        };
        let mut users: Vec<UserShare> = known
            .chain(named.cloned())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(share)
            .collect();
        users.sort_by(|a, b| {
            ((a.recent_use + 1.0) / a.weight).total_cmp(&((b.recent_use + 1.0) / b.weight))
        });
        let accounts = self
            .settings
            .accounts
            .keys()
            .filter_map(|name| Some((name.clone(), spending(Payer::Account(name.clone()))?)));
        FairShares {
            users,
            accounts: accounts.collect(),
        }
    }
}
