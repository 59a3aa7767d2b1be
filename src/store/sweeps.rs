//! The values of sweeps, one row of an axis at a time, so that a task's can be read without the rest.

use super::{
    Result, Store,
    rows::{Columns, Json},
};
use crate::model::{Axis, Job, JobId, Parameters, Sweep};
use rusqlite::params;

impl Store {
    pub(super) fn write_sweep(&self, job: JobId, sweep: &Sweep) -> Result<usize> {
        let mut written = 0;
        for (number, axis) in sweep.axes.iter().enumerate() {
            for (position, cells) in axis.rows.iter().enumerate() {
                let row = params![job, number, position, Json(cells)];
                written += self.execute("INSERT INTO sweep_rows VALUES (?, ?, ?, ?)", row)?;
            }
        }
        Ok(written)
    }

    /// It has no axes if the job is no sweep.
    pub fn sweep(&self, job: &Job) -> Result<Sweep> {
        let sql = "SELECT cells FROM sweep_rows WHERE job = ? AND axis = ? ORDER BY position";
        let mut axes = Vec::new();
        for (number, shape) in job
            .request
            .sweep
            .iter()
            .flat_map(|sweep| &sweep.axes)
            .enumerate()
        {
            axes.push(Axis {
                names: shape.names.clone(),
                rows: self.all(sql, params![job.id, number], |row| Columns::of(row).json())?,
            });
        }
        Ok(Sweep { axes })
    }

    /// Empty unless the job is a sweep, and one of its tasks is named.
    pub fn parameters(&self, job: &Job, index: Option<u32>) -> Result<Parameters> {
        let mut parameters = Parameters::new();
        let Some((sweep, index)) = job.request.sweep.as_ref().zip(index) else {
            return Ok(parameters);
        };
        let sql = "SELECT cells FROM sweep_rows WHERE job = ? AND axis = ? AND position = ?";
        for (number, (axis, position)) in sweep.axes.iter().zip(sweep.rows_of(index)).enumerate() {
            let rows: Vec<Vec<String>> =
                self.all(sql, params![job.id, number, position], |row| {
                    Columns::of(row).json()
                })?;
            parameters.extend(axis.names.iter().cloned().zip(rows.concat()));
        }
        Ok(parameters)
    }
}
