//! `scontrol show config`.

use crate::{
    model::limits,
    slurm::{
        format,
        session::{MIN_JOB_AGE, Session},
        version::SLURM_VERSION,
    },
    terminal,
};

/// Those that no lab can change.
const FIXED: [(&str, &str); 25] = [
    ("AccountingStorageHost", "localhost"),
    ("AuthType", "auth/none"),
    ("CompleteWait", "0 sec"),
    ("DependencyParameters", "(null)"),
    ("InactiveLimit", "0 sec"),
    ("JobAcctGatherFrequency", "1"),
    ("JobAcctGatherType", "jobacct_gather/cgroup"),
    ("JobCompType", "jobcomp/none"),
    ("JobFileAppend", "0"),
    ("KillOnBadExit", "0"),
    ("LaunchParameters", "use_interactive_step"),
    ("Licenses", "(null)"),
    ("MaxJobCount", "1000000"),
    ("MaxJobId", "67043328"),
    ("MaxStepCount", "40000"),
    ("MaxTasksPerNode", "512"),
    ("MessageTimeout", "10 sec"),
    ("PreemptMode", "REQUEUE"),
    ("PreemptType", "preempt/qos"),
    ("PriorityType", "priority/multifactor"),
    ("ProctrackType", "proctrack/cgroup"),
    ("PropagateResourceLimits", "ALL"),
    ("SchedulerParameters", "(null)"),
    ("SchedulerType", "sched/backfill"),
    ("TaskPlugin", "task/cgroup,task/affinity"),
];

pub fn controller_status(host: &str, state: &str) -> String {
    format!("Slurmctld(primary) at {host} is {state}")
}

/// The settings that tools read, each with the value under which Slurm behaves most like labq.
pub fn print(
    Session {
        cluster, settings, ..
    }: &Session,
) {
    let default_memory = match settings.memory_per_cpu_mib {
        Some(mib) => ("DefMemPerCPU", mib.to_string()),
        None => ("DefMemPerNode", "UNLIMITED".to_string()),
    };
    let mut pairs = vec![
        ("AccountingStorageEnforce", "none".to_string()),
        (
            "AccountingStorageTRES",
            "cpu,mem,node,billing,gres/gpu".to_string(),
        ),
        (
            "AccountingStorageType",
            "accounting_storage/slurmdbd".to_string(),
        ),
        (
            "AccountingStoreFlags",
            "job_comment,job_env,job_script".to_string(),
        ),
        ("BOOT_TIME", format::timestamp(cluster.started_at)),
        ("ClusterName", settings.cluster_name.clone()),
        default_memory,
        ("EnforcePartLimits", "ANY".to_string()),
        ("FirstJobId", "1".to_string()),
        ("GresTypes", "gpu".to_string()),
        ("JobRequeue", "1".to_string()),
        ("KillWait", format!("{} sec", settings.kill_grace)),
        ("LABQ_VERSION", cluster.version.clone()),
        ("MaxArraySize", limits::ARRAY_TASKS.to_string()),
        ("MaxMemPerNode", "UNLIMITED".to_string()),
        ("MinJobAge", format!("{MIN_JOB_AGE} sec")),
        ("MpiDefault", "none".to_string()),
        ("OverTimeLimit", "0 min".to_string()),
        ("PrivateData", "none".to_string()),
        ("SelectType", "select/cons_tres".to_string()),
        ("SelectTypeParameters", "CR_CPU_MEMORY".to_string()),
        ("SlurmctldHost[0]", cluster.hostname.clone()),
        (
            "SlurmdTimeout",
            format!("{} sec", settings.node_timeout.unwrap_or(0)),
        ),
        ("SLURM_VERSION", SLURM_VERSION.to_string()),
    ];
    pairs.extend(FIXED.map(|(key, value)| (key, value.to_string())));
    pairs.sort_by_key(|(key, _)| key.to_ascii_lowercase());
    let lines: String = pairs
        .iter()
        .map(|(key, value)| format!("{key:<23} = {value}\n"))
        .collect();
    let now = format::timestamp(cluster.now);
    let head = controller_status(&cluster.hostname, "UP");
    terminal::println(&format!("Configuration data as of {now}\n{lines}\n{head}"));
}
