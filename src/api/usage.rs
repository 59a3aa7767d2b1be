//! What the API says of use: a job's, and the lab's over a period.

use crate::model::{
    Efficiency, Grouping, IndexSet, Measure, Selector, Series, Spread, State, Sums, Time,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageView {
    /// Of the latest attempt; for several tasks, the most that any needed. Null before the first start.
    pub efficiency: Option<Efficiency>,
    pub advice: Vec<String>,
    /// By node, for a single task.
    pub series: BTreeMap<String, Series>,
    pub spread: Option<TaskSpread>,
    /// The commonest first.
    pub failures: Vec<FailureGroup>,
}

/// Over the tasks that have run and ended, or a sample of them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskSpread {
    pub tasks: usize,
    pub seconds: Option<Spread>,
    pub cpu: Option<Spread>,
    pub peak_memory_mib: Option<Spread>,
    pub gpu: Option<Spread>,
}

/// Tasks that failed in the same way. The cause and the output are those of `example`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureGroup {
    pub state: State,
    pub tasks: u64,
    pub indices: Option<IndexSet>,
    pub example: Selector,
    pub cause: String,
    /// For the owner and admins, if the output is that attempt's own and can be had.
    pub last_lines: Vec<String>,
    pub diagnosis: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    pub by: Option<Grouping>,
    /// In RFC 3339. By default, 30 days before `until`.
    pub since: Option<String>,
    /// In the place of `since`: so many days before `until`.
    pub days: Option<u16>,
    /// By default, now.
    pub until: Option<String>,
    /// Only this user's.
    pub user: Option<String>,
    /// The hours on this other cluster, in place of the lab's.
    pub cluster: Option<String>,
    /// `json` or `csv`.
    pub format: Option<String>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DaysQuery {
    /// 30 by default, at most 366.
    pub days: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub by: Grouping,
    pub since: Time,
    pub until: Time,
    pub rows: Vec<ReportRow>,
    pub total: ReportRow,
    /// Null if it is unknown for all of the period, or no card was in service.
    #[serde(default)]
    pub capacity: Option<Capacity>,
    /// The total of each cluster that jobs were forwarded to. None of that is in `rows` or `total`.
    #[serde(default)]
    pub other_clusters: Vec<ReportRow>,
}

/// The cards that were in service, and what became of their hours.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Capacity {
    /// Later than the report's if the record begins only then. All figures here are from this time on.
    pub since: Time,
    pub gpu_hours: f64,
    /// These three are parts of `gpu_hours`, from 0 to 1.
    pub held: f64,
    pub used: Option<f64>,
    pub outside: f64,
    /// Each waiting job's cards, for as long as it waited.
    pub waited_for_gpu_hours: f64,
    /// Hours in which a job waited while every card that fits it was taken.
    pub hours_all_taken: f64,
}

/// Use is null where nothing of what was held was measured, and else covers the part that was.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportRow {
    /// Empty for none, as for jobs without an account.
    pub key: String,
    /// By job, its name and its owner.
    pub name: Option<String>,
    pub user: Option<String>,
    pub started: i64,
    pub ended: i64,
    pub failed: i64,
    pub mean_wait_minutes: Option<f64>,
    pub gpu_hours: f64,
    pub gpu_hours_measured: f64,
    pub gpu_hours_used: Option<f64>,
    pub cpu_hours: f64,
    pub cpu_hours_measured: f64,
    pub cpu_hours_used: Option<f64>,
    pub gpu_kwh: Option<f64>,
    pub outside_gpu_hours: f64,
    #[serde(default)]
    pub median_wait_minutes: Option<f64>,
    #[serde(default)]
    pub p95_wait_minutes: Option<f64>,
    /// For a month and for the total, if it is known from their start.
    #[serde(default)]
    pub capacity_gpu_hours: Option<f64>,
}

impl ReportRow {
    pub fn of(key: String, sums: &Sums) -> ReportRow {
        use Measure::*;
        let cpu_hours = |measure| sums[measure] as f64 / 3.6e6;
        let gpu_hours = |measure| sums[measure] as f64 / 3.6e9;
        let is_known = |held, measured| sums[held] == 0 || sums[measured] > 0;
        ReportRow {
            key,
            name: None,
            user: None,
            started: sums[Started],
            ended: sums[Ended],
            failed: sums[Failed],
            mean_wait_minutes: (sums[Started] > 0)
                .then(|| sums[WaitedMs] as f64 / 60_000.0 / sums[Started] as f64),
            gpu_hours: gpu_hours(GpuHeld),
            gpu_hours_measured: gpu_hours(GpuMeasured),
            gpu_hours_used: is_known(GpuHeld, GpuMeasured)
                .then(|| gpu_hours(GpuUsed).min(gpu_hours(GpuMeasured))),
            cpu_hours: cpu_hours(CpuHeld),
            cpu_hours_measured: cpu_hours(CpuMeasured),
            cpu_hours_used: is_known(CpuHeld, CpuMeasured).then(|| cpu_hours(CpuUsed)),
            gpu_kwh: is_known(GpuHeld, EnergyMeasured).then(|| sums[Millijoules] as f64 / 3.6e9),
            outside_gpu_hours: gpu_hours(GpuOutside),
            median_wait_minutes: None,
            p95_wait_minutes: None,
            capacity_gpu_hours: None,
        }
    }
}

/// Keeps a spreadsheet from taking the cell for a formula. A number stays as it is.
pub fn spreadsheet_text(cell: &str) -> String {
    let is_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']);
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    format!("{}{cell}", if is_formula && !is_number { "'" } else { "" })
}

impl Report {
    /// Without the total, which a spreadsheet would count twice.
    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in &self.rows {
            let [name, user] =
                [&row.name, &row.user].map(|cell| cell.as_deref().map(spreadsheet_text));
            writer.serialize(ReportRow {
                key: spreadsheet_text(&row.key),
                name,
                user,
                ..row.clone()
            })?;
        }
        writer
            .into_inner()
            .map_err(|error| error.into_error().into())
    }
}
