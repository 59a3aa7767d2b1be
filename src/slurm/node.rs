//! A node in Slurm's terms, for sinfo and scontrol: its state and flags, its features, and its GPUs as generic
//! resources (GRES).

use super::{format, tres::Tres};
use crate::{
    api::{NodeView, WithdrawalView},
    model::Gpu,
};

/// In the order in which Slurm numbers them, which sinfo sorts by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Down,
    Idle,
    Allocated,
    Mixed,
}

/// Slurm keeps draining and silence as flags beside the state.
#[derive(Clone, Copy)]
pub struct Status {
    pub base: Base,
    pub drain: bool,
    pub silent: bool,
}

impl Status {
    pub fn of(node: &NodeView) -> Status {
        let base = match node.booked_cpus {
            _ if node
                .withdrawal
                .as_ref()
                .is_some_and(|withdrawal| withdrawal.down) =>
            {
                Base::Down
            }
            0 => Base::Idle,
            booked if booked < node.inventory.cpus => Base::Mixed,
            _ => Base::Allocated,
        };
        Status {
            base,
            drain: node.withdrawal.is_some() && base != Base::Down,
            silent: node.silent_since.is_some(),
        }
    }

    pub fn is_busy(self) -> bool {
        matches!(self.base, Base::Allocated | Base::Mixed)
    }

    pub fn is_withdrawn(self) -> bool {
        self.drain || self.base == Base::Down
    }

    pub fn rank(self) -> i64 {
        self.base as i64 + 4 * i64::from(self.drain) + 8 * i64::from(self.silent)
    }

    fn names(self) -> (&'static str, &'static str) {
        match self.base {
            Base::Down => ("down", "down"),
            Base::Idle if self.drain => ("drain", "drained"),
            _ if self.drain => ("drng", "draining"),
            Base::Idle => ("idle", "idle"),
            Base::Allocated => ("alloc", "allocated"),
            Base::Mixed => ("mix", "mixed"),
        }
    }

    fn with_silence_mark(self, name: &str) -> String {
        format!("{name}{}", if self.silent { "*" } else { "" })
    }

    pub fn short(self) -> String {
        self.with_silence_mark(self.names().0)
    }

    pub fn long(self) -> String {
        self.with_silence_mark(self.names().1)
    }

    /// `idle+drain`.
    pub fn complete(self) -> String {
        let without_drain = Status {
            drain: false,
            ..self
        };
        let mut text = without_drain.names().1.to_string();
        if self.drain {
            text += "+drain";
        }
        if self.silent {
            text += "+not_responding";
        }
        text
    }
}

/// Why it takes no work, as a withdrawal even if it is only silent.
pub fn unavailability(node: &NodeView) -> Option<WithdrawalView> {
    let silence = |at| WithdrawalView {
        down: false,
        reason: "Not responding".to_string(),
        by: None,
        at,
    };
    node.withdrawal.clone().or(node.silent_since.map(silence))
}

pub fn features(node: &NodeView) -> String {
    format::or_null(Some(node.inventory.features.join(",")))
}

fn gpus(node: &NodeView) -> impl Iterator<Item = &Gpu> {
    node.inventory.supported_gpus()
}

/// The indices of its GPUs of each type.
fn gpus_by_type(node: &NodeView) -> Vec<(&str, Vec<u32>)> {
    let mut types: Vec<(&str, Vec<u32>)> = Vec::new();
    for gpu in gpus(node) {
        match types.iter_mut().find(|(kind, _)| *kind == gpu.kind) {
            Some((_, indices)) => indices.push(gpu.index),
            None => types.push((&gpu.kind, vec![gpu.index])),
        }
    }
    types
}

/// `gpu:a100:4`.
pub fn gres(node: &NodeView) -> String {
    let each = gpus_by_type(node)
        .into_iter()
        .map(|(kind, indices)| format!("gpu:{kind}:{}", indices.len()));
    format::or_null(Some(each.collect::<Vec<_>>().join(",")))
}

/// `gpu:a100:2(IDX:0-1)`.
pub fn gres_in_use(kind: &str, indices: &[u32]) -> String {
    let ranges = indices
        .iter()
        .copied()
        .collect::<crate::model::IndexSet>()
        .without_strides();
    format!(
        "gpu:{kind}:{}(IDX:{})",
        indices.len(),
        if indices.is_empty() { "N/A" } else { &ranges }
    )
}

pub fn gres_used(node: &NodeView) -> String {
    let used = |(kind, mut indices): (&str, Vec<u32>)| {
        indices.retain(|index| node.booked_gpus.contains(index));
        gres_in_use(kind, &indices)
    };
    gpus_by_type(node)
        .into_iter()
        .map(used)
        .reduce(|a, b| format!("{a},{b}"))
        .unwrap_or_else(|| "gpu:0".to_string())
}

pub fn capacity<'a>(nodes: impl Iterator<Item = &'a NodeView> + Clone) -> Tres {
    Tres {
        cpus: nodes.clone().map(|node| node.inventory.cpus).sum(),
        memory_mib: nodes.clone().map(|node| node.inventory.memory_mib).sum(),
        gpus: nodes.clone().flat_map(gpus).count() as u32,
        nodes: nodes.count() as u32,
    }
}
