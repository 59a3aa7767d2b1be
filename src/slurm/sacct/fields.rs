//! The fields of sacct's and sstat's format. One that labq does not measure is accepted and left blank.

use super::row::Row;
use crate::{
    api::StepView,
    model::{NodeAllocation, State, Time, Usage, node_list, sum_of_known},
    slurm::{
        format::{cpu_time, duration, or_else, timestamp, timestamp_or},
        ids,
        job::{self, Job},
        report::{Column, blank, column, fixed},
        tres::Tres,
        users,
    },
};

const BILLED: &[&str] = &["billing", "cpu", "gres/gpu", "mem", "node"];

impl Row {
    /// For a field that steps leave empty.
    fn of_job<T: ToString>(&self, text: impl Fn(&Job) -> Option<T>) -> String {
        match self.step {
            Some(_) => String::new(),
            None => or_else(text(&self.job), ""),
        }
    }

    fn of_step<T: ToString>(&self, text: impl Fn(&StepView) -> Option<T>) -> String {
        or_else(self.step.as_ref().and_then(text), "")
    }

    fn id(&self, of_job: String) -> String {
        of_job + &self.of_step(|step| Some(format!(".{}", ids::step_suffix(step))))
    }

    fn shares(&self) -> &[NodeAllocation] {
        self.step
            .as_ref()
            .map_or(&self.job.allocation, |step| &step.run.allocation)
    }

    /// A step has no billing.
    fn tres_names(&self) -> &'static [&'static str] {
        if self.step.is_some() {
            &BILLED[1..]
        } else {
            BILLED
        }
    }

    fn cpus(&self) -> u32 {
        if self.step.is_some() {
            Tres::of(self.shares()).cpus
        } else {
            self.job.cpus
        }
    }

    fn asked(&self) -> Tres {
        if self.step.is_some() {
            Tres::of(self.shares())
        } else {
            self.job.requested()
        }
    }

    fn elapsed(&self) -> u64 {
        self.step
            .as_ref()
            .map_or(self.job.seconds_used(), |step| step.run.elapsed)
    }

    fn cpu_seconds(&self) -> u64 {
        self.elapsed() * u64::from(self.cpus())
    }

    /// A step's times are all its start.
    fn timestamp(&self, of_job: Option<Time>) -> String {
        timestamp_or(
            self.step
                .as_ref()
                .map(|step| step.run.started_at)
                .or(of_job),
            "Unknown",
        )
    }

    fn usage(&self) -> &Usage {
        self.step
            .as_ref()
            .map_or(&self.job.usage, |step| &step.run.usage)
    }

    fn cpu_millis(&self) -> Option<u64> {
        self.usage().cpu_ms()
    }

    fn peak(&self) -> Option<String> {
        self.step
            .as_ref()?
            .run
            .usage
            .peak_memory_kib
            .map(|kib| self.job.units.kib(kib))
    }

    /// labq measures a step as a whole, so the least, the mean and the most of its ranks are known if it has one.
    fn of_lone_rank(&self, text: Option<String>) -> String {
        let has_one_rank = matches!(self.shares(), [NodeAllocation { ranks: 1, .. }]);
        if self.step.is_some() && has_one_rank {
            text.unwrap_or_default()
        } else {
            String::new()
        }
    }

    fn measured_node(&self) -> String {
        self.of_lone_rank(self.peak().map(|_| node_list(self.shares())))
    }

    fn measured_rank(&self) -> String {
        self.of_lone_rank(self.peak().map(|_| "0".to_string()))
    }

    fn rank_cpu_time(&self) -> String {
        self.of_lone_rank(self.cpu_millis().map(|millis| duration(millis / 1000)))
    }

    fn used(&self) -> Option<String> {
        let usage = self.usage();
        let percent = usage
            .gpus
            .iter()
            .filter_map(|gpu| gpu.utilization())
            .reduce(|a, b| a + b)
            .map(|sum| sum * 100.0);
        let parts = [
            Some(format!("cpu={}", duration(self.cpu_millis()? / 1000))),
            self.joules().map(|joules| format!("energy={joules}")),
            usage.read_bytes.map(|bytes| format!("fs/disk={bytes}")),
            sum_of_known(usage.gpus.iter().map(|gpu| gpu.peak_memory_mib))
                .map(|mib| format!("gres/gpumem={}", self.job.units.mib(mib))),
            percent.map(|percent| format!("gres/gpuutil={percent:.0}")),
            Some(format!("mem={}", self.peak()?)),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(","))
    }

    fn written(&self) -> Option<String> {
        self.step
            .as_ref()?
            .run
            .usage
            .written_bytes
            .map(|bytes| format!("fs/disk={bytes}"))
    }

    fn joules(&self) -> Option<u64> {
        self.usage()
            .energy_millijoules()
            .map(|millijoules| millijoules / 1000)
    }

    fn traffic(&self, bytes: Option<u64>) -> String {
        self.of_lone_rank(bytes.map(|bytes| format!("{:.2}M", bytes as f64 / 1_048_576.0)))
    }
}

/// Clients take a state that they do not know for a final one, and Slurm's accounting has no COMPLETING.
fn state(Row { job, step }: &Row) -> String {
    let run = step.as_ref().map(|step| &step.run);
    match (run.map_or(job.state, |run| run.state), run, &job.ended_by) {
        (State::Completing, ..) => State::Running.to_string(),
        (State::Cancelled, None, Some(user)) => format!("CANCELLED by {}", users::find(user).uid),
        (State::Timeout | State::NodeFail, Some(_), _) => State::Cancelled.to_string(),
        (State::Failed, Some(run), _) if run.signal.is_some() => State::Cancelled.to_string(),
        (state, ..) => state.to_string(),
    }
}

/// Of a job that was stopped, only the step shows the signal.
fn exit_code(Row { job, step }: &Row) -> String {
    let (status, signal) = match (step, job.state) {
        (Some(StepView { run, .. }), _) => job::exit(run.state, run.exit_code, run.signal),
        (None, State::Failed | State::OutOfMemory) => job.exit(),
        (None, _) => (0, 0),
    };
    format!("{status}:{signal}")
}

fn time_limit(job: &Job, text: fn(u64) -> String) -> Option<String> {
    Some(or_else(
        job.time_limit.and(job.shown_limit()).map(text),
        if job.started_at.is_some() {
            "UNLIMITED"
        } else {
            "Partition_Limit"
        },
    ))
}

fn seconds_waited(job: &Job) -> u64 {
    job.eligible_at().map_or(0, |eligible| {
        job.start().unwrap_or(job.now).seconds_since(eligible)
    })
}

fn cpu_seconds_waited(job: &Job) -> u64 {
    seconds_waited(job) * u64::from(job.requested().cpus)
}

fn frequency(row: &Row) -> String {
    if row.step.is_some() { "0" } else { "Unknown" }.to_string()
}

/// In the order in which Slurm tries a shortened name.
#[rustfmt::skip]
pub static ALL: &[Column<Row>] = &[
    column("Account", 10, |row| or_else(row.job.request.account.as_ref(), "")),
    blank("AdminComment", 15),
    column("AllocCPUS", 10, |row| row.cpus().to_string()),
    column("AllocNodes", 10, |row| row.shares().len().to_string()),
    column("AllocTRES", 10, |row| Tres::of(row.shares()).format(row.tres_names(), row.job.units)),
    fixed("AssocID", 7, "0"),
    column("AveCPU", 10, Row::rank_cpu_time),
    blank("AveCPUFreq", 10),
    column("AveDiskRead", 14, |row| row.traffic(row.usage().read_bytes)),
    column("AveDiskWrite", 14, |row| row.traffic(row.usage().written_bytes)),
    blank("AvePages", 10),
    column("AveRSS", 10, |row| row.of_lone_rank(row.peak())),
    blank("AveVMSize", 10),
    blank("BlockID", 16),
    column("Cluster", 10, |row| row.job.settings.cluster_name.clone()),
    column("Comment", 14, |row| row.of_job(|job| job.request.comment.clone())),
    column("Constraints", 19, |row| row.of_job(|job| job.request.resources.constraint.clone())),
    column("ConsumedEnergy", 14, |row| or_else(row.joules(), "")),
    column("ConsumedEnergyRaw", 17, |row| or_else(row.joules(), "")),
    blank("Container", 19),
    column("CPUTime", 10, |row| duration(row.cpu_seconds())),
    column("CPUTimeRAW", 10, |row| row.cpu_seconds().to_string()),
    column("DBIndex", -10, |row| row.job.id.to_string()),
    column("DerivedExitCode", 15, |row| row.of_job(|_| Some("0:0"))),
    column("Elapsed", 10, |row| duration(row.elapsed())),
    column("ElapsedRaw", 10, |row| row.elapsed().to_string()),
    column("Eligible", 19, |row| row.timestamp(row.job.eligible_at())),
    column("End", 19, |row| timestamp_or(row.step.as_ref().map_or(row.job.ended_at, |step| step.run.ended_at), "Unknown")),
    column("ExitCode", 8, exit_code),
    blank("Flags", 19),
    column("GID", 6, |row| row.of_job(|job| Some(users::find(&job.user).gid))),
    column("Group", 9, |row| row.of_job(|job| Some(users::find(&job.user).group.clone()))),
    column("JobID", -12, |row| row.id(row.job.full_id())),
    column("JobIDRaw", -12, |row| row.id(row.job.id.to_string())),
    column("JobName", 10, |row| row.step.as_ref().map_or(&row.job.name, |step| &step.name).clone()),
    column("Layout", 9, |row| row.of_step(|_| Some("Unknown"))),
    column("MaxDiskRead", 12, |row| row.traffic(row.usage().read_bytes)),
    blank("MaxDiskReadNode", 15),
    blank("MaxDiskReadTask", 15),
    column("MaxDiskWrite", 12, |row| row.traffic(row.usage().written_bytes)),
    blank("MaxDiskWriteNode", 16),
    blank("MaxDiskWriteTask", 16),
    blank("MaxPages", 8),
    blank("MaxPagesNode", 12),
    blank("MaxPagesTask", 14),
    column("MaxRSS", 10, |row| or_else(row.peak(), "")),
    column("MaxRSSNode", 10, Row::measured_node),
    column("MaxRSSTask", 10, Row::measured_rank),
    blank("MaxVMSize", 10),
    blank("MaxVMSizeNode", 14),
    blank("MaxVMSizeTask", 14),
    blank("McsLabel", 12),
    column("MinCPU", 10, Row::rank_cpu_time),
    column("MinCPUNode", 10, Row::measured_node),
    column("MinCPUTask", 10, Row::measured_rank),
    column("NCPUS", 10, |row| row.cpus().to_string()),
    column("NNodes", 8, |row| row.step.as_ref().map_or(row.job.node_count(), |_| row.asked().nodes).to_string()),
    column("NodeList", 15, |row| if row.shares().is_empty() { "None assigned".into() } else { node_list(row.shares()) }),
    column("NTasks", 8, |row| row.of_step(|step| Some(step.run.allocation.iter().map(|share| share.ranks).sum::<u32>()))),
    column("Partition", 10, |row| row.of_job(|job| Some(job.partition.clone()))),
    column("Priority", 10, |row| row.of_job(|job| Some(job.priority()))),
    column("QOS", 10, |row| row.of_job(|job| Some(job.qos().to_string()))),
    column("QOSRAW", 6, |row| row.of_job(|_| Some(1))),
    column("Reason", 22, |row| row.of_job(|job| Some(if job.state == State::Pending { job.reason_code() } else { "None" }.to_string()))),
    column("ReqCPUFreq", 10, frequency),
    column("ReqCPUFreqGov", 13, frequency),
    column("ReqCPUFreqMax", 13, frequency),
    column("ReqCPUFreqMin", 13, frequency),
    column("ReqCPUS", 8, |row| row.asked().cpus.to_string()),
    column("ReqMem", 10, |row| row.of_job(|job| Some(job.units.mib(job.requested().memory_mib)))),
    column("ReqNodes", 8, |row| row.asked().nodes.to_string()),
    column("ReqTRES", 10, |row| row.of_job(|job| Some(job.requested().format(BILLED, job.units)))),
    blank("Reservation", 20),
    blank("ReservationId", 8),
    column("Reserved", 10, |row| row.of_job(|job| Some(duration(seconds_waited(job))))),
    column("ResvCPU", 10, |row| row.of_job(|job| Some(duration(cpu_seconds_waited(job))))),
    column("ResvCPURAW", 10, |row| row.of_job(|job| Some(cpu_seconds_waited(job)))),
    column("Start", 19, |row| row.timestamp(row.job.start())),
    column("State", 10, state),
    column("Submit", 19, |row| timestamp(row.step.as_ref().map_or(row.job.submit_time(), |step| step.run.started_at))),
    column("SubmitLine", 20, |row| row.of_job(|job| Some(format!("{} {}", if job.request.interactive { "srun" } else { "sbatch" }, job.command()?)))),
    fixed("Suspended", 10, "00:00:00"),
    blank("SystemComment", 15),
    column("SystemCPU", 10, |row| cpu_time(row.usage().system_cpu_ms.unwrap_or(0))),
    column("Timelimit", 10, |row| row.of_job(|job| time_limit(job, duration))),
    column("TimelimitRaw", 10, |row| row.of_job(|job| time_limit(job, |seconds| (seconds / 60).to_string()))),
    column("TotalCPU", 10, |row| cpu_time(row.cpu_millis().unwrap_or(0))),
    column("TRESUsageInAve", 14, |row| row.of_lone_rank(row.used())),
    column("TRESUsageInMax", 14, |row| row.of_lone_rank(row.used())),
    blank("TRESUsageInMaxNode", 18),
    blank("TRESUsageInMaxTask", 18),
    column("TRESUsageInMin", 14, |row| row.of_lone_rank(row.used())),
    blank("TRESUsageInMinNode", 18),
    blank("TRESUsageInMinTask", 18),
    column("TRESUsageInTot", 14, |row| or_else(row.used(), "")),
    column("TRESUsageOutAve", 15, |row| row.of_lone_rank(row.written())),
    column("TRESUsageOutMax", 15, |row| row.of_lone_rank(row.written())),
    blank("TRESUsageOutMaxNode", 19),
    blank("TRESUsageOutMaxTask", 19),
    column("TRESUsageOutMin", 15, |row| row.of_lone_rank(row.written())),
    blank("TRESUsageOutMinNode", 19),
    blank("TRESUsageOutMinTask", 19),
    column("TRESUsageOutTot", 15, |row| or_else(row.written(), "")),
    column("UID", 6, |row| row.of_job(|job| Some(users::find(&job.user).uid))),
    column("User", 9, |row| row.of_job(|job| Some(job.user.clone()))),
    column("UserCPU", 10, |row| cpu_time(row.usage().user_cpu_ms.unwrap_or(0))),
    column("WCKey", 10, |row| row.of_job(|job| job.request.wckey.clone())),
    column("WCKeyID", 10, |row| row.of_job(|_| Some(0))),
    column("WorkDir", 20, |row| row.of_job(|job| Some(job.work_dir().to_string()))),
    // Those since Slurm 22.05 come last, so that no shortened name changes its meaning.
    column("Exclusive", 9, |row| row.of_job(|job| Some(job.exclusive()))),
    blank("Extra", 14),
    column("FailedNode", 10, |row| row.of_job(|job| (job.state == State::NodeFail).then(|| job.nodes.clone()))),
    blank("Licenses", 10),
    blank("OriginalSLUID", 14),
    column("OverSubscribe", 13, |row| row.of_job(|job| Some(job.oversubscribe()))),
    column("Planned", 10, |row| row.of_job(|job| Some(duration(seconds_waited(job))))),
    column("PlannedCPU", 10, |row| row.of_job(|job| Some(duration(cpu_seconds_waited(job))))),
    column("PlannedCPURAW", 10, |row| row.of_job(|job| Some(cpu_seconds_waited(job)))),
    column("QOSREQ", 10, |row| row.of_job(|job| job.request.qos.clone())),
    blank("ReqReservation", 20),
    column("Restarts", 8, |row| row.of_job(|job| Some(job.restarts()))),
    blank("SegmentSize", 11),
    blank("SLUID", 14),
    column("StdErr", 20, |row| row.of_job(|job| (!job.request.interactive).then(|| job.stderr.clone()))),
    column("StdIn", 20, |row| row.of_job(|job| (!job.request.interactive).then(|| job.stdin.clone()))),
    column("StdOut", 20, |row| row.of_job(|job| (!job.request.interactive).then(|| job.stdout.clone()))),
];
