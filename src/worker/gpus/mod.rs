//! This box's cards as they are just now.

mod clients;
mod load;
mod probes;
mod problems;
mod roster;

pub use load::Load;

use crate::{
    model::{AttemptId, Gpu, GpuReading, Gpus},
    runner::gpu_probe::Sighting,
    sys::state_dir,
};
use probes::Survey;
use problems::Bus;
use roster::Roster;
use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

pub struct Cards {
    /// Absent if the cards were declared, and nobody looks at them.
    surveys: Option<mpsc::Receiver<Survey>>,
    hurry: Arc<Notify>,
    ticks: tokio::time::Interval,
    latest: Survey,
    roster: Roster,
    roster_file: Option<PathBuf>,
    boot_id: String,
    bus: Bus,
}

/// How a job finds its cards, and is kept from the rest.
#[derive(Default)]
pub struct Access<'a> {
    pub variables: BTreeMap<String, String>,
    /// Absent without a filter.
    pub minors: Option<Vec<u32>>,
    pub near_cores: Vec<&'a [usize]>,
}

/// How often the box is looked at.
pub fn interval() -> Duration {
    let set = std::env::var("LABQ_PROBE_INTERVAL_MS")
        .ok()
        .and_then(|text| text.parse().ok());
    Duration::from_millis(set.unwrap_or(1000).clamp(10, 60_000))
}

impl Cards {
    pub async fn find(
        declared: Option<&Gpus>,
        roster_file: Option<PathBuf>,
        boot_id: &str,
    ) -> Cards {
        let mut cards = Cards {
            surveys: None,
            hurry: Arc::default(),
            ticks: tokio::time::interval(interval()),
            latest: Survey {
                began: Instant::now(),
                trouble: None,
                sightings: None,
            },
            roster: Roster::default(),
            roster_file,
            boot_id: boot_id.to_string(),
            bus: Bus::default(),
        };
        cards
            .ticks
            .set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        if let Some(Gpus { count, kind }) = declared {
            let kind = kind.as_deref().unwrap_or("gpu");
            cards.roster.gpus.extend((0..*count).map(|index| Gpu {
                index,
                kind: kind.to_string(),
                ..Gpu::default()
            }));
            return cards;
        }
        let stored = cards
            .roster_file
            .as_ref()
            .and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        let (sender, surveys) = mpsc::channel(1);
        cards.roster = stored.unwrap_or_default();
        cards.bus = Bus::scan();
        cards.surveys = Some(surveys);
        tokio::spawn(probes::run(interval(), cards.hurry.clone(), sender));
        cards.look().await;
        cards
    }

    /// Returns after the next look at the cards, with the time that it began. It may be cancelled.
    pub async fn look(&mut self) -> Instant {
        let Some(surveys) = &mut self.surveys else {
            return self.ticks.tick().await;
        };
        let Some(survey) = surveys.recv().await else {
            return self.ticks.tick().await;
        };
        let boot_id = self.boot_id.clone();
        self.edit_roster(|roster| roster.update(&survey, &boot_id));
        self.latest = survey;
        self.latest.began
    }

    pub fn are_watched(&self) -> bool {
        self.surveys.is_some()
    }

    pub fn look_soon(&self) {
        self.hurry.notify_one();
    }

    pub fn clear(&mut self, index: u32) {
        self.edit_roster(|roster| roster.clear(index));
        self.look_soon();
    }

    fn edit_roster(&mut self, edit: impl FnOnce(&mut Roster)) {
        let before = self.roster.clone();
        edit(&mut self.roster);
        for gpu in self
            .roster
            .gpus
            .iter()
            .filter(|gpu| !before.gpus.contains(gpu))
        {
            for fault in gpu.fault.iter() {
                tracing::warn!("GPU {} {}", gpu.index, fault.text);
            }
        }
        if let Some(file) = self.roster_file.as_ref().filter(|_| {
            self.roster != before && !(self.roster.gpus.is_empty() && before.gpus.is_empty())
        }) {
            let saved = serde_json::to_vec(&self.roster)
                .map_err(Into::into)
                .and_then(|json| state_dir::replace_durably(file, &json));
            saved
                .unwrap_or_else(|error| tracing::warn!("cannot write {}: {error}", file.display()));
        }
    }

    pub fn all(&self) -> &[Gpu] {
        &self.roster.gpus
    }

    pub fn get(&self, index: u32) -> Option<&Gpu> {
        self.all().iter().find(|gpu| gpu.index == index)
    }

    pub fn problems(&self) -> Vec<String> {
        problems::list(&self.latest, self.all(), &self.bus)
    }

    fn sighting(&self, gpu: &Gpu) -> Option<&Sighting> {
        self.latest
            .sightings
            .as_ref()?
            .iter()
            .find(|sighting| sighting.gpu.uuid == gpu.uuid)
    }

    /// `holders` gives a card's attempts, each with its supervisor's pid.
    pub fn readings(
        &self,
        holders: impl Fn(u32) -> Vec<(AttemptId, Option<u32>)>,
    ) -> Vec<GpuReading> {
        let read = |gpu: &Gpu| {
            let sighting = self
                .sighting(gpu)
                .filter(|sighting| sighting.gpu.fault.is_none())?;
            Some(clients::reading(gpu.index, sighting, &holders(gpu.index)))
        };
        self.all().iter().filter_map(read).collect()
    }

    /// Of the processes under `root`, or without one of the whole card.
    pub fn load(&self, index: u32, root: Option<u32>) -> Load {
        match (
            self.get(index)
                .and_then(|gpu| self.sighting(gpu))
                .filter(|sighting| sighting.gpu.fault.is_none()),
            root,
        ) {
            (None, _) => Load::default(),
            (Some(sighting), None) => load::of_whole_card(sighting),
            (Some(sighting), Some(root)) => load::of_processes_under(sighting, root),
        }
    }

    pub fn access(&self, indices: &[u32], can_filter: bool) -> Access<'_> {
        let join = |numbers: &mut dyn Iterator<Item = u32>| {
            numbers
                .map(|number| number.to_string())
                .collect::<Vec<_>>()
                .join(",")
        };
        if !self.are_watched() || (self.all().is_empty() && self.bus.nvidia.is_empty()) {
            let variables = [(
                "CUDA_VISIBLE_DEVICES".to_string(),
                join(&mut indices.iter().copied()),
            )]
            .into();
            return Access {
                variables,
                ..Access::default()
            };
        }
        let mut given: Vec<&Sighting> = indices
            .iter()
            .filter_map(|&index| self.sighting(self.get(index)?))
            .collect();
        given.sort_by_key(|sighting| sighting.gpu.index);
        let minors = given
            .iter()
            .map(|sighting| sighting.gpu.minor)
            .collect::<Option<Vec<u32>>>()
            .filter(|_| can_filter);
        // CUDA numbers the cards that it can open, in the order of the bus if it is told to.
        let visible = match minors {
            Some(_) => join(&mut (0..).take(given.len())),
            None => join(&mut given.iter().map(|sighting| sighting.gpu.index)),
        };
        let uuids: Vec<&str> = given
            .iter()
            .filter_map(|sighting| sighting.gpu.uuid.as_deref())
            .collect();
        let variables = [
            ("CUDA_VISIBLE_DEVICES", visible),
            ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()),
            ("LABQ_GPU_UUIDS", uuids.join(",")),
        ];
        Access {
            variables: variables
                .map(|(name, value)| (name.to_string(), value))
                .into(),
            minors,
            near_cores: given
                .iter()
                .map(|sighting| &sighting.near_cores[..])
                .collect(),
        }
    }
}
