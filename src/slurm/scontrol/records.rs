//! Formats the lines of `Key=value` pairs that `scontrol show` prints. Slurm's stray blanks are kept, since programs
//! split on them.

use crate::{
    api::NodeView,
    model::{NodeAllocation, Partition, hostlist},
    slurm::{
        format::{Units, duration, or_else, or_null, timestamp, timestamp_or},
        job::Job,
        node::{self, Status},
        step::Step,
        tres::Tres,
        users,
        version::SLURM_VERSION,
    },
};

fn limit(seconds: Option<u64>) -> String {
    or_else(seconds.map(duration), "UNLIMITED")
}

pub fn job(job: &Job, details: bool) -> Vec<String> {
    let mut lines = identity_and_state(job, details);
    lines.extend(times(job));
    lines.extend(resources(job, details));
    let request = &job.request;
    lines.push(format!("Command={}", or_null(job.command())));
    lines.push(format!("WorkDir={}", job.work_dir()));
    if let Some(comment) = &request.comment {
        lines.push(format!("Comment={comment} "));
    }
    if !request.interactive {
        lines.push(format!("StdErr={}", job.stderr));
        lines.push(format!("StdIn={}", job.stdin));
        lines.push(format!("StdOut={}", job.stdout));
    }
    lines.push("Power=".to_string());
    lines.extend(
        job.gpu_terms()
            .into_iter()
            .filter_map(|(key, term)| Some(format!("{key}={}", term?))),
    );
    if !request.mail_types.is_empty() {
        let user = request.mail_user.as_ref().unwrap_or(&job.user);
        lines.push(format!(
            "MailUser={user} MailType={}",
            mail_types(&request.mail_types)
        ));
    }
    if let Some(ranks) = request.resources.ranks_per_gpu {
        lines.push(format!("NtasksPerTRES:{ranks}"));
    }
    lines.push(String::new());
    lines
}

fn identity_and_state(job: &Job, details: bool) -> Vec<String> {
    let request = &job.request;
    let ids = users::find(&job.user);
    let (status, signal) = job.exit();
    let array = job
        .task_ids()
        .map(|ids| format!(" ArrayJobId={} ArrayTaskId={ids}", job.array_job_id()))
        .or(job
            .part
            .map(|(number, _)| format!(" HetJobId={} HetJobOffset={number}", job.id)));
    let throttle = job
        .throttle()
        .map(|most| format!(" ArrayTaskThrottle={most}"));
    let wckey = or_else(
        request.wckey.as_ref().map(|key| format!(" WCKey={key}")),
        "",
    );
    let account = or_null(request.account.as_ref());
    let requeue = u8::from(!request.no_requeue);
    let mut lines = vec![
        format!(
            "JobId={}{}{} JobName={}",
            job.id,
            or_else(array, ""),
            or_else(throttle, ""),
            job.name
        ),
        format!(
            "UserId={} GroupId={}({}) MCS_label=N/A",
            users::with_uid(&job.user),
            ids.group,
            ids.gid
        ),
        format!(
            "Priority={} Nice={} Account={account} QOS={}{wckey}",
            job.priority(),
            request.nice,
            job.qos()
        ),
        format!(
            "JobState={} Reason={} Dependency={}",
            job.state,
            job.reason_code(),
            job.dependency()
        ),
        format!(
            "Requeue={requeue} Restarts={} BatchFlag={} Reboot=0 ExitCode={status}:{signal}",
            job.restarts(),
            u8::from(!job.request.interactive)
        ),
    ];
    if details {
        lines.push("DerivedExitCode=0:0".to_string());
    }
    lines
}

fn times(job: &Job) -> [String; 5] {
    let eligible = timestamp_or(job.eligible_at(), "Unknown");
    let start = timestamp_or(job.expected_start(), "Unknown");
    let end = timestamp_or(job.expected_end(), "Unknown");
    let examined = timestamp(job.start().unwrap_or(job.now));
    [
        format!(
            "RunTime={} TimeLimit={} TimeMin=N/A",
            duration(job.seconds_used()),
            limit(job.shown_limit())
        ),
        format!(
            "SubmitTime={} EligibleTime={eligible}",
            timestamp(job.submitted_at)
        ),
        format!("AccrueTime={eligible}"),
        format!(
            "StartTime={start} EndTime={end} Deadline={}",
            timestamp_or(job.request.deadline, "N/A")
        ),
        format!("SuspendTime=None SecsPreSuspend=0 LastSchedEval={examined} Scheduler=Main"),
    ]
}

fn resources(job: &Job, details: bool) -> Vec<String> {
    let resources = &job.request.resources;
    let wanted = or_null(Some(hostlist::compress(&resources.nodelist)));
    let excluded = or_null(Some(hostlist::compress(&resources.exclude)));
    let mut lines = vec![
        format!(
            "Partition={} AllocNode:Sid={}:0",
            job.partition,
            or_null(job.request.submit_host.as_ref())
        ),
        format!("ReqNodeList={wanted} ExcNodeList={excluded}"),
        format!("NodeList={}", job.nodes),
    ];
    if let Some(host) = job.batch_host() {
        lines.push(format!("BatchHost={host}"));
    }
    let nodes = match resources.nodes {
        Some(range) if job.allocation.is_empty() => format!("{}-{}", job.node_count(), range.max),
        _ => job.node_count().to_string(),
    };
    let cpus = job.cpus;
    let ranks = job.ranks();
    let each = job.cpus_per_rank();
    lines.extend([
        format!(
            "NumNodes={nodes} NumCPUs={cpus} NumTasks={ranks} CPUs/Task={each} ReqB:S:C:T=0:0:*:*"
        ),
        format!("TRES={}", job.tres()),
        format!(
            "Socks/Node=* NtasksPerN:B:S:C={}:0:*:* CoreSpec=*",
            resources.ranks_per_node.unwrap_or(0)
        ),
    ]);
    if details && !job.allocation.is_empty() {
        lines.extend(allocation_details(&job.allocation));
    }
    let (per, mib) = job.min_memory();
    lines.extend([
        format!(
            "MinCPUsNode={} MinMemory{per}={} MinTmpDiskNode={}",
            job.min_cpus_per_node(),
            job.units.mib(mib),
            crate::model::units::exact_size(job.request.resources.tmp_mib)
        ),
        format!(
            "Features={} DelayBoot=00:00:00",
            or_null(resources.constraint.as_ref())
        ),
        format!(
            "OverSubscribe={} Contiguous=0 Licenses=(null) Network=(null)",
            job.oversubscribe()
        ),
    ]);
    lines
}

/// Only a node knows which cores it gave, so each share's CPUs are counted from 0.
fn allocation_details(shares: &[NodeAllocation]) -> Vec<String> {
    let mut totals: Vec<(&str, usize)> = Vec::new();
    for (kind, count) in shares
        .iter()
        .filter_map(|share| Some((share.gpu_type.as_deref()?, share.gpus.len())))
    {
        match totals.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, total)) => *total += count,
            None => totals.push((kind, count)),
        }
    }
    let totals: Vec<String> = totals
        .iter()
        .map(|(kind, count)| format!("gpu:{kind}:{count}"))
        .collect();
    let line = |share: &NodeAllocation| {
        let cpus = if share.cpus > 1 {
            format!("0-{}", share.cpus - 1)
        } else {
            "0".to_string()
        };
        let gres = or_else(
            share
                .gpu_type
                .as_ref()
                .map(|kind| node::gres_in_use(kind, &share.gpus)),
            "",
        );
        format!(
            "  Nodes={} CPU_IDs={cpus} Mem={} GRES={gres}",
            share.node, share.memory_mib
        )
    };
    [format!("JOB_GRES={}", or_null(Some(totals.join(","))))]
        .into_iter()
        .chain(shares.iter().map(line))
        .collect()
}

/// In Slurm's order, with ALL spelt out.
fn mail_types(given: &[String]) -> String {
    let in_all = [
        "INVALID_DEPEND",
        "BEGIN",
        "END",
        "FAIL",
        "REQUEUE",
        "STAGE_OUT",
    ];
    let wanted = |name: &&str| given.iter().any(|own| own == name || own == "ALL");
    let others = given
        .iter()
        .map(String::as_str)
        .filter(|name| *name != "ALL" && !in_all.contains(name));
    in_all
        .into_iter()
        .filter(wanted)
        .chain(others)
        .collect::<Vec<_>>()
        .join(",")
}

pub fn step(step: &Step) -> Vec<String> {
    let run = &step.view.run;
    let tres = step.tres();
    let uid = users::find(&step.job.user).uid;
    vec![
        format!(
            "StepId={} UserId={uid} StartTime={} TimeLimit=UNLIMITED",
            step.id(),
            timestamp(run.started_at)
        ),
        format!(
            "State={} Partition={} NodeList={}",
            run.state,
            step.job.partition,
            step.nodes()
        ),
        format!(
            "Nodes={} CPUs={} Tasks={} Name={} Network=(null)",
            tres.nodes,
            tres.cpus,
            step.ranks(),
            step.view.name
        ),
        format!(
            "TRES={}",
            tres.format(&["cpu", "gres/gpu", "mem", "node"], Units::Automatic)
        ),
        "ResvPorts=(null)".to_string(),
        "CPUFreqReq=Default".to_string(),
        "SrunHost:Pid=(null):0".to_string(),
    ]
}

pub fn node(view: &NodeView, details: bool) -> Vec<String> {
    let all = &view.inventory;
    let features = node::features(view);
    let cpus = view.booked_cpus;
    let memory_mib = view.booked_memory_mib;
    let gpus = view.booked_gpus.len() as u32;
    let load = or_else(view.readings.load.map(|load| format!("{load:.2}")), "N/A");
    let free = or_else(view.readings.available_memory_mib, "N/A");
    let state = Status::of(view).complete().to_ascii_uppercase();
    let mut lines = vec![
        format!(
            "NodeName={} Arch={} CoresPerSocket=1 ",
            view.name, all.architecture
        ),
        format!(
            "CPUAlloc={cpus} CPUEfctv={0} CPUTot={0} CPULoad={load}",
            all.cpus
        ),
        format!("AvailableFeatures={features}"),
        format!("ActiveFeatures={features}"),
        format!("Gres={}", node::gres(view)),
    ];
    if details {
        lines.extend([
            "GresDrain=N/A".to_string(),
            format!("GresUsed={}", node::gres_used(view)),
        ]);
    }
    lines.extend([
        format!(
            "NodeAddr={0} NodeHostName={0} Version={SLURM_VERSION}",
            all.hostname
        ),
        "OS=Linux ".to_string(),
        format!(
            "RealMemory={} AllocMem={memory_mib} FreeMem={free} Sockets={} Boards=1",
            all.memory_mib, all.cpus
        ),
        format!("State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A"),
    ]);
    if !view.partitions.is_empty() {
        lines.push(format!("Partitions={} ", view.partitions.join(",")));
    }
    let capacity = node::capacity([view].into_iter());
    let booked = Tres {
        cpus,
        memory_mib,
        gpus,
        nodes: 0,
    };
    lines.extend([
        "BootTime=None SlurmdStartTime=None".to_string(),
        "LastBusyTime=Unknown".to_string(),
        format!(
            "CfgTRES={}",
            capacity.format(&["cpu", "mem", "billing", "gres/gpu"], Units::Automatic)
        ),
        format!(
            "AllocTRES={}",
            booked.format(&["cpu", "mem", "gres/gpu"], Units::Automatic)
        ),
        "CapWatts=n/a".to_string(),
        "CurrentWatts=0 AveWatts=0".to_string(),
        "ExtSensorsJoules=n/s ExtSensorsWatts=0 ExtSensorsTemp=n/s".to_string(),
    ]);
    let reason = |why: crate::api::WithdrawalView| {
        format!(
            "Reason={} [{}@{}]",
            why.reason,
            or_else(why.by, "labq"),
            timestamp(why.at)
        )
    };
    lines.extend(node::unavailability(view).map(reason));
    lines
}

pub fn partition(partition: &Partition, nodes: &[NodeView]) -> Vec<String> {
    let members = nodes
        .iter()
        .filter(|node| node.partitions.contains(&partition.name));
    let names = hostlist::compress(members.clone().map(|node| &node.name));
    let all = node::capacity(members);
    let default_time = partition.default_time.map_or("NONE".to_string(), duration);
    let tier = i64::from(partition.priority) + 1;
    vec![
        format!("PartitionName={}", partition.name),
        "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL".to_string(),
        format!(
            "AllocNodes=ALL Default={} QoS=N/A",
            if partition.default { "YES" } else { "NO" }
        ),
        format!(
            "DefaultTime={default_time} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO"
        ),
        format!(
            "MaxNodes=UNLIMITED MaxTime={} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
            limit(partition.max_time)
        ),
        format!("Nodes={}", or_null(Some(names))),
        format!("PriorityJobFactor=1 PriorityTier={tier} RootOnly=NO ReqResv=NO OverSubscribe=NO"),
        "OverTimeLimit=NONE PreemptMode=OFF".to_string(),
        format!(
            "State=UP TotalCPUs={} TotalNodes={} SelectTypeParameters=NONE",
            all.cpus, all.nodes
        ),
        "JobDefaults=(null)".to_string(),
        "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED".to_string(),
        format!(
            "TRES={}",
            or_null(Some(all.in_controller_order(Units::Automatic)))
        ),
    ]
}
