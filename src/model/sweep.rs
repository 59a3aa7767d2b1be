//! Sweeps: arrays whose tasks have named parameters.
//!
//! A sweep is the product of its axes, and the last axis varies fastest. Its values are stored apart from the request,
//! which everyone can see and which is written again whenever a task starts or ends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A job finds the parameter `lr` in the variable with this prefix and then `lr`.
pub const PARAMETER_PREFIX: &str = "LABQ_PARAM_";

/// One task's names and values.
pub type Parameters = Vec<(String, String)>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    pub axes: Vec<Axis>,
}

/// One `--grid`, which has one name, or the table of `--each`. Each row has a value for each name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    pub names: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A sweep without its values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SweepShape {
    pub axes: Vec<AxisShape>,
    /// The output paths that the parameters make different for every task.
    pub distinct_paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AxisShape {
    pub names: Vec<String>,
    pub rows: usize,
}

impl Sweep {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.axes.iter().flat_map(|axis| &axis.names);
        names.map(String::as_str)
    }

    pub fn tasks(&self) -> u64 {
        let lengths = self.axes.iter().map(|axis| axis.rows.len() as u64);
        lengths.fold(1, u64::saturating_mul)
    }

    pub fn parameters(&self, index: u32) -> Parameters {
        let rows = rows_of(index, self.axes.iter().map(|axis| axis.rows.len()));
        let mut parameters = Parameters::new();
        for (axis, row) in self.axes.iter().zip(rows) {
            let values = axis.rows.get(row).into_iter().flatten().cloned();
            parameters.extend(axis.names.iter().cloned().zip(values));
        }
        parameters
    }

    pub fn shape(&self) -> SweepShape {
        let shape = |axis: &Axis| AxisShape {
            names: axis.names.clone(),
            rows: axis.rows.len(),
        };
        SweepShape {
            axes: self.axes.iter().map(shape).collect(),
            distinct_paths: Vec::new(),
        }
    }
}

impl SweepShape {
    /// Which row of each axis the task with this index takes.
    pub fn rows_of(&self, index: u32) -> Vec<usize> {
        rows_of(index, self.axes.iter().map(|axis| axis.rows))
    }
}

fn rows_of(index: u32, lengths: impl DoubleEndedIterator<Item = usize>) -> Vec<usize> {
    let mut rest = index as usize;
    let mut rows = Vec::new();
    for length in lengths.rev() {
        rows.push(rest % length.max(1));
        rest /= length.max(1);
    }
    rows.reverse();
    rows
}
