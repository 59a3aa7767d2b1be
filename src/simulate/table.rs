//! Reading a log that is a table: either one with the columns `user`, `submit_s`, `duration_s` and `gpus`, or the output of
//! `sacct -P`. Its jobs are replayed on boxes of one size.

use super::{Arrival, Log, log};
use crate::{
    model::{
        Accounts, Gpu, Gpus, Inventory, Memory, NodeCount, Request, ResourceRequest, Time, units,
    },
    options::sheet::{Row, Sheet},
};
use jiff::{civil::DateTime, tz::TimeZone};

const COLUMNS: &str = "it needs the columns user, submit_s, duration_s and gpus, or the output of \
    `sacct -aXP -S DATE -o JobID,User,JobName,Submit,Eligible,End,ElapsedRaw,Timelimit,AllocTRES`";

#[derive(Clone, Copy)]
pub struct BoxSize {
    pub gpus: u32,
    pub cpus: u32,
    pub memory_mib: u64,
}

impl BoxSize {
    pub fn inventory(self) -> Inventory {
        let card = |index| Gpu {
            index,
            kind: "gpu".to_string(),
            ..Gpu::default()
        };
        Inventory {
            cpus: self.cpus,
            memory_mib: self.memory_mib,
            gpus: (0..self.gpus).map(card).collect(),
            accounts: Accounts::All,
            ..Inventory::default()
        }
    }
}

pub fn parse(bytes: &[u8], size: BoxSize) -> Result<Log, String> {
    let sheet = Sheet::parse(bytes)?;
    let mut log = Log::default();
    for row in &sheet.rows {
        let record = Record { sheet: &sheet, row };
        // sacct lists a job's steps below it, as `12.batch`.
        if record
            .text(&["JobID", "JobIDRaw"])
            .is_some_and(|id| id.contains('.'))
        {
            continue;
        }
        match record.arrival(size)? {
            Some(job) => log.jobs.push(job),
            None => log.incomplete += 1,
        }
    }
    if log.jobs.is_empty() {
        return Err(format!("it has no job that ran and has ended; {COLUMNS}"));
    }
    log.jobs.sort_by_key(|job| job.at);
    Ok(log)
}

struct Record<'a> {
    sheet: &'a Sheet,
    row: &'a Row,
}

impl Record<'_> {
    /// The cell of the first of these columns that has a value.
    fn cell<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &str)> {
        let is_value = |text: &&String| {
            ![
                "",
                "Unknown",
                "None",
                "Partition_Limit",
                "UNLIMITED",
                "INVALID",
            ]
            .contains(&&text[..])
        };
        names.iter().find_map(|&name| {
            let text = self
                .row
                .cells
                .get(self.sheet.column(&[name])?)
                .filter(is_value)?;
            Some((name, text.as_str()))
        })
    }

    fn text(&self, names: &[&str]) -> Option<&str> {
        self.cell(names).map(|(_, text)| text)
    }

    fn value<T>(
        &self,
        names: &[&str],
        kind: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |(name, text)| {
            parse(text)
                .ok_or_else(|| format!("line {}: {name}: {text:.40?} is not {kind}", self.row.line))
        };
        self.cell(names).map(read).transpose()
    }

    fn number(&self, names: &[&str]) -> Result<Option<u64>, String> {
        let parse =
            |text: &str| Some(log::number(text).filter(|&number| number >= 0.0)?.ceil() as u64);
        self.value(names, "a number such as 12 or 1.5", parse)
    }

    fn time(&self, names: &[&str]) -> Result<Option<Time>, String> {
        let parse = |text: &str| match log::number(text) {
            Some(seconds) => (seconds >= 0.0).then(|| Time::default().plus_seconds(seconds as u64)),
            None => TimeZone::UTC
                .to_timestamp(text.parse::<DateTime>().ok()?)
                .ok()
                .map(Time::from),
        };
        self.value(
            names,
            "a time such as 2027-01-15T12:00:00, or a number of seconds",
            parse,
        )
    }

    fn duration(&self, name: &str) -> Result<Option<u64>, String> {
        let parse = |text: &str| {
            units::parse_time_limit(text)
                .ok()
                .map(Option::unwrap_or_default)
        };
        self.value(&[name], "a duration such as 1-02:30:00", parse)
    }

    fn require(&self, names: &[&str]) -> Result<(), String> {
        let missing = || format!("it has no column {}; {COLUMNS}", names[..2].join(" or "));
        self.sheet.column(names).map(drop).ok_or_else(missing)
    }

    /// From a list such as `cpu=8,gres/gpu=2,mem=64G`, or from the older `gpu:a100:2`.
    fn resource(&self, name: &str) -> Option<&str> {
        let mut items = self
            .text(&["AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES"])?
            .split(',');
        items.find_map(|item| {
            let rest = item.trim_start_matches("gres/").strip_prefix(name)?;
            rest.starts_with(['=', ':'])
                .then(|| rest.rsplit(['=', ':']).next())?
        })
    }

    fn count(&self, columns: &[&str], resource: &str) -> Result<Option<u32>, String> {
        let listed = || self.resource(resource)?.parse().ok();
        let count = self.number(columns)?.or_else(listed);
        Ok(count.map(|count: u64| count.try_into().unwrap_or(u32::MAX)))
    }

    /// `None` for a job that never started, or has not ended.
    fn arrival(&self, size: BoxSize) -> Result<Option<Arrival>, String> {
        self.require(&["user", "UID"])?;
        self.require(&["submit_s", "Submit", "Eligible"])?;
        self.require(&["duration_s", "ElapsedRaw", "Elapsed", "End"])?;
        self.require(&[
            "gpus",
            "AllocTRES",
            "ReqTRES",
            "AllocGRES",
            "ReqGRES",
            "cpus",
            "AllocCPUS",
            "NCPUS",
        ])?;
        let ended = self.time(&["End"])?;
        let between = self
            .time(&["Start"])?
            .zip(ended)
            .map(|(start, end)| end.seconds_since(start));
        let ran = self
            .number(&["duration_s", "ElapsedRaw"])?
            .or(self.duration("Elapsed")?)
            .or(between);
        let is_unfinished = (ended.is_none() && self.sheet.column(&["End"]).is_some())
            || matches!(self.text(&["State"]), Some("RUNNING" | "PENDING"));
        let (Some(at), Some(user), Some(seconds @ 1..), false) = (
            self.time(&["submit_s", "Eligible", "Submit"])?,
            self.text(&["user", "UID"]),
            ran,
            is_unfinished,
        ) else {
            return Ok(None);
        };
        let request = Request {
            name: self
                .text(&["name", "JobName"])
                .unwrap_or_default()
                .to_string(),
            resources: self.resources(size)?.into(),
            ..Request::default()
        };
        Ok(Some(Arrival {
            at,
            user: user.to_string(),
            request,
            seconds: vec![seconds],
        }))
    }

    /// On the fewest boxes that hold the job, evenly.
    fn resources(&self, size: BoxSize) -> Result<ResourceRequest, String> {
        let gpus = self.count(&["gpus"], "gpu")?.unwrap_or(0);
        let cpus = self
            .count(&["cpus", "AllocCPUS", "NCPUS"], "cpu")?
            .filter(|&cpus| cpus > 0);
        let memory_mib = self
            .resource("mem")
            .and_then(|text| units::parse_size(text).ok())
            .filter(|&mib| mib > 0);
        let boxes = match gpus {
            0 => cpus.unwrap_or(1).div_ceil(size.cpus),
            _ => gpus.div_ceil(size.gpus.max(1)),
        };
        let cards = |count| (count > 0).then_some(Gpus { count, kind: None });
        let is_even = gpus.is_multiple_of(boxes);
        let in_minutes = self.number(&["TimelimitRaw"])?.map(|minutes| minutes * 60);
        let limit = self
            .number(&["limit_s"])?
            .or(self.duration("Timelimit")?)
            .or(in_minutes);
        Ok(ResourceRequest {
            nodes: Some(NodeCount {
                min: boxes,
                max: boxes,
            }),
            gpus_per_node: cards(gpus / boxes).filter(|_| is_even),
            gpus: cards(gpus).filter(|_| !is_even),
            // Without figures, each card comes with an even part of its box. A job from larger boxes gets all that these have.
            cpus_per_gpu: size
                .cpus
                .checked_div(size.gpus)
                .filter(|&each| each > 0 && gpus > 0 && cpus.is_none()),
            cpus_per_rank: cpus.map(|cpus| cpus.div_ceil(boxes).min(size.cpus)),
            memory: match memory_mib {
                Some(mib) => Some(Memory::PerNode(
                    mib.div_ceil(boxes.into()).min(size.memory_mib),
                )),
                None if gpus > 0 && cpus.is_none() => size
                    .memory_mib
                    .checked_div(size.gpus.into())
                    .map(Memory::PerGpu),
                None => None,
            },
            time_limit: limit.filter(|&seconds| seconds > 0),
            ..ResourceRequest::default()
        })
    }
}
