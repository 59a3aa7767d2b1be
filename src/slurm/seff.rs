//! `seff`: compares what a job used with what it was given. Slurm's lines come first, and then those on GPUs and labq's
//! advice.

use super::{
    arguments::{self, Arguments},
    failure::{CommandResult, Failure},
    format::duration,
    ids::{self, Id},
    job::Job,
    session::Session,
    users,
};
use crate::{
    api::{ListQuery, UsageView},
    model::{State, units},
    options::OptionSpec,
    terminal,
};

pub const USAGE: &str = "Compare what a job used with what it was given\n\nUsage: seff JOB";

pub static OPTIONS: &[OptionSpec] = &[arguments::HELP.short('h'), arguments::VERSION];

fn size(mib: f64) -> String {
    if mib < 1024.0 {
        format!("{mib:.2} MB")
    } else {
        format!("{:.2} GB", mib / 1024.0)
    }
}

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or("unknown".to_string())
}

fn lines(job: &Job, view: &UsageView) -> Vec<String> {
    let mut lines = vec![format!("Job ID: {}", job.id)];
    if job.array.is_some() {
        lines.push(format!("Array Job ID: {}", job.full_id()));
    }
    let exit = job
        .exit_code
        .map(|code| format!(" (exit code {code})"))
        .unwrap_or_default();
    lines.extend([
        format!("Cluster: {}", job.settings.cluster_name),
        format!("User/Group: {}/{}", job.user, users::find(&job.user).group),
        format!("State: {}{exit}", job.state),
    ]);
    match job.node_count() {
        1 => lines.extend(if job.cpus == 1 {
            vec!["Cores: 1".into()]
        } else {
            vec!["Nodes: 1".into(), format!("Cores per node: {}", job.cpus)]
        }),
        nodes => lines.extend([
            format!("Nodes: {nodes}"),
            format!("Cores per node: {}", job.cpus / nodes.max(1)),
        ]),
    }
    let efficiency = match &view.efficiency {
        Some(efficiency) if job.state != State::Pending => efficiency,
        _ => {
            lines.push(format!(
                "Efficiency not available for jobs in the {} state.",
                job.state
            ));
            return lines;
        }
    };
    let usage = &job.usage;
    let core_time = duration(efficiency.seconds * efficiency.cpus);
    let peak = usage.peak_memory_kib.map(|kib| kib as f64 / 1024.0);
    let memory = efficiency.memory_mib as f64;
    lines.extend([
        format!(
            "CPU Utilized: {}",
            or_unknown(usage.cpu_ms().map(|millis| duration((millis + 500) / 1000)))
        ),
        format!(
            "CPU Efficiency: {} of {core_time} core-walltime",
            or_unknown(efficiency.cpu.map(|part| format!("{:.2}%", part * 100.0)))
        ),
        format!("Job Wall-clock time: {}", duration(efficiency.seconds)),
        format!("Memory Utilized: {}", or_unknown(peak.map(size))),
        format!(
            "Memory Efficiency: {} of {}",
            or_unknown(peak.map(|mib| format!("{:.2}%", mib / memory.max(1.0) * 100.0))),
            size(memory)
        ),
    ]);
    if efficiency.gpus > 0 {
        let busy = or_unknown(efficiency.gpu.map(|part| format!("{:.2}%", part * 100.0)));
        lines.extend([
            format!(
                "GPU Efficiency: {busy} of {}",
                units::counted(efficiency.gpus, "GPU")
            ),
            format!(
                "GPU Memory Utilized: {}",
                or_unknown(efficiency.peak_gpu_memory_mib.map(|mib| size(mib as f64)))
            ),
        ]);
    }
    lines.extend(view.advice.iter().map(|advice| format!("Advice: {advice}")));
    lines.extend(
        view.failures
            .iter()
            .filter_map(|group| Some(format!("Advice: {}", group.diagnosis.as_ref()?))),
    );
    lines
}

pub async fn run(arguments: &Arguments) -> CommandResult {
    let [word] = &arguments.operands[..] else {
        return Err("name one job, as in: seff 12".to_string().into());
    };
    let ids = Id::parse_list(word)?;
    let session = Session::open(arguments).await?;
    let jobs = session
        .jobs(&ids::selectors(&ids), ListQuery::default())
        .await?;
    // As in Slurm, an array's number alone means the task that has it for its own id.
    let own = jobs.iter().find(|job| {
        ids.iter()
            .any(|id| id.job.indices.is_none() && id.job.id == job.id)
    });
    let job = own.or(jobs.first()).ok_or_else(Failure::no_such_job)?;
    let view = session.client.usage(&job.label).await?;
    for line in lines(job, &view).iter() {
        terminal::println(&terminal::sanitize(line));
    }
    Ok(0)
}
