//! GPUs: what each is, its faults, and the processes on it.

use super::{AttemptId, is_default};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A declared card has only its index and type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gpu {
    /// As in `nvidia-smi`, except that a card keeps its number while another is missing.
    pub index: u32,
    #[serde(rename = "type")]
    pub kind: String,
    pub model: Option<String>,
    pub uuid: Option<String>,
    /// The N of `/dev/nvidiaN`.
    pub minor: Option<u32>,
    pub pci_address: Option<String>,
    pub memory_mib: Option<u64>,
    /// Why it is not handed out.
    pub fault: Option<GpuFault>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GpuFault {
    pub kind: FaultKind,
    /// Follows "GPU 2", as in "has fallen off the bus".
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// It is in MIG mode, and does not count as one of the node's cards.
    Unsupported,
    /// The driver cannot be asked about it. What runs on it goes on.
    Unreachable,
    /// The driver no longer has it.
    Missing,
    /// The driver reported a fatal error.
    Sick,
}

/// What a card is doing just now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuReading {
    pub index: u32,
    pub utilization: Option<u32>,
    pub used_memory_mib: Option<u64>,
    /// What each attempt that was given the card has on it.
    pub jobs: Vec<(AttemptId, Option<u64>)>,
    pub outsiders: Vec<OutsideProcess>,
}

/// A process on a card that no job was given the card for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Outsider)]
pub struct OutsideProcess {
    /// Null for memory that is in use although the driver names no process.
    pub pid: Option<u32>,
    pub user: Option<String>,
    /// The program's name, without its arguments.
    pub command: Option<String>,
    pub memory_mib: Option<u64>,
    /// A desktop or a daemon: it takes its memory, and does not block the card.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harmless: bool,
}

impl Gpu {
    /// The size that it is sold as: a "24 GB" card reports a little less.
    pub fn nominal_memory_mib(&self) -> Option<u64> {
        self.memory_mib.map(|mib| mib.next_multiple_of(1024))
    }

    pub fn is_supported(&self) -> bool {
        self.fault
            .as_ref()
            .is_none_or(|fault| fault.kind != FaultKind::Unsupported)
    }

    /// The fault, if no job on the card can have survived it.
    pub fn fatal_fault(&self) -> Option<&GpuFault> {
        self.fault
            .as_ref()
            .filter(|fault| matches!(fault.kind, FaultKind::Missing | FaultKind::Sick))
    }
}

impl GpuReading {
    /// Those that keep the card from being handed out whole.
    pub fn blocking_processes(&self) -> impl Iterator<Item = &OutsideProcess> {
        self.outsiders.iter().filter(|outsider| !outsider.harmless)
    }

    /// A blocking process whose memory is unknown may have all of it.
    pub fn outside_memory_mib(&self) -> u64 {
        let amount = |outsider: &OutsideProcess| {
            outsider
                .memory_mib
                .unwrap_or(if outsider.harmless { 0 } else { u64::MAX })
        };
        self.outsiders
            .iter()
            .map(amount)
            .fold(0, u64::saturating_add)
    }

    pub fn memory_of(&self, attempt: AttemptId) -> Option<u64> {
        self.jobs.iter().find(|(id, _)| *id == attempt)?.1
    }
}

/// A job has more of a shared GPU's memory than it declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuOveruse {
    pub declared_mib: u64,
    pub used_mib: u64,
}

/// The type by which jobs ask for a model: `a100` for "NVIDIA A100-SXM4-80GB".
pub fn short_gpu_name(model: &str) -> String {
    const BRANDS: [&str; 4] = ["nvidia", "geforce", "tesla", "quadro"];
    const VARIANTS: [&str; 6] = ["ti", "super", "ada", "laptop", "d", "xt"];
    let lower = model.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words
        .filter(|word| !word.is_empty() && !BRANDS.contains(word))
        .collect();
    let name: String = match words
        .iter()
        .position(|word| word.contains(|c: char| c.is_ascii_digit()))
    {
        Some(number) => {
            // "A6000" names a card by itself, and "4090" needs its "RTX".
            let first = if words[number].starts_with(|c: char| c.is_ascii_digit()) {
                0
            } else {
                number
            };
            let variants = words[number + 1..]
                .iter()
                .filter(|word| VARIANTS.contains(word));
            words[first..=number]
                .iter()
                .chain(variants)
                .copied()
                .collect()
        }
        None => words.iter().take(2).copied().collect(),
    };
    if name.is_empty() {
        "gpu".to_string()
    } else {
        format!("{name:.64}")
    }
}
