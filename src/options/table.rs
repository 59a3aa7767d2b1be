//! Every job option, declared once. The opening comment of `options/mod.rs` says how to add one.

use super::{
    Draft, JobOption,
    container::{self, switch},
    draft::{option, set},
    earlier_parts,
    environment::Export,
    remote, resources,
    spec::{
        Effect::{Command, Label, Works},
        no_effect, refused,
    },
    values::{self, count, flag, label, path},
};
use crate::model::{CodeSnapshot, Constraint, Dependency, Memory, is_digest, limits, units};

/// Scripts that build the list leave a comma at its end, or a `%` with nothing after it.
fn array(draft: &mut Draft, text: &str) -> Result<(), String> {
    let mut parts = text.split('%');
    let indices = parts
        .next()
        .unwrap_or_default()
        .trim()
        .trim_matches(['[', ']']);
    let items = Vec::from_iter(indices.split(',').filter(|item| !item.trim().is_empty()));
    let throttle = parts.next().map(|text| text.trim_end_matches(']').trim());
    draft.request.array = match text.trim() {
        "" => None,
        _ => Some(items.join(",").parse()?),
    };
    draft.request.part_of = None;
    draft.request.throttle =
        values::count_or_zero(throttle.filter(|text| !text.is_empty()).unwrap_or("0"))?;
    Ok(())
}

/// `options/sweep.rs` puts the sweep together from all the settings.
fn grid(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.has_grid = true;
    super::sweep::grid(text).map(drop)
}

fn reruns(text: &str) -> Result<u32, String> {
    let count = text
        .trim()
        .parse()
        .ok()
        .filter(|&count| count <= limits::RERUNS);
    count.ok_or_else(|| {
        format!(
            "{text:?} is not a whole number from 0 to {}",
            limits::RERUNS
        )
    })
}

fn timeout_requeues(text: &str) -> Result<u32, String> {
    const UNLESS_GIVEN: u32 = 10;
    reruns(text).or_else(|why| match flag(text) {
        Ok(is_wanted) => Ok(if is_wanted { UNLESS_GIVEN } else { 0 }),
        Err(_) => Err(why),
    })
}

fn begin(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.request.begin = Some(draft.parse_time(text)?);
    Ok(())
}

fn deadline(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.request.deadline = Some(draft.parse_time(text)?);
    Ok(())
}

fn dependency(text: &str) -> Result<Option<String>, String> {
    if matches!(text, "" | "0") {
        Ok(None)
    } else {
        Ok(Some(text.parse::<Dependency>()?.to_string()))
    }
}

fn constraint(text: &str) -> Result<Option<Constraint>, String> {
    label(text)?.map(|text| text.parse()).transpose()
}

/// A size of 0 means all of a node's memory, whichever way it is counted.
fn memory_each(text: &str, per: fn(u64) -> Memory) -> Result<Option<Memory>, String> {
    Ok(Some(match units::parse_size(text)? {
        0 => Memory::PerNode(0),
        mib => per(mib),
    }))
}

fn snapshot(text: &str) -> Result<Option<CodeSnapshot>, String> {
    if is_digest(text) {
        return Ok(Some(CodeSnapshot {
            id: text.to_string(),
            keep_results: 0,
        }));
    }
    let wrong =
        |_| "leave out the value, or give `no` or the id of an uploaded snapshot".to_string();
    Ok(flag(text).map_err(wrong)?.then(CodeSnapshot::default))
}

fn snapshot_link(draft: &mut Draft, text: &str) -> Result<(), String> {
    draft.command.snapshot_links.extend(path(text)?);
    Ok(())
}

fn mail_type(draft: &mut Draft, text: &str) -> Result<(), String> {
    let unknown = values::add_mail_types(&mut draft.request.mail_types, text)?;
    draft
        .notices
        .extend(unknown.map(|why| format!("--mail-type: {why}")));
    Ok(())
}

const TOPOLOGY: &str = "labq counts CPUs, not sockets, cores or threads";
const NETWORK: &str = "labq treats all nodes as equally close";
const BINDING: &str = "labq chooses which CPUs, GPUs and memory a job uses";
const CLOCKS: &str = "labq leaves clock speeds and power alone";
const SHARING: &str = "jobs can share a node, but never a CPU";
const BURST_BUFFER: &str = "labq has no burst buffers; copy the data in the script";
const IDENTITY: &str = "a job runs as the person who submits it; submit as that account with sudo";

#[rustfmt::skip]
pub static TABLE: &[JobOption] = &[
    option("cpus-per-task", "N", "CPUs for each task; 1 by default", Works(set!(request.resources.cpus_per_rank = count))).short('c')
        .begins_section("Resources"),
    option("mem", "SIZE", "Memory on each node, such as 8G; 0 means all of it; by default in proportion to the job's CPUs or GPUs",
        Works(set!(request.resources.memory = |text| memory_each(text, Memory::PerNode)))).env(&["SBATCH_MEM_PER_NODE"]),
    option("mem-per-cpu", "SIZE", "Memory for each CPU",
        Works(set!(request.resources.memory = |text| memory_each(text, Memory::PerCpu)))).env(&["SBATCH_MEM_PER_CPU"]),
    option("mem-per-gpu", "SIZE", "Memory for each GPU",
        Works(set!(request.resources.memory = |text| memory_each(text, Memory::PerGpu)))).env(&["SBATCH_MEM_PER_GPU"]),
    option("gpus", "[TYPE:]N", "Total number of GPUs, such as 2 or a100:2", Works(set!(request.resources.gpus = values::gpus))).short('G').env(&["SBATCH_GPUS"]),
    option("gpus-per-node", "[TYPE:]N", "GPUs on each node",
        Works(resources::gpus_per_node)).env(&["SBATCH_GPUS_PER_NODE"]),
    option("gres", "gpu[:TYPE][:N]", "GPUs on each node, such as gpu:2; tmpfs:SIZE means the same as --tmp", Works(resources::gres)).env(&["SBATCH_GRES"]),
    option("gpus-per-task", "[TYPE:]N", "GPUs for each task",
        Works(set!(request.resources.gpus_per_rank = values::gpus))).env(&["SBATCH_GPUS_PER_TASK"]),
    option("tres-per-task", "cpu=N,gres/gpu=N", "CPUs and GPUs for each task", Works(resources::tres_per_task)).env(&["SBATCH_TRES_PER_TASK"]),
    option("gpu-mem", "SIZE", "Memory to use on a shared GPU, such as 8G; with --gpus, the minimum memory of each whole GPU",
        Works(set!(request.resources.gpu_memory_mib = |text| Ok(Some(units::parse_size(text)?).filter(|&mib| mib > 0))))).labq_only(),
    option("cpus-per-gpu", "N", "CPUs for each GPU", Works(set!(request.resources.cpus_per_gpu = count))).env(&["SBATCH_CPUS_PER_GPU"]),
    option("tmp", "SIZE", "Space for $TMPDIR on each node's scratch disk", Works(set!(request.resources.tmp_mib = units::parse_size))),
    option("mincpus", "N", "Minimum number of CPUs on each node", Works(set!(request.resources.min_cpus_per_node = count))),
    option("time", "TIME", "The time limit: minutes, H:M:S, D-H:M:S, or with units such as 2h; by default the partition's limit, if it has one",
        Works(set!(request.resources.time_limit = units::parse_time_limit))).short('t').env(&["SBATCH_TIMELIMIT"]),

    option("nodes", "N[-MAX]", "How many nodes", Works(set!(request.resources.nodes = values::node_count))).short('N')
        .begins_section("Several nodes or parallel processes"),
    option("ntasks", "N", "How many tasks (parallel processes) the job will run", Works(set!(request.resources.ranks = count))).short('n'),
    option("ntasks-per-node", "N", "Tasks on each node; with --ntasks, the maximum on each node",
        Works(set!(request.resources.ranks_per_node = count))).alias(&["tasks-per-node"]),
    option("ntasks-per-gpu", "N", "Tasks for each GPU", Works(set!(request.resources.ranks_per_gpu = count))),
    option("span-nodes", "", "Let --gpus use several nodes if no single node has enough; the default with sbatch",
        Works(set!(request.resources.span_nodes = flag))).labq_only(),
    option("gpu-bind", "TYPE", "Which of a step's GPUs each task sees: none, closest, single:N, per_task:N, map_gpu:LIST or mask_gpu:LIST",
        Works(set!(request.gpu_binding = values::gpu_binding))).env(&["SBATCH_GPU_BIND"]),
    option("tres-bind", "gres/gpu:TYPE", "The same as --gpu-bind", Works(resources::tres_bind)).env(&["SBATCH_TRES_BIND"]),
    option("distribution", "LAYOUT", "How a step's tasks are numbered: block, cyclic, plane=N, or arbitrary for the order of --nodelist",
        Works(resources::distribution)).short('m').env(&["SBATCH_DISTRIBUTION"]),
    option(earlier_parts::SEPARATOR, "", "Start the next part of a heterogeneous job, which has its own resources", Works(|draft, _| draft.begin_next_part())).labq_only(),

    option("partition", "NAME,...", "Run in whichever of these partitions has room first",
        Works(set!(request.resources.partitions = values::list))).short('p').env(&["SBATCH_PARTITION"])
        .begins_section("Where the job runs"),
    option("constraint", "FEATURES", "Features that each node must have, such as big&fast",
        Works(set!(request.resources.constraint = constraint))).short('C').env(&["SBATCH_CONSTRAINT"]),
    option("nodelist", "NODES", "Run on these nodes, such as gpu[1-2]; with a lower --nodes, on some of them. A value with a / names a file that lists them", Works(resources::nodelist)).short('w'),
    option("nodefile", "FILE", "Read the --nodelist from this file", Command(set!(command.node_file = path))).short('F'),
    option("exclude", "NODES", "Use none of these nodes", Works(resources::exclude)).short('x'),
    option("exclusive", "user", "Take whole nodes; with =user, share them only with your own jobs", Works(resources::exclusive)).optional().env(&["SBATCH_EXCLUSIVE"]),

    option("array", "INDICES", "Run once for each index: 0-999, 1,5,9 or 0-99:2; add %4 for at most four at once",
        Works(array)).short('a').env(&["SBATCH_ARRAY_INX"])
        .begins_section("Arrays and sweeps"),
    option("grid", "NAME=VALUE,...", "Run once for each value, which replaces {NAME} in the arguments; repeat it to run every combination",
        Works(grid)).labq_only(),
    option("each", "FILE", "Run once for each row of a table whose first row names the parameters",
        Command(set!(command.table_file = path))).labq_only(),
    option("throttle", "N", "Run at most N tasks of an array or a sweep at once; 0 for no limit",
        Works(set!(throttle = |text| values::count_or_zero(text).map(Some)))).labq_only(),

    option("dependency", "KIND:JOB", "Wait for other jobs: after, afterok, afternotok, afterany, aftercorr or singleton",
        Works(set!(request.dependency = dependency))).short('d')
        .begins_section("When the job starts"),
    option("kill-on-invalid-dep", "yes|no", "Cancel the job once its dependency cannot be met",
        Works(set!(request.cancel_if_dependency_fails = flag))),
    option("hold", "", "Do not start the job until you run `labq release`", Works(set!(request.hold = flag))).short('H'),
    option("begin", "WHEN", "Do not start before this time, such as now+2h, 16:00, 2030-01-31T14:00", Works(begin)).short('b'),
    option("deadline", "WHEN", "Give up on the job if it cannot finish by this time, such as 16:00", Works(deadline)),
    option("nice", "N", "Lower the job's priority: jobs with a smaller N go first; --nice alone means 100", Works(set!(request.nice = values::nice))).optional(),
    option("preemptible", "", "Use idle hardware beyond your limits; the job is stopped when an ordinary job needs the hardware",
        Works(set!(request.preemptible = flag))),

    option("requeue", "", "Run again if a node fails; the default",
        Works(set!(request.no_requeue = |text| Ok(!flag(text)?)))).env(&["SBATCH_REQUEUE"])
        .begins_section("Failures and the time limit"),
    option("no-requeue", "", "Never rerun the job automatically; you can still requeue it after it has ended",
        Works(set!(request.no_requeue = flag))).env(&["SBATCH_NO_REQUEUE"]),
    option("retries", "N", "Retry a failed task up to N times", Works(set!(request.retries = reruns))).labq_only(),
    option("requeue-on-timeout", "N", "Run again after reaching the time limit, up to N times; N is 10 if left out",
        Works(set!(request.timeout_requeues = timeout_requeues))).optional().labq_only(),
    option("signal", "[B:]SIG[@S]", "Send a signal S seconds before the time limit; with B:, to the script's shell",
        Works(set!(request.warning = values::warning))).env(&["SBATCH_SIGNAL"]),

    option("wrap", "COMMAND", "Run this shell command in place of a script", Works(set!(wrap = |text| Ok(Some(text.to_string())))))
        .begins_section("Script, files and environment"),
    option("chdir", "DIR", "The folder to run in", Works(set!(request.chdir = path))).short('D').alias(&["workdir"]),
    option("snapshot", "ID", "Run in a copy of the folder as it is now, on any node; `labq pull` fetches what the job wrote",
        Works(set!(request.snapshot = snapshot))).optional().labq_only(),
    option("snapshot-link", "PATH", "Link to this folder or file instead of copying it into the snapshot; may be repeated",
        Command(snapshot_link)).labq_only(),
    option("output", "FILE", "The file for the job's output; slurm-%j.out by default", Works(set!(request.output = values::output_file))).short('o').env(&["SBATCH_OUTPUT"]),
    option("error", "FILE", "The file for the job's errors; the output file by default", Works(set!(request.error = values::output_file))).short('e').env(&["SBATCH_ERROR"]),
    option("input", "FILE", "The file to use as the script's standard input", Works(set!(request.input = path))).short('i').env(&["SBATCH_INPUT"]),
    option("open-mode", "append|truncate", "Append to existing output files, or overwrite them (truncate)",
        Works(set!(request.append = values::open_mode))).env(&["SBATCH_OPEN_MODE"]),
    option("export", "VARIABLES", "Which variables the job gets: ALL (the default), NONE, or names and NAME=value pairs",
        Works(set!(export = Export::parse))).env(&["SBATCH_EXPORT"]),
    option("export-file", "FILE", "Take the job's variables from a file of NUL-separated NAME=value pairs",
        Command(set!(command.export_file = path))),
    option("get-user-env", "MODE", "Start from the user's login environment",
        Works(set!(request.login_environment = |text| Ok(flag(text) != Ok(false))))).optional().env(&["SBATCH_GET_USER_ENV"]),
    option("propagate", "LIMITS", "Which of your ulimits the job gets: ALL (the default), NONE, or names such as STACK,NOFILE",
        Works(set!(command.propagate = str::parse))).optional(),
    option("umask", "OCTAL", "The permission mask for new files, such as 022; by default your current umask", Works(set!(request.umask = values::umask))).labq_only(),

    option("clusters", "NAME", "Send the job to this other cluster. The value `all`, or the lab's own name, keeps it in the lab", Works(set!(clusters = values::list)))
        .short('M').alias(&["cluster"]).env(&["SLURM_CLUSTERS", "SBATCH_CLUSTERS"])
        .begins_section("Other clusters"),
    option("overflow", "CLUSTER", "Wait here first, and go to this other cluster if the job has not started in time",
        Works(remote::overflow)).labq_only(),
    option("overflow-after", "TIME", "How long to wait here with --overflow; by default the lab's setting",
        Works(remote::overflow_after)).labq_only(),
    option("sbatch-arg", "OPTION", "An extra option for the other cluster's sbatch; may be repeated",
        Works(remote::sbatch_arg)).labq_only(),

    option("container-image", "IMAGE", "Run in a container of this image: a registry reference, a .sif file or a folder", Works(container::image))
        .begins_section("Containers"),
    option("container-mounts", "SRC:DST[:ro],...", "Extra folders and files to mount in the container, such as /data:/data:ro", Works(container::mounts)),
    option("container-workdir", "DIR", "The folder in the container to run in; by default the job's folder", Works(container::workdir)),
    option("container-env", "NAME,...", "Variables whose value in the job overrides the image's", Works(container::env)),
    option("container-mount-home", "", "Mount your home folder in the container; the default", Works(switch!(mount_home = true))),
    option("no-container-mount-home", "", "Do not mount your home folder in the container", Works(switch!(mount_home = false))),
    option("container-remap-root", "", "Appear as root in the container", Works(switch!(remap_root = true))),
    option("no-container-remap-root", "", "Appear as yourself in the container; the default", Works(switch!(remap_root = false))),
    option("container-entrypoint", "", "Run the command through the image's entry point", Works(switch!(entrypoint = true))),
    option("no-container-entrypoint", "", "Run the command directly, without the image's entry point; the default", Works(switch!(entrypoint = false))),
    option("container-writable", "", "Let the container change its image's files; the changes are lost when it ends", Works(switch!(writable = true))),
    option("container-readonly", "", "Make the image's files read-only; the default", Works(switch!(writable = false))),

    option("job-name", "NAME", "The job's name (--name in labq's own commands); by default the script's file name",
        Works(set!(request.name = |text| Ok(label(text)?.unwrap_or_default())))).short('J').labq_alias("name").env(&["SBATCH_JOB_NAME"])
        .begins_section("Labels and mail"),
    option("comment", "TEXT", "A note shown with the job", Label(set!(request.comment = label))),
    option("commit", "TEXT", "The code's version, shown with the job; --snapshot takes it from git", Label(set!(request.commit = label))).labq_only(),
    option("account", "NAME", "A project name shown with the job", Label(set!(request.account = label))).short('A').env(&["SBATCH_ACCOUNT"]),
    option("qos", "NAME", "A quality-of-service name from another cluster; only a label here", Label(set!(request.qos = label))).short('q').env(&["SBATCH_QOS"]),
    option("wckey", "KEY", "A workload key from another cluster; only a label here", Label(set!(request.wckey = label))).env(&["SBATCH_WCKEY"]),
    option("mail-user", "ADDRESS", "The address for mail about the job; by default yours", Works(set!(request.mail_user = label))),
    option("mail-type", "EVENTS", "When to send mail: BEGIN, END, FAIL, ALL...", Works(mail_type)),

    option("test-only", "", "Check the job and say where it would run, without submitting it", Works(set!(test_only = flag)))
        .begins_section("What this command does"),
    option("wait", "", "Wait until the job has ended, and exit with its status", Command(set!(command.wait = flag))).short('W').env(&["SBATCH_WAIT"]),
    option("parsable", "", "Print only the job's id", Command(set!(command.parsable = flag))),
    option("json", "", "Print the job as JSON", Command(set!(command.json = flag))).labq_only(),
    option("quiet", "", "Print nothing but errors", Command(set!(command.quiet = flag))).short('Q'),
    option("verbose", "", "Print the options as they were understood", Command(set!(command.verbose = flag))).short('v').env(&["SBATCH_DEBUG"]),
    option("help", "", "Print the options", Command(set!(command.help = flag))).short('h').alias(&["usage"]),
    option("version", "", "Print the version", Command(set!(command.version = flag))).short('V'),

    no_effect("acctg-freq", "RATE", "labq chooses how often it measures").env(&["SBATCH_ACCTG_FREQ"]),
    no_effect("container-name", "NAME", "each command gets a new container, and the image is fetched only once anyway"),
    no_effect("contiguous", "", NETWORK),
    no_effect("core-spec", "N", TOPOLOGY).short('S').env(&["SBATCH_CORE_SPEC"]),
    no_effect("cores-per-socket", "N", TOPOLOGY),
    no_effect("cpu-freq", "RATE", CLOCKS),
    no_effect("delay-boot", "TIME", "labq never reboots a node").env(&["SBATCH_DELAY_BOOT"]),
    no_effect("consolidate-segments", "", NETWORK),
    no_effect("segment", "N", NETWORK).env(&["SBATCH_SEGMENT_SIZE"]),
    no_effect("spread-segments", "", NETWORK),
    no_effect("stepmgr", "", "the head manages all steps"),
    no_effect("oom-kill-step", "0|1", "a job that runs out of memory always ends as a whole").optional(),
    no_effect("extra", "TEXT", "labq keeps only --comment"),
    no_effect("extra-node-info", "S:C:T", TOPOLOGY).short('B'),
    no_effect("gpu-freq", "RATE", CLOCKS).env(&["SBATCH_GPU_FREQ"]),
    no_effect("gres-flags", "FLAGS", BINDING).env(&["SBATCH_GRES_FLAGS"]),
    no_effect("hint", "HINT", TOPOLOGY).env(&["SLURM_HINT", "SBATCH_HINT"]),
    no_effect("ignore-pbs", "", "#PBS lines are never read").env(&["SBATCH_IGNORE_PBS"]),
    no_effect("mcs-label", "LABEL", "labq has no security labels"),
    no_effect("mem-bind", "TYPE", BINDING).env(&["SBATCH_MEM_BIND"]),
    no_effect("network", "TYPE", NETWORK).env(&["SBATCH_NETWORK"]),
    no_effect("no-kill", "off", "a job ends when any of its nodes fails").short('k').optional().env(&["SBATCH_NO_KILL"]),
    no_effect("ntasks-per-core", "N", TOPOLOGY),
    no_effect("ntasks-per-socket", "N", TOPOLOGY),
    no_effect("overcommit", "", SHARING).short('O').env(&["SBATCH_OVERCOMMIT"]),
    no_effect("oversubscribe", "", SHARING).short('s'),
    no_effect("power", "FLAGS", CLOCKS).env(&["SBATCH_POWER"]),
    no_effect("prefer", "FEATURES", "labq has no optional features; use --constraint to require a feature"),
    no_effect("priority", "N", "the order of the queue is changed with --nice"),
    no_effect("profile", "TYPES", "labq measures every job in the same way").env(&["SBATCH_PROFILE"]),
    no_effect("sockets-per-node", "N", TOPOLOGY),
    no_effect("spread-job", "", "a job uses as few nodes as possible; use --nodes to ask for more").env(&["SBATCH_SPREAD_JOB"]),
    no_effect("switches", "N", NETWORK).env(&["SBATCH_REQ_SWITCH", "SBATCH_WAIT4SWITCH"]),
    no_effect("thread-spec", "N", TOPOLOGY).env(&["SBATCH_THREAD_SPEC"]),
    no_effect("threads-per-core", "N", TOPOLOGY).env(&["SBATCH_THREADS_PER_CORE"]),
    no_effect("time-min", "TIME", "a job always gets its whole --time"),
    no_effect("use-min-nodes", "", "with a range in --nodes, the job gets as many nodes as are free; give one number instead").env(&["SBATCH_USE_MIN_NODES"]),
    no_effect("wait-all-nodes", "0|1", "nodes are never powered down, so all are ready").env(&["SBATCH_WAIT_ALL_NODES"]),
    no_effect("reservation", "NAME", "jobs use their owner's reservations without naming them").env(&["SBATCH_RESERVATION"]),

    refused("batch", "FEATURES", "the script always runs on the job's first node; use --constraint").env(&["SBATCH_BATCH"]),
    refused("bb", "SPEC", BURST_BUFFER),
    refused("bbf", "FILE", BURST_BUFFER),
    refused("cluster-constraint", "FEATURES", "labq does not choose a cluster; name one with --clusters"),
    refused("container", "BUNDLE", "labq runs images, not OCI bundles; use --container-image").env(&["SBATCH_CONTAINER"]),
    refused("container-save", "FILE", "a container's changes end with it; build the image with apptainer build or podman build"),
    refused("gid", "GROUP", IDENTITY),
    refused("container-id", "NAME", "containers have no names in labq; remove the option").env(&["SBATCH_CONTAINER_ID"]),
    refused("gpus-per-socket", "N", "labq does not count sockets; use --gpus-per-node"),
    refused("resources", "NAMES", "labq has no hierarchical resources; remove the option"),
    refused("licenses", "NAMES", "labq does not count licences; limit the jobs with an array's % or with singleton").short('L'),
    refused("reboot", "", "labq never reboots a node; remove the option"),
    refused("uid", "USER", IDENTITY),
];
