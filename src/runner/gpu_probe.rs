//! Asking NVML about the cards. It is a process of its own, because a sick card can hang or crash whoever asks, and
//! because only a fresh process finds out what a job would get from the driver.
//!
//! Its first line says whether the driver works. After that it answers each line of input with all its [`Sighting`]s.

use super::processes::{self, Owners};
use crate::model::{FaultKind, Gpu, GpuFault, short_gpu_name};
use nix::sched::CpuSet;
use nvml_wrapper::{
    Device, EventSet, Nvml,
    bitmasks::event::EventTypes,
    enums::{device::UsedGpuMemory, event::XidError},
    error::NvmlError,
    struct_wrappers::device::ProcessInfo,
};
use serde::{Deserialize, Serialize};
use std::{
    io::{self, Write},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    thread,
    time::{Duration, Instant},
};

/// The driver takes seconds to wake each card that nobody has open.
pub const PATIENCE_AT_FIRST: Duration = Duration::from_secs(40);
pub const PATIENCE: Duration = Duration::from_secs(5);
/// A card that floods the log is not listened to for ever.
/// The driver samples each process about once a second, and leaves out those that did nothing.
const SAMPLES_OF: Duration = Duration::from_secs(2);
const XIDS_PER_LOOK: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DriverTrouble {
    NoLibrary,
    NotLoaded,
    Mismatch,
    Other(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sighting {
    /// With NVML's index. It has no UUID if the driver could not say which card it is.
    pub gpu: Gpu,
    pub near_cores: Vec<usize>,
    pub utilization: Option<u32>,
    pub used_memory_mib: Option<u64>,
    pub milliwatts: Option<u32>,
    pub clients: Vec<CardClient>,
    /// Those since the last sighting.
    pub xids: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CardClient {
    pub pid: u32,
    pub memory_mib: Option<u64>,
    /// Otherwise it only draws.
    pub computes: bool,
    /// In per cent of the card. It is asked for only where there are several.
    pub utilization: Option<u32>,
    pub ancestors: Vec<u32>,
    pub user: Option<String>,
    pub program: Option<String>,
}

fn say(message: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(message)?)
}

pub fn run() -> io::Result<()> {
    let (nvml, count) = match Nvml::init().and_then(|nvml| Ok((nvml.device_count()?, nvml))) {
        // Threads that hang in the driver keep it until the process ends.
        Ok((count, nvml)) => (&*Box::leak(Box::new(nvml)), count),
        Err(error) => {
            return say(&Some(match error {
                NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => {
                    DriverTrouble::NoLibrary
                }
                NvmlError::DriverNotLoaded => DriverTrouble::NotLoaded,
                NvmlError::LibRmVersionMismatch => DriverTrouble::Mismatch,
                other => DriverTrouble::Other(other.to_string()),
            }));
        }
    };
    let mut watchers: Vec<Watcher> = (0..count)
        .map(|index| Watcher::start(nvml, index))
        .collect();
    look_at_all(&mut watchers, PATIENCE_AT_FIRST);
    say(&None::<DriverTrouble>)?;
    io::stdin()
        .lines()
        .try_for_each(|request| request.and_then(|_| say(&look_at_all(&mut watchers, PATIENCE))))
}

fn look_at_all(watchers: &mut [Watcher], patience: Duration) -> Vec<Sighting> {
    let deadline = Instant::now() + patience;
    let asked: Vec<bool> = watchers.iter_mut().map(Watcher::ask).collect();
    let answer = |(watcher, asked): (&mut Watcher, bool)| {
        watcher.answer(if asked { deadline } else { Instant::now() })
    };
    watchers.iter_mut().zip(asked).map(answer).collect()
}

/// A thread for one card, so that one which hangs leaves the others in service.
struct Watcher {
    questions: Sender<()>,
    answers: Receiver<Sighting>,
    owes_an_answer: bool,
    last_seen: Gpu,
}

impl Watcher {
    fn start(nvml: &'static Nvml, index: u32) -> Watcher {
        let (questions, asked) = channel();
        let (answer, answers) = channel();
        thread::spawn(move || {
            let mut card = None;
            let mut owners = Owners::default();
            for () in asked {
                let mut sighting = Sighting {
                    gpu: Gpu {
                        index,
                        ..Gpu::default()
                    },
                    ..Sighting::default()
                };
                let opened = card.take().map_or_else(|| Card::open(nvml, index), Ok);
                if let Err(error) =
                    opened.and_then(|opened| card.insert(opened).look(&mut sighting, &mut owners))
                {
                    sighting.gpu.fault = Some(fault_from(&error));
                }
                _ = answer.send(sighting);
            }
        });
        Watcher {
            questions,
            answers,
            owes_an_answer: false,
            last_seen: Gpu {
                index,
                ..Gpu::default()
            },
        }
    }

    /// False if the last question is still open.
    fn ask(&mut self) -> bool {
        !std::mem::replace(&mut self.owes_an_answer, true) && self.questions.send(()).is_ok()
    }

    fn answer(&mut self, deadline: Instant) -> Sighting {
        match self
            .answers
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok(sighting) => {
                self.owes_an_answer = false;
                self.last_seen = sighting.gpu.clone();
                sighting
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                let fault = Some(GpuFault {
                    kind: FaultKind::Unreachable,
                    text: "does not answer".into(),
                });
                Sighting {
                    gpu: Gpu {
                        fault,
                        ..self.last_seen.clone()
                    },
                    ..Sighting::default()
                }
            }
        }
    }
}

fn fault_from(error: &NvmlError) -> GpuFault {
    let (kind, text) = match error {
        NvmlError::GpuLost => (FaultKind::Missing, "has fallen off the bus".to_string()),
        NvmlError::ResetRequired => (FaultKind::Missing, "needs a reset".to_string()),
        other => (FaultKind::Unreachable, format!("cannot be read ({other})")),
    };
    GpuFault { kind, text }
}

/// What an old driver or a modest card cannot tell is unknown, and no fault.
fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match answer {
        Err(NotSupported | FailedToLoadSymbol(_) | FunctionNotFound | NoPermission) => Ok(None),
        answer => answer.map(Some),
    }
}

struct Card {
    device: Device<'static>,
    gpu: Gpu,
    near_cores: Vec<usize>,
    events: Option<EventSet<'static>>,
}

impl Card {
    fn open(nvml: &'static Nvml, index: u32) -> Result<Card, NvmlError> {
        let device = nvml.device_by_index(index)?;
        let model = device.name()?;
        let bits = libc::c_ulong::BITS as usize;
        let address = optional(device.pci_info())?
            .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
        let gpu = Gpu {
            index,
            kind: short_gpu_name(&model),
            model: Some(model),
            uuid: Some(device.uuid()?),
            minor: optional(device.minor_number())?,
            pci_address: address,
            ..Gpu::default()
        };
        let mask = device
            .cpu_affinity(CpuSet::count() / bits)
            .unwrap_or_default();
        let near_cores = (0..mask.len() * bits)
            .filter(|core| mask[core / bits] >> (core % bits) & 1 == 1)
            .collect();
        let listen = |set| {
            device
                .register_events(EventTypes::CRITICAL_XID_ERROR, set)
                .ok()
        };
        let events = nvml.create_event_set().ok().and_then(listen);
        Ok(Card {
            device,
            gpu,
            near_cores,
            events,
        })
    }

    fn look(&self, sighting: &mut Sighting, owners: &mut Owners) -> Result<(), NvmlError> {
        let device = &self.device;
        sighting.gpu = self.gpu.clone();
        sighting.near_cores = self.near_cores.clone();
        let events = std::iter::from_fn(|| self.events.as_ref()?.wait(0).ok()).take(XIDS_PER_LOOK);
        sighting
            .xids
            .extend(events.filter_map(|event| match event.event_data? {
                XidError::Value(xid) => Some(xid),
                XidError::Unknown => None,
            }));
        if optional(device.mig_mode())?.is_some_and(|mode| mode.current != 0) {
            let text = "is in MIG mode, which is not supported".to_string();
            sighting.gpu.fault = Some(GpuFault {
                kind: FaultKind::Unsupported,
                text,
            });
            return Ok(());
        }
        // Memory comes before the processes, so that one which has just begun is not taken for an unseen one.
        let memory =
            optional(device.memory_info())?.map(|memory| (memory.total >> 20, memory.used >> 20));
        (sighting.gpu.memory_mib, sighting.used_memory_mib) = memory.unzip();
        sighting.utilization = optional(device.utilization_rates())?.map(|rates| rates.gpu);
        let either = |newer, older: &dyn Fn() -> _| {
            optional(newer)?.map_or_else(|| optional(older()), |list| Ok(Some(list)))
        };
        let lists: [(bool, Option<Vec<ProcessInfo>>); 3] = [
            (
                true,
                either(device.running_compute_processes(), &|| {
                    device.running_compute_processes_v2()
                })?,
            ),
            (true, device.mps_running_compute_processes().ok()),
            (
                false,
                either(device.running_graphics_processes(), &|| {
                    device.running_graphics_processes_v2()
                })?,
            ),
        ];
        for (computes, list) in lists {
            for ProcessInfo {
                pid,
                used_gpu_memory,
                ..
            } in list.into_iter().flatten()
            {
                if sighting.clients.iter().all(|client| client.pid != pid) {
                    let memory_mib = match used_gpu_memory {
                        UsedGpuMemory::Used(bytes) => Some(bytes >> 20),
                        UsedGpuMemory::Unavailable => None,
                    };
                    let ancestors = processes::ancestors(pid);
                    let user = owners.of(pid);
                    let program = processes::program(pid);
                    sighting.clients.push(CardClient {
                        pid,
                        memory_mib,
                        computes,
                        utilization: None,
                        ancestors,
                        user,
                        program,
                    });
                }
            }
        }
        // These are for the accounts alone, so a card that refuses them is not sick.
        sighting.milliwatts = device.power_usage().ok();
        if sighting.clients.len() > 1 {
            let recently = (jiff::Timestamp::now() - SAMPLES_OF)
                .as_microsecond()
                .unsigned_abs();
            let samples = match device.process_utilization_stats(recently) {
                Err(NvmlError::NotFound) => Some(Vec::new()),
                answer => answer.ok(),
            };
            for client in &mut sighting.clients {
                let own = samples
                    .as_ref()
                    .map(|samples| samples.iter().filter(|sample| sample.pid == client.pid));
                client.utilization = own.map(|own| {
                    own.max_by_key(|sample| sample.timestamp)
                        .map_or(0, |sample| sample.sm_util)
                });
            }
        }
        Ok(())
    }
}
