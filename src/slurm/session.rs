//! One command's connection to the head, with the cluster's settings and the queries that several commands make.
//! Opening it checks `--clusters`.

use super::{
    arguments::{Arguments, items},
    failure::{CommandResult, Failure},
    format,
    job::Job,
};
use crate::{
    api::{ClusterView, ListQuery, NodeView},
    client::{Client, Error},
    model::{Selector, Settings, State, Time, hostlist},
    terminal,
};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
    time::Duration,
};

/// How long squeue and scontrol go on showing a job that has ended, in seconds.
pub const MIN_JOB_AGE: u64 = 300;
/// Clients poll thousands of ids at once, and a URL holds 64 KiB.
const MAX_IDS_PER_CALL: usize = 1000;

pub struct Session {
    pub client: Client,
    pub cluster: ClusterView,
    pub settings: Rc<Settings>,
}

impl Session {
    pub async fn open(arguments: &Arguments) -> Result<Session, Failure> {
        let client = Client::from_environment()?;
        let cluster = client.cluster().await?;
        let own = &cluster.settings.cluster_name;
        // Forwarded jobs keep their ids, so the lab answers for them.
        let others = cluster.settings.clusters.keys().map(String::as_str);
        if !["all", "-1", own]
            .into_iter()
            .chain(others)
            .any(|name| arguments.admits("clusters", name))
        {
            return Err(format!(
                "--clusters: this cluster is {own}; name it, or remove the option"
            )
            .into());
        }
        Ok(Session {
            client,
            settings: Rc::new(cluster.settings.clone()),
            cluster,
        })
    }

    /// The tasks that match `query` and, unless it is empty, one of `ids`.
    pub async fn jobs(&self, ids: &[Selector], query: ListQuery) -> Result<Vec<Job>, Error> {
        let list = |ids: &[Selector]| {
            Some(
                ids.iter()
                    .map(Selector::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
            )
        };
        let lists = if ids.is_empty() {
            vec![None]
        } else {
            ids.chunks(MAX_IDS_PER_CALL).map(list).collect()
        };
        let mut jobs = Vec::new();
        let mut seen = HashSet::new();
        for id in lists {
            let views = self
                .client
                .tasks(ListQuery {
                    id,
                    ..query.clone()
                })
                .await?;
            let new = views
                .into_iter()
                .filter(|view| seen.insert(view.label.to_string()));
            jobs.extend(new.map(|view| Job::new(view, self.settings.clone(), self.cluster.now)));
        }
        if jobs
            .iter()
            .any(|job| job.allocation.is_empty() && job.ranks() > 1)
        {
            let largest = self
                .client
                .nodes()
                .await?
                .iter()
                .map(|node| node.inventory.cpus)
                .max();
            for job in jobs.iter_mut() {
                job.largest_node = largest;
            }
        }
        Ok(jobs)
    }

    /// Gives the jobs that wait for their turn a priority and an expected start.
    pub async fn add_queue_positions(&self, jobs: &mut [Job]) -> Result<(), Error> {
        if jobs.iter().any(|job| job.state == State::Pending) {
            let mut queue_positions: HashMap<_, _> = self
                .client
                .queue_positions()
                .await?
                .into_iter()
                .map(|one| (one.id, one))
                .collect();
            for job in jobs.iter_mut() {
                job.queue_position = queue_positions.remove(&job.id).map(Rc::new);
            }
        }
        Ok(())
    }

    /// Leaves out what Slurm's controller would have forgotten.
    pub fn recent(&self) -> ListQuery {
        ListQuery {
            since: Some(self.cluster.now.minus_seconds(MIN_JOB_AGE).to_string()),
            ..ListQuery::default()
        }
    }

    pub async fn nodes(&self) -> Result<Vec<NodeView>, Error> {
        let mut nodes = self.client.nodes().await?;
        nodes.sort_by(|a, b| {
            hostlist::natural_order(&a.name).cmp(&hostlist::natural_order(&b.name))
        });
        Ok(nodes)
    }

    /// labq keeps no list of users, so these are the caller and whoever has jobs in the queue.
    pub async fn users(&self) -> Result<Vec<String>, Error> {
        let owners = self
            .client
            .jobs(self.recent())
            .await?
            .into_iter()
            .map(|job| job.user);
        Ok(owners
            .chain([self.cluster.caller.user.clone()])
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    /// A list of partitions, with other sites' names turned into ours.
    pub fn partitions(&self, list: &str) -> Vec<String> {
        items(list)
            .map(|name| {
                self.settings
                    .partition(name)
                    .map_or(name, |own| &own.name)
                    .to_string()
            })
            .collect()
    }
}

/// Prints a listing once, or for ever with `--iterate`. `call` is the name under which Slurm reports an outage.
pub async fn repeat(
    arguments: &Arguments,
    call: &str,
    list: impl AsyncFn(&Session) -> Result<(), Failure>,
) -> CommandResult {
    let seconds = |text: &str| {
        let number = text.parse().ok().filter(|&seconds: &u32| seconds > 0);
        number.ok_or_else(|| {
            format!("--iterate: {text:?} is not a number of seconds; give 1 or more")
        })
    };
    let interval = arguments.value("iterate").map(seconds).transpose()?;
    loop {
        let once = async {
            let session = Session::open(arguments).await?;
            if !arguments.has("noheader") && !arguments.has("json") {
                print_preamble(arguments, &session.settings, session.cluster.now);
            }
            list(&session).await
        };
        once.await.map_err(|failure| failure.during(call))?;
        let Some(seconds) = interval else {
            return Ok(0);
        };
        terminal::println("");
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    }
}

fn print_preamble(arguments: &Arguments, settings: &Settings, now: Time) {
    if arguments.has("long") || arguments.has("iterate") {
        terminal::println(&format::date_line(now));
    }
    if arguments.has("clusters") {
        terminal::println(&format!("CLUSTER: {}", settings.cluster_name));
    }
}
