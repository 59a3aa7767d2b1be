//! The fields of squeue's formats, for jobs and for steps. One that labq lacks shows what Slurm shows where it is
//! unused.

use crate::{
    model::{State, Time, hostlist},
    slurm::{
        field::{
            Field,
            Overrun::{NodeLists, Values},
            field, unused,
        },
        format::{self, NULL, or_else, or_null, short_duration, timestamp, timestamp_or},
        job::Job,
        step::Step,
        users,
    },
};

fn limit(seconds: Option<u64>) -> String {
    or_else(seconds.map(short_duration), "UNLIMITED")
}

fn time_left(job: &Job) -> Option<u64> {
    job.limit()
        .map(|limit| limit.saturating_sub(job.seconds_used()))
}

fn seconds_rank(seconds: Option<u64>) -> i64 {
    seconds.map_or(i64::MAX, |seconds| seconds as i64)
}

fn time_rank(time: Option<Time>) -> i64 {
    time.map_or(i64::MAX, Time::epoch_seconds)
}

fn id_rank(job: &Job) -> i64 {
    ((job.array_job_id() as i64) << 31) + i64::from(job.first_index().unwrap_or(0))
}

fn nodes_or_reason(job: &Job) -> String {
    match job.state {
        State::Pending | State::Failed | State::Timeout | State::Deadline | State::OutOfMemory => {
            format!("({})", job.reason_code())
        }
        _ => job.nodes.clone(),
    }
}

fn end(job: &Job) -> String {
    timestamp_or(
        job.expected_end(),
        if job.started_at.is_some() {
            "NONE"
        } else {
            "N/A"
        },
    )
}

fn max_nodes(job: &Job) -> String {
    match job.request.resources.nodes {
        Some(range) if job.allocation.is_empty() => range.max.to_string(),
        _ => job.node_count().to_string(),
    }
}

fn gpu_term(job: &Job, name: &str) -> String {
    or_else(
        job.gpu_terms()
            .into_iter()
            .find(|(own, _)| *own == name)
            .and_then(|(_, term)| term),
        "N/A",
    )
}

/// As wait(2) gives it.
fn raw_exit(job: &Job) -> String {
    let (status, signal) = job.exit();
    (status * 256 + signal).to_string()
}

#[rustfmt::skip]
pub static OF_JOBS: &[Field<Job>] = &[
    field('i', "JobArrayID", "JOBID", Job::full_id).ranked(id_rank),
    field('A', "JobID", "JOBID", |job| job.id.to_string()),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |job| job.array_job_id().to_string()),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |job| or_else(job.task_ids(), "N/A")),
    field('j', "Name", "NAME", |job| job.name.clone()),
    field('u', "UserName", "USER", |job| job.user.clone()),
    field('U', "UserID", "UID", |job| users::find(&job.user).uid.to_string()),
    field('g', "GroupName", "GROUP", |job| users::find(&job.user).group.clone()),
    field('G', "GroupID", "GROUP", |job| users::find(&job.user).gid.to_string()),
    field('a', "Account", "ACCOUNT", |job| or_null(job.request.account.as_ref())),
    field('q', "QOS", "QOS", |job| job.qos().to_string()),
    field('w', "WCKey", "WCKEY", |job| or_null(job.request.wckey.as_ref())),
    field('k', "Comment", "COMMENT", |job| or_null(job.request.comment.as_ref())),
    field('P', "Partition", "PARTITION", |job| job.partition.clone()),
    field(' ', "Cluster", "CLUSTER", |job| job.settings.cluster_name.clone()),

    field('t', "StateCompact", "ST", |job| job.state.abbreviation().to_string()),
    field('T', "State", "STATE", |job| job.state.to_string()),
    field('r', "Reason", "REASON", |job| job.reason_code().to_string()),
    field('R', "ReasonList", "NODELIST(REASON)", nodes_or_reason).overrun(NodeLists),
    field('E', "Dependency", "DEPENDENCY", Job::dependency),
    field('Q', "PriorityLong", "PRIORITY", |job| job.priority().to_string()),
    field('p', "Priority", "PRIORITY", |job: &Job| format!("{:.14}", job.priority() as f64 / f64::from(u32::MAX)))
        .ranked(Job::priority),
    field('y', "Nice", "NICE", |job| job.request.nice.to_string()),
    field(' ', "exit_code", "EXIT_CODE", raw_exit),
    field(' ', "Requeue", "REQUEUE", |job| u8::from(!job.request.no_requeue).to_string()),
    field(' ', "RestartCnt", "RESTART_COUNT", |job| job.restarts().to_string()),

    field('M', "TimeUsed", "TIME", |job: &Job| short_duration(job.seconds_used())).ranked(|job| job.seconds_used() as i64).overrun(Values),
    field('l', "TimeLimit", "TIME_LIMIT", |job: &Job| limit(job.shown_limit())).ranked(|job| seconds_rank(job.limit())).overrun(Values),
    field('L', "TimeLeft", "TIME_LEFT", |job| limit(time_left(job))).ranked(|job| seconds_rank(time_left(job))).overrun(Values),
    field('V', "SubmitTime", "SUBMIT_TIME", |job: &Job| timestamp(job.submitted_at)).ranked(|job| job.submitted_at.0),
    field('S', "StartTime", "START_TIME", |job: &Job| timestamp_or(job.expected_start(), "N/A"))
        .ranked(|job| time_rank(job.expected_start())),
    field('e', "EndTime", "END_TIME", end).ranked(|job| time_rank(job.expected_end())),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |job| timestamp_or(job.eligible_at(), "N/A")),
    field(' ', "AccrueTime", "ACCRUE_TIME", |job| timestamp_or(job.eligible_at(), "N/A")),
    field(' ', "LastSchedEval", "LAST_SCHED_EVAL", |job| timestamp(job.start().unwrap_or(job.now))),
    field(' ', "Deadline", "DEADLINE", |job| timestamp_or(job.request.deadline, "N/A")),
    field(' ', "PendingTime", "PENDING_TIME", |job| job.start().unwrap_or(job.now).seconds_since(job.queued_at).to_string()),

    field('N', "NodeList", "NODELIST", |job: &Job| job.nodes.clone()).overrun(NodeLists),
    field('B', "BatchHost", "EXEC_HOST", |job| or_else(job.batch_host(), "n/a")),
    field('D', "NumNodes", "NODES", |job| job.node_count().to_string()),
    field(' ', "MaxNodes", "MAX_NODES", max_nodes),
    field('n', "ReqNodes", "REQ_NODES", |job: &Job| hostlist::compress(&job.request.resources.nodelist)).overrun(Values),
    field('x', "ExcNodes", "EXC_NODES", |job: &Job| hostlist::compress(&job.request.resources.exclude)).overrun(Values),
    field('f', "Feature", "FEATURES", |job| or_null(job.request.resources.constraint.as_ref())),
    field('h', "OverSubscribe", "OVER_SUBSCRIBE", |job| job.oversubscribe().to_string()),
    field('C', "NumCPUs", "CPUS", |job| job.cpus.to_string()),
    field(' ', "MaxCPUs", "MAX_CPUS", |job| job.cpus.to_string()),
    field('c', "MinCpus", "MIN_CPUS", |job| job.min_cpus_per_node().to_string()),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |job| job.cpus_per_rank().to_string()),
    field(' ', "NumTasks", "TASKS", |job| job.ranks().to_string()),
    field(' ', "NTPerNode", "NTASKS_PER_NODE", |job| or_else(job.request.resources.ranks_per_node, "0")),
    field('m', "MinMemory", "MIN_MEMORY", |job: &Job| job.units.mib(job.min_memory().1)).ranked(|job| job.min_memory().1 as i64),
    field(' ', "tres-alloc tres", "TRES_ALLOC", Job::tres),
    field('b', "tres-per-node gres", "TRES_PER_NODE", |job| gpu_term(job, "TresPerNode")),
    field(' ', "tres-per-job", "TRES_PER_JOB", |job| gpu_term(job, "TresPerJob")),
    field(' ', "tres-per-task", "TRES_PER_TASK", |job| gpu_term(job, "TresPerTask")),
    field(' ', "cpus-per-tres", "CPUS_PER_TRES", |job| gpu_term(job, "CpusPerTres")),
    field(' ', "mem-per-tres", "MEM_PER_TRES", |job| gpu_term(job, "MemPerTres")),

    field('o', "Command", "COMMAND", |job| or_null(job.command())),
    field('Z', "WorkDir", "WORK_DIR", |job| job.work_dir().to_string()),
    field(' ', "STDIN", "STDIN", |job| job.stdin.clone()),
    field(' ', "STDOUT", "STDOUT", |job| job.stdout.clone()),
    field(' ', "STDERR", "STDERR", |job| job.stderr.clone()),
    field(' ', "AllocNodes", "ALLOC_NODES", |job| or_null(job.request.submit_host.as_ref())),
    field('d', "MinTmpDisk", "MIN_TMP_DISK", |job| crate::model::units::exact_size(job.request.resources.tmp_mib)),

    unused('H', "Sockets", "SOCKETS_PER_NODE", "*"),
    unused('I', "Cores", "CORES_PER_SOCKET", "*"),
    unused('J', "Threads", "THREADS_PER_CORE", "*"),
    unused('O', "Contiguous", "CONTIGUOUS", "0"),
    unused('s', "SelectJobInfo", "", ""),
    unused('v', "Reservation", "RESERVATION", NULL),
    unused('W', "Licenses", "LICENSES", NULL),
    unused('X', "CoreSpec", "CORE_SPEC", "N/A"),
    field('Y', "SchedNodes", "SCHEDNODES", |job| format::or_null(job.queue_position.as_ref().and_then(|one| one.expected_nodes.as_ref()))),
    unused('z', "SCT", "S:C:T", "*:*:*"),
    unused(' ', "admin_comment", "ADMIN_COMMENT", NULL),
    unused(' ', "AllocSID", "ALLOC_SID", "0"),
    unused(' ', "AssocID", "ASSOC_ID", "0"),
    field(' ', "BatchFlag", "BATCH_FLAG", |job| u8::from(!job.request.interactive).to_string()),
    unused(' ', "BoardsPerNode", "BOARDS_PER_NODE", "0"),
    unused(' ', "BurstBuffer", "BURST_BUFFER", NULL),
    unused(' ', "BurstBufferState", "BURST_BUFFER_STATE", NULL),
    unused(' ', "ClusterFeature", "CLUSTER_FEATURES", NULL),
    field(' ', "Container", "CONTAINER", |job| or_null(job.request.container.as_ref().map(|container| &container.image))),
    unused(' ', "DelayBoot", "DELAY_BOOT", "0:00"),
    unused(' ', "DerivedEC", "DERIVED_EC", "0"),
    field(' ', "HetJobID", "HET_JOB_ID", |job| or_else(job.part.map(|_| job.id), "N/A")),
    field(' ', "HetJobIDSet", "HET_JOB_ID_SET", |job| or_else(job.part.map(|_| job.id), "N/A")),
    field(' ', "HetJobOffset", "HET_JOB_OFFSET", |job| or_else(job.part.map(|(number, _)| number), "N/A")),
    field(' ', "Exclusive", "EXCLUSIVE", |job| job.exclusive().to_string()),
    unused(' ', "ContainerID", "CONTAINERID", NULL),
    unused(' ', "CronJob", "CRON_JOB", "no"),
    unused(' ', "LicensesAlloc", "LICENSES_ALLOC", NULL),
    unused(' ', "SegmentSize", "SEGMENT_SIZE", "0"),
    unused(' ', "Sluid", "SLUID", "N/A"),
    unused(' ', "MCSLabel", "MCSLABEL", NULL),
    unused(' ', "MinTime", "TIME_MIN", "0:00"),
    unused(' ', "Network", "NETWORK", NULL),
    unused(' ', "NTPerBoard", "NTASKS_PER_BOARD", "0"),
    unused(' ', "NTPerCore", "NTASKS_PER_CORE", "N/A"),
    unused(' ', "NTPerSocket", "NTASKS_PER_SOCKET", "N/A"),
    unused(' ', "Origin", "ORIGIN", "NA"),
    unused(' ', "OriginRaw", "ORIGIN_RAW", "NA"),
    unused(' ', "PreemptTime", "PREEMPT_TIME", "N/A"),
    unused(' ', "Prefer", "PREFER", NULL),
    unused(' ', "Profile", "PROFILE", "NotSet"),
    unused(' ', "Reboot", "REBOOT", "0"),
    unused(' ', "ReqSwitch", "REQ_SWITCH", "0"),
    unused(' ', "ResizeTime", "RESIZE_TIME", "N/A"),
    unused(' ', "SiblingsActive", "ACTIVE_SIBLINGS", "NA"),
    unused(' ', "SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", "NA"),
    unused(' ', "SiblingsViable", "VIABLE_SIBLINGS", "NA"),
    unused(' ', "SiblingsViableRaw", "VIALBLE_SIBLINGS_RAW", "NA"),
    unused(' ', "SPerBoard", "SOCKETS_PER_BOARD", "0"),
    unused(' ', "system_comment", "SYSTEM_COMMENT", NULL),
    field(' ', "tres-bind", "TRES_BIND", |job| or_else(job.request.gpu_binding.as_ref().map(|binding| format!("gres/gpu:{binding}")), "N/A")),
    unused(' ', "tres-freq", "TRES_FREQ", "N/A"),
    unused(' ', "tres-per-socket", "TRES_PER_SOCKET", "N/A"),
];

#[rustfmt::skip]
pub static OF_STEPS: &[Field<Step>] = &[
    field('i', "StepID", "STEPID", Step::id).ranked(|step| id_rank(&step.job)),
    field('j', "StepName", "NAME", |step| step.view.name.clone()),
    field(' ', "StepState", "STATE", |step| step.view.run.state.to_string()),
    field(' ', "JobID", "JOB_ID", |step| step.job.id.to_string()),
    field(' ', "ArrayJobID", "ARRAY_JOB_ID", |step| step.job.array_job_id().to_string()),
    field(' ', "ArrayTaskID", "ARRAY_TASK_ID", |step| or_else(step.job.task_ids(), "N/A")),
    field(' ', "Cluster", "CLUSTER", |step| step.job.settings.cluster_name.clone()),
    field('P', "Partition", "PARTITION", |step| step.job.partition.clone()),
    field('u', "UserName", "USER", |step| step.job.user.clone()),
    field('U', "UserID", "UID", |step| users::find(&step.job.user).uid.to_string()),
    field('A', "NumTasks", "TASKS", |step| step.ranks().to_string()),
    field(' ', "NumCPUs", "NUM_CPUS", |step| step.tres().cpus.to_string()),
    field('N', "Nodes", "NODELIST", Step::nodes).overrun(NodeLists),
    field('S', "StartTime", "START_TIME", |step| format::timestamp(step.view.run.started_at)),
    field('M', "TimeUsed", "TIME", |step: &Step| short_duration(step.view.run.elapsed)).ranked(|step| step.view.run.elapsed as i64).overrun(Values),
    unused('l', "TimeLimit", "TIME_LIMIT", "UNLIMITED"),
    unused('b', "tres-per-node gres", "TRES_PER_NODE", "N/A"),
    unused(' ', "tres-per-step", "TRES_PER_STEP", "N/A"),
    unused(' ', "CPUFreq", "CPU_FREQ", "N/A"),
    unused(' ', "ResvPort", "RESERVED_PORTS", NULL),
];
