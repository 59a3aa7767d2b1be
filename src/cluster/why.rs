//! The long answer to "why does my job wait?".

use super::{
    Cluster, alternatives,
    explain::obstacles,
    forecast::Turn,
    needs::Portion,
    outlook::{Holding, Seeker, UNKNOWN},
    placement::node_range,
    rank::Candidate,
    room::Room,
    schedule::Plan,
};
use crate::{
    api::Why,
    model::{IndexSet, JobId, State, Task, TaskId, Tier, units},
};

const NODES_NAMED: usize = 12;
const HOLDERS_NAMED: usize = 3;
const USERS_NAMED: usize = 6;

/// Predictions do not deserve seconds.
fn roughly(seconds: u64) -> String {
    let step = [(600, 60), (7200, 300), (86_400, 1800)]
        .into_iter()
        .find(|&(below, _)| seconds < below)
        .map_or(3600, |(_, step)| step);
    units::duration(((seconds + step / 2) / step).max(1) * step)
}

impl Cluster {
    /// About the first of the tasks that waits, or else that runs. `None` if all have ended.
    pub fn why(&self, job: JobId, indices: Option<&IndexSet>) -> Option<Why> {
        let first_index = |task: &Task| task.indices.as_ref().and_then(IndexSet::first);
        let among = self.unfinished_among(self.jobs.get(&job)?, indices);
        let id = among
            .iter()
            .min_by_key(|task| (task.state != State::Pending, first_index(task)))?
            .id;
        let task = self.tasks.get(&id)?;
        let reason = self.explain(&[id]).pop().flatten();
        let mut why = Why::briefly(task, reason);
        let turns = self.turns();
        let Some(own) = turns
            .iter()
            .position(|turn| turn.candidate.place.task == id)
        else {
            return Some(why);
        };

        let candidate = &turns[own].candidate;
        let mut plan = self.plan(true);
        let seeker = self.seeker(candidate);
        // Only the claims of jobs before it are in its way.
        let leader = self.queue.leader_of(id);
        plan.claims.truncate(
            plan.claims
                .iter()
                .position(|claim| Some(claim.task) == leader)
                .unwrap_or(usize::MAX),
        );
        let suitable = self.suitable_rooms(seeker.group);
        why.nodes = suitable
            .iter()
            .take(NODES_NAMED)
            .map(|room| self.about_node(&plan, &seeker, &room.node.name))
            .collect();
        why.nodes.extend(
            suitable
                .len()
                .checked_sub(NODES_NAMED + 1)
                .map(|more| format!("{} more could run it.", more + 1)),
        );
        let competes = |turn: &&Turn| {
            let theirs = self.suitable_rooms(turn.candidate.group);
            suitable
                .iter()
                .any(|room| theirs.iter().any(|other| other.node.name == room.node.name))
        };
        why.ahead =
            self.about_those_ahead(candidate, turns[..own].iter().take(1000).filter(competes));
        why.expected_start = turns[own].start.as_ref().map(|(start, _)| *start);
        why.would_start_with = alternatives::list(&plan, &seeker);
        Some(why)
    }

    fn about_node(&self, plan: &Plan, seeker: &Seeker, name: &str) -> String {
        let state = &self.nodes[name];
        let resources = &seeker.group.resources;
        let Some(at) = plan.free.iter().position(|room| room.node.name == name) else {
            return obstacles(state, resources).join("; ") + ".";
        };
        let shortages = self.shortages(&plan.free[at], seeker);
        let mut parts = vec![match &shortages[..] {
            [] => format!("{name} has room"),
            _ => format!("{name} has {} free", shortages.join(" and ")),
        }];
        let lacks_cards = shortages.first().is_some_and(|text| text.contains("GPU"));
        let is_in_the_way = |one: &&Holding| {
            one.room == at && !shortages.is_empty() && (!lacks_cards || !one.share.gpus.is_empty())
        };
        let mut holders: Vec<&Holding> = plan
            .outlook
            .holdings
            .iter()
            .filter(is_in_the_way)
            .filter(|one| self.books.running.contains_key(&one.task))
            .collect();
        holders.sort_by_key(|holding| holding.expected_end);
        parts.extend(
            holders
                .iter()
                .take(HOLDERS_NAMED)
                .map(|holding| self.about_holder(holding)),
        );
        parts.extend(holders.len().checked_sub(HOLDERS_NAMED + 1).map(|more| {
            format!(
                "{} there too",
                units::counted(more as u64 + 1, "job") + if more == 0 { " runs" } else { " run" }
            )
        }));
        parts.extend(obstacles(state, resources));
        let reserved = self
            .reservations_against(seeker, self.now)
            .filter(|one| one.nodes.iter().any(|node| node == name));
        parts.extend(reserved.map(|one| one.describe(self.now)));
        parts.extend(
            plan.claim_on(name)
                .map(|claim| format!("it is kept for {}", self.whose(claim.task))),
        );
        parts.join("; ") + "."
    }

    /// Each as in "1 of the 2 GPUs".
    fn shortages(&self, room: &Room, seeker: &Seeker) -> Vec<String> {
        let resources = &seeker.group.resources;
        let need = Portion::fullest(
            resources,
            node_range(resources).1.min(self.nodes.len() as u32).max(1),
        )
        .need(resources, room, &self.settings);
        let (cpus, memory_mib) = room.open_to(resources, &self.settings);
        let cards = room.cards_for(resources).count() as u32;
        let of = |has: u32, needs: u32, noun: &str| match has {
            0 => format!("no {noun}"),
            _ => format!("{has} of the {needs} {noun}s"),
        };
        let cards_short = match resources.gpu_slice() {
            Some(mib) => format!("no GPU with {}", units::size(mib)),
            None => of(cards, need.gpus, "GPU"),
        };
        let memory_short = format!(
            "{} of the {} of memory",
            units::size(memory_mib),
            units::size(need.memory_mib)
        );
        // What only comes with the cards is short because they are.
        let cpus_come_with_cards = cards < need.gpus && resources.least().cpus == 1;
        let memory_comes_with_cards = cards < need.gpus && resources.memory.is_none();
        let shortages = [
            (cards < need.gpus, cards_short),
            (
                cpus < need.cpus && !cpus_come_with_cards,
                of(cpus, need.cpus, "CPU"),
            ),
            (
                memory_mib < need.memory_mib && !memory_comes_with_cards,
                if memory_mib == 0 {
                    "no memory".to_string()
                } else {
                    memory_short
                },
            ),
            (
                room.tmp_mib < resources.tmp_mib,
                format!(
                    "{} of the {} of scratch",
                    units::size(room.tmp_mib),
                    units::size(resources.tmp_mib)
                ),
            ),
        ];
        match resources.exclusive && !room.whole {
            true => vec!["not all of itself".to_string()],
            false => shortages
                .into_iter()
                .filter(|(is_short, _)| *is_short)
                .map(|(_, text)| text)
                .collect(),
        }
    }

    pub(super) fn whose(&self, id: TaskId) -> String {
        let task = &self.tasks[&id];
        format!("{}'s job {}", self.jobs[&task.job].user, task.label())
    }

    fn about_holder(&self, holding: &Holding) -> String {
        let share = &holding.share;
        let what = match (share.gpu_memory_mib, share.gpus.len()) {
            (Some(slice), _) => format!("{} of a GPU", units::size(slice)),
            (None, 0) => format!(
                "{} and {}",
                units::counted(share.cpus, "CPU"),
                units::size(share.memory_mib)
            ),
            (None, cards) => units::counted(cards as u64, "GPU"),
        };
        let left = || roughly(holding.expected_end.seconds_since(self.now));
        let until = match holding.expected_end {
            _ if holding.stopping => "and is ending".to_string(),
            UNKNOWN => "with no time limit".to_string(),
            end if end == holding.latest_end => format!("for up to {} more", left()),
            _ => format!("for about {} more", left()),
        };
        format!("{} has {what} {until}", self.whose(holding.task))
    }

    fn about_those_ahead<'a>(
        &self,
        own: &Candidate,
        ahead: impl Iterator<Item = &'a Turn<'a>>,
    ) -> Vec<String> {
        let mut users: Vec<(&Candidate, u64)> = Vec::new();
        for Turn { candidate, .. } in ahead {
            match users
                .iter_mut()
                .find(|(first, _)| first.group.user == candidate.group.user)
            {
                Some((_, count)) => *count += 1,
                None => users.push((candidate, 1)),
            }
        }
        let sentence = |&(first, count): &(&Candidate, u64)| {
            let more = if count > 1 {
                format!(" and {} more", count - 1)
            } else {
                String::new()
            };
            format!(
                "{}{more}: {}.",
                self.whose(first.place.task),
                self.precedence(first, own)
            )
        };
        users.iter().take(USERS_NAMED).map(sentence).collect()
    }

    /// Why `first` goes before `own`.
    fn precedence(&self, first: &Candidate, own: &Candidate) -> String {
        let them = &first.group.user;
        let owner = &own.group.user;
        let usage = |user: &str| match self.settings.weight_of(user) {
            1.0 => format!("{:.0}", self.recent_use(user)),
            weight => format!("{:.0} at weight {weight}", self.recent_use(user)),
        };
        match first.tier {
            Tier::Boosted if own.tier != Tier::Boosted => "an admin boosted it".to_string(),
            Tier::Overdue => format!(
                "it has waited {}",
                roughly(self.now.seconds_since(first.place.since))
            ),
            Tier::Ordinary if own.tier == Tier::Preemptible => "it is not preemptible".to_string(),
            _ if first.partition_priority > own.partition_priority => {
                "its partition has a higher priority".to_string()
            }
            _ if first.group.nice < own.group.nice => "it has a lower --nice".to_string(),
            _ if them == owner || first.score == own.score => "it came first".to_string(),
            _ if self.recent_use(them) / self.settings.weight_of(them)
                > self.recent_use(owner) / self.settings.weight_of(owner) =>
            {
                format!("it is {them}'s turn once {owner}'s earlier jobs have started")
            }
            _ => format!(
                "{them} has used less lately ({} against {}; see `labq share`)",
                usage(them),
                usage(owner)
            ),
        }
    }
}
