//! The lab's own past as a workload, and other hardware to replay it on.

use super::{Arrival, Lab};
use crate::{
    api::JobView,
    model::{Accounts, Gpu, Gpus, Inventory, JobId, Request, limits, units},
    options::parse_gpus,
};
use std::collections::BTreeMap;

/// Tasks that ran and have ended. One that waited for another job arrives when it started, since how much of that wait
/// was the queue's doing is not known.
pub fn workload(tasks: &[JobView]) -> Vec<Arrival> {
    let mut jobs: BTreeMap<JobId, Arrival> = BTreeMap::new();
    for task in tasks
        .iter()
        .filter(|task| task.state.is_final() && task.remote.is_none())
    {
        let Some((started_at, seconds)) = task.started_at.zip(task.elapsed) else {
            continue;
        };
        let ready = if task.request.dependency.is_some() {
            started_at
        } else {
            task.queued_at.max(task.request.begin.unwrap_or_default())
        };
        let job = jobs.entry(task.label.id).or_insert_with(|| {
            let request = Request {
                dependency: None,
                hold: false,
                begin: None,
                deadline: None,
                remote: None,
                ..(*task.request).clone()
            };
            Arrival {
                at: ready,
                user: task.user.clone(),
                request,
                seconds: Vec::new(),
            }
        });
        job.at = job.at.min(ready);
        job.seconds.push(seconds.max(1));
    }
    let mut workload: Vec<Arrival> = jobs.into_values().collect();
    for job in workload
        .iter_mut()
        .filter(|job| job.request.array.is_some())
    {
        job.request.array = Some((0..job.seconds.len() as u32).collect());
    }
    workload.sort_by_key(|job| job.at);
    workload
}

impl Lab {
    fn inventory_of(&self, name: &str) -> Result<&Inventory, String> {
        let found = self.nodes.iter().find(|(known, _)| known == name);
        found
            .map(|(_, inventory)| inventory)
            .ok_or_else(|| format!("there is no node {name:?}; `labq nodes` lists them"))
    }

    pub fn remove_node(&mut self, name: &str) -> Result<(), String> {
        self.inventory_of(name)?;
        self.nodes.retain(|(known, _)| known != name);
        Ok(())
    }

    /// From words such as `like=n1,gpus=a100:8`. A node that is like another joins its partitions.
    pub fn add_node(&mut self, description: &str) -> Result<(), String> {
        let name = format!("added{}", self.nodes.len());
        let mut inventory = Inventory {
            accounts: Accounts::All,
            ..Inventory::default()
        };
        let mut words: Vec<(&str, &str)> = description
            .split(',')
            .map(|word| word.trim().split_once('=').unwrap_or((word, "")))
            .collect();
        words.sort_by_key(|(key, _)| (*key != "like", *key == "gpu_mem"));
        for (key, value) in words {
            match key {
                "like" => {
                    inventory = self.inventory_of(value)?.clone();
                    let lists = self
                        .settings
                        .partitions
                        .iter_mut()
                        .filter_map(|partition| partition.nodes.as_mut());
                    for nodes in lists.filter(|nodes| nodes.iter().any(|node| node == value)) {
                        nodes.push(name.clone());
                    }
                }
                "cpus" => {
                    inventory.cpus = value
                        .parse()
                        .map_err(|_| format!("cpus: {value:?} is not a number"))?
                }
                "mem" => inventory.memory_mib = units::parse_size(value)?,
                "gpus" => {
                    inventory.gpus =
                        parse_gpus(value)?.map_or(Ok(Vec::new()), |gpus| self.cards(gpus))?
                }
                "gpu_mem" => {
                    let mib = units::parse_size(value)?;
                    for gpu in inventory.gpus.iter_mut() {
                        gpu.memory_mib = Some(mib);
                    }
                }
                _ => {
                    return Err(format!(
                        "{key:?} is none of like=, cpus=, mem=, gpus= and gpu_mem="
                    ));
                }
            }
        }
        if inventory.cpus == 0 || inventory.memory_mib == 0 {
            return Err("a node needs like=NODE, or both cpus= and mem=".to_string());
        }
        self.nodes.push((name, inventory));
        Ok(())
    }

    /// They are as large as the lab's cards of that type, if it has any.
    fn cards(&self, Gpus { count, kind }: Gpus) -> Result<Vec<Gpu>, String> {
        let kind = kind.unwrap_or("gpu".to_string());
        let memory_mib = self
            .nodes
            .iter()
            .flat_map(|(_, all)| &all.gpus)
            .find(|gpu| gpu.kind == kind)
            .and_then(|gpu| gpu.memory_mib);
        let cards = (0..count).map(|index| Gpu {
            index,
            kind: kind.clone(),
            memory_mib,
            ..Gpu::default()
        });
        limits::check_node_gpus(count).map(|()| cards.collect())
    }
}
