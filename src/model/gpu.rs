//! GPUs: what each is, its faults, and the processes on it.

use super::{AttemptId, is_default};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A declared card has only its index and type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gpu {
    /// As in `nvidia-smi`, except that a card keeps its number while another is missing. MIG instances take the numbers
    /// that no whole card has.
    pub index: u32,
    #[serde(rename = "type")]
    pub kind: String,
    pub model: Option<String>,
    pub uuid: Option<String>,
    /// The N of `/dev/nvidiaN`, or of `/dev/dri/renderDN`.
    pub minor: Option<u32>,
    pub pci_address: Option<String>,
    pub memory_mib: Option<u64>,
    /// The part of that memory which no job can have.
    pub reserved_memory_mib: Option<u64>,
    /// Its memory is the node's RAM.
    #[serde(default)]
    pub unified_memory: bool,
    /// For a MIG instance, the UUID of the card that it is a part of.
    pub parent_uuid: Option<String>,
    #[serde(default)]
    pub slices: SliceMode,
    /// Why it is not handed out.
    pub fault: Option<GpuFault>,
}

/// How jobs that share a card are held to their slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SliceMode {
    /// The worker ends a job that stays over its slice.
    #[default]
    Watched,
    /// The driver refuses an allocation beyond the slice.
    Limited,
    /// The card is handed out only whole.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GpuFault {
    pub kind: FaultKind,
    /// Follows "GPU 2", as in "has fallen off the bus".
    pub text: String,
    /// What an admin should do, where that is known better than from the kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mend: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// It is in MIG mode without instances, and does not count as one of the node's cards.
    Unsupported,
    /// The driver cannot be asked about it, or would not let a new program use it. What runs on it goes on.
    Unreachable,
    /// The driver no longer has it, or has given it up until it is reset.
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
    /// The name of its Docker container. `user` and `job` then say who has started that, where that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<u64>,
    pub memory_mib: Option<u64>,
    /// It takes little, as a desktop does: slices leave it its memory, and it does not block the card.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harmless: bool,
}

impl GpuFault {
    pub fn new(kind: FaultKind, text: impl Into<String>) -> GpuFault {
        GpuFault {
            kind,
            text: text.into(),
            mend: None,
        }
    }

    pub fn mended_by(self, mend: impl Into<String>) -> GpuFault {
        GpuFault {
            mend: Some(mend.into()),
            ..self
        }
    }
}

/// A card with ECC may keep a sixteenth of its memory for that, and an old driver reports up to 2% less still.
fn size_before_ecc(mib: u64) -> Option<u64> {
    const STEP_MIB: u64 = 4 << 10;
    const LARGEST_MIB: u64 = 48 << 10;
    let sold = mib.next_multiple_of(STEP_MIB);
    let with_ecc = sold / 16 * 15;
    (sold <= LARGEST_MIB && (with_ecc - with_ecc / 50..=with_ecc).contains(&mib)).then_some(sold)
}

impl Gpu {
    /// What the slices of the card can add up to.
    pub fn usable_memory_mib(&self) -> Option<u64> {
        Some(
            self.memory_mib?
                .saturating_sub(self.reserved_memory_mib.unwrap_or(0)),
        )
    }

    /// The size that it is sold as. A "24 GB" card reports a little less, and a "48 GB" one with ECC 45G.
    pub fn nominal_memory_mib(&self) -> Option<u64> {
        let mib = self.memory_mib?;
        let sold = if self.is_instance() {
            self.profile_size_mib()
        } else if self.unified_memory {
            // The firmware and the system take up to a fifth.
            let usable = self.usable_memory_mib()?;
            let sold = usable.next_power_of_two();
            Some(if usable >= sold / 5 * 4 { sold } else { usable })
        } else {
            size_before_ecc(mib)
        };
        sold.or(Some(mib.next_multiple_of(1024)))
    }

    /// 10G for the type `1g.10gb`.
    fn profile_size_mib(&self) -> Option<u64> {
        let (before, _) = self.kind.split_once("gb")?;
        let gib: u32 = before.rsplit('.').next()?.parse().ok()?;
        Some(u64::from(gib) << 10)
    }

    pub fn is_instance(&self) -> bool {
        self.parent_uuid.is_some()
    }

    /// Of the physical card.
    pub fn card_uuid(&self) -> Option<&str> {
        self.parent_uuid.as_deref().or(self.uuid.as_deref())
    }

    /// Whether a job that asks for a slice of this size gets the whole card in its place.
    pub fn is_whole_for_slice(&self, mib: u64) -> bool {
        self.slices == SliceMode::None || Some(mib) > self.usable_memory_mib()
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
