//! The JSON records of jobs and steps. Slurm's controller and its accounting each have their own.

use super::{epoch, limit, number, record, set, text};
use crate::{
    api::StepView,
    model::{Memory, NodeAllocation, State, Usage, hostlist, node_list, signals},
    slurm::{
        format::NULL,
        ids,
        job::{self, Job},
        node::gres_in_use,
        step::Step,
        tres::Tres,
        users,
    },
};
use serde_json::{Value, json};

fn exit_code(state: State, (status, signal): (i32, i32)) -> Value {
    let word = match (status, signal) {
        (0, 0) if !state.is_final() && state != State::Running => "PENDING",
        (0, 0) => "SUCCESS",
        (_, 0) => "ERROR",
        _ => "SIGNALED",
    };
    let signal = Some(signal).filter(|&signal| signal > 0);
    record! {
        "status": [word],
        "return_code": number(signal.is_none().then_some(status)),
        "signal/id": number(signal),
        "signal/name": text(signal.map(signals::name)).trim_start_matches("SIG"),
    }
}

/// Slurm keeps some of labq's states as flags beside another.
fn states(state: State) -> Vec<String> {
    match state {
        State::Completing => vec!["RUNNING".into(), state.to_string()],
        _ => vec![state.to_string()],
    }
}

fn resources(job: &Job) -> Value {
    if job.allocation.is_empty() {
        return json!({});
    }
    let of_node = |(index, share): (usize, &NodeAllocation)| {
        record! {
            "index": index,
            "name": share.node,
            "cpus/count": share.cpus,
            "cpus/used": share.cpus,
            "memory/allocated": share.memory_mib,
            "memory/used": share.memory_mib,
            "sockets": json!([]),
        }
    };
    record! {
        "select_type": ["CPU", "MEMORY"],
        "cpus": job.cpus,
        "threads_per_core": number(None::<u32>),
        "nodes/count": job.allocation.len(),
        "nodes/list": job.nodes,
        "nodes/whole": job.request.resources.exclusive,
        "nodes/allocation": Vec::from_iter(job.allocation.iter().enumerate().map(of_node)),
    }
}

/// By the node and by the CPU.
fn memory(job: &Job) -> [Value; 2] {
    let (unit, mib) = job.min_memory();
    let is_per_gpu = matches!(job.request.resources.memory, Some(Memory::PerGpu(_)));
    ["Node", "CPU"].map(|own| number(Some(mib).filter(|_| own == unit && !is_per_gpu)))
}

fn submit_line(job: &Job) -> String {
    let program = if job.request.interactive {
        "srun"
    } else {
        "sbatch"
    };
    text(job.command().map(|command| format!("{program} {command}")))
}

/// As squeue and scontrol give it.
pub fn queued_job(job: &Job) -> Value {
    let (request, asked) = (&job.request, &job.request.resources);
    let ids = users::find(&job.user);
    let tasks = job.task_ids().unwrap_or_default();
    let index = tasks.parse::<u32>().ok();
    let [per_node, per_cpu] = memory(job);
    let [
        cpus_per_gpu,
        memory_per_gpu,
        per_job,
        gpus_per_node,
        per_task,
    ] = job
        .gpu_terms()
        .map(|(_, term)| text(term).replace("gres:", "gres/"));
    let with_gpus = job.allocation.iter().filter(|share| !share.gpus.is_empty());
    let gpus =
        with_gpus.map(|share| gres_in_use(share.gpu_type.as_deref().unwrap_or("gpu"), &share.gpus));
    let expected_nodes = job
        .queue_position
        .as_ref()
        .and_then(|place| place.expected_nodes.as_ref());
    record! {
        "job_id": job.id,
        "name": job.name,
        "cluster": job.settings.cluster_name,
        "user_name": job.user,
        "user_id": ids.uid,
        "group_name": ids.group,
        "group_id": ids.gid,
        "account": text(request.account.as_ref()),
        "qos": job.qos(),
        "wckey": text(request.wckey.as_ref()),
        "comment": text(request.comment.as_ref()),
        "partition": job.partition,
        "array_job_id": set(job.array.as_ref().map_or(0, |array| array.job_id)),
        "array_task_id": number(index),
        "array_task_string": if index.is_some() { "" } else { &tasks },
        "array_max_tasks": set(job.throttle().unwrap_or(0)),
        "het_job_id": set(job.part.map_or(0, |_| job.id)),
        "het_job_id_set": text(job.part.map(|_| job.id)),
        "het_job_offset": set(job.part.map_or(0, |(number, _)| number)),
        "job_state": states(job.state),
        "state_reason": job.reason_code(),
        "state_description": text(job.reason.as_ref().map(|reason| &reason.text)),
        "exit_code": exit_code(job.state, job.exit()),
        "derived_exit_code": exit_code(job.state, (0, 0)),
        "dependency": job.dependency().replace(NULL, ""),
        "hold": job.hold.is_some(),
        "priority": set(job.priority()),
        "nice": request.nice,
        "requeue": !request.no_requeue,
        "restart_cnt": job.restarts(),
        "flags": json!([]),
        "submit_time": set(job.submitted_at.epoch_seconds()),
        "eligible_time": set(epoch(job.eligible_at())),
        "accrue_time": set(epoch(job.eligible_at())),
        "start_time": set(epoch(job.expected_start())),
        "end_time": set(epoch(job.expected_end())),
        "suspend_time": set(0),
        "deadline": set(epoch(request.deadline)),
        "time_limit": limit(job.limit()),
        "nodes": job.nodes,
        "batch_host": text(job.batch_host()),
        "batch_flag": !request.interactive,
        "allocating_node": text(request.submit_host.as_ref()),
        "scheduled_nodes": text(expected_nodes),
        "required_nodes": hostlist::compress(&asked.nodelist),
        "excluded_nodes": hostlist::compress(&asked.exclude),
        "features": text(asked.constraint.as_ref()),
        "licenses": "",
        "resv_name": "",
        "job_resources": resources(job),
        "node_count": set(job.node_count()),
        "cpus": set(job.cpus),
        "tasks": set(job.ranks()),
        "tasks_per_node": set(asked.ranks_per_node.unwrap_or(0)),
        "cpus_per_task": set(job.cpus_per_rank()),
        "minimum_cpus_per_node": set(job.min_cpus_per_node()),
        "minimum_tmp_disk_per_node": set(asked.tmp_mib),
        "memory_per_node": per_node,
        "memory_per_cpu": per_cpu,
        "billable_tres": set(job.cpus),
        "cpus_per_tres": cpus_per_gpu,
        "memory_per_tres": memory_per_gpu,
        "tres_per_job": per_job,
        "tres_per_node": gpus_per_node,
        "tres_per_task": per_task,
        "tres_req_str": job.requested().in_controller_order(job.units),
        "tres_alloc_str": if job.allocation.is_empty() { String::new() } else { job.tres() },
        "gres_detail": Vec::from_iter(gpus),
        "container": text(request.container.as_ref().map(|container| &container.image)),
        "command": text(job.command()),
        "submit_line": submit_line(job),
        "current_working_directory": job.work_dir(),
        "standard_input": job.stdin,
        "standard_output": job.stdout,
        "standard_error": job.stderr,
        "stdin_expanded": job.stdin,
        "stdout_expanded": job.stdout,
        "stderr_expanded": job.stderr,
        "mail_type": request.mail_types,
        "mail_user": request.mail_user.as_ref().unwrap_or(&job.user),
    }
}

pub fn running_step(step: &Step) -> Value {
    let run = &step.view.run;
    record! {
        "id": step.id(),
        "name": step.view.name,
        "cluster": step.job.settings.cluster_name,
        "user": step.job.user,
        "partition": step.job.partition,
        "state": states(run.state),
        "nodes": step.nodes(),
        "number_cpus": step.tres().cpus,
        "number_tasks": step.ranks(),
        "time/start": set(run.started_at.epoch_seconds()),
        "time/running": set(run.elapsed),
        "tres/allocation": step.tres().in_controller_order(step.job.units),
    }
}

/// With the ids that Slurm's database gives them.
fn amounts(tres: &Tres) -> Vec<Value> {
    let all = [
        (1, "cpu", "", u64::from(tres.cpus)),
        (2, "mem", "", tres.memory_mib),
        (4, "node", "", tres.nodes.into()),
        (5, "billing", "", tres.cpus.into()),
        (1001, "gres", "gpu", tres.gpus.into()),
    ];
    let some = all.into_iter().filter(|&(.., count)| count > 0);
    some.map(
        |(id, kind, name, count)| json!({ "type": kind, "name": name, "id": id, "count": count }),
    )
    .collect()
}

fn with_cpu_time(mut record: Value, usage: &Usage) -> Value {
    let kinds = [
        ("user", usage.user_cpu_ms),
        ("system", usage.system_cpu_ms),
        ("total", usage.cpu_ms()),
    ];
    for (kind, millis) in kinds {
        let millis = millis.unwrap_or(0);
        record["time"][kind] =
            json!({ "seconds": millis / 1000, "microseconds": millis % 1000 * 1000 });
    }
    record
}

fn past_step(job: &Job, step: &StepView) -> Value {
    let run = &step.run;
    // Slurm files what a step has used under "requested", and its memory in bytes.
    let peak = run.usage.peak_memory_kib;
    let used = Vec::from_iter(
        peak.map(|kib| json!({ "type": "mem", "name": "", "id": 2, "count": kib * 1024 })),
    );
    let record = record! {
        "step/id": format!("{}.{}", job.id, ids::step_suffix(step)),
        "step/name": step.name,
        "state": states(run.state),
        "exit_code": exit_code(run.state, job::exit(run.state, run.exit_code, run.signal)),
        "nodes/count": run.allocation.len(),
        "nodes/range": node_list(&run.allocation),
        "nodes/list": Vec::from_iter(run.allocation.iter().map(|share| &share.node)),
        "tasks/count": run.allocation.iter().map(|share| share.ranks).sum::<u32>(),
        "time/start": set(run.started_at.epoch_seconds()),
        "time/end": set(epoch(run.ended_at)),
        "time/elapsed": run.elapsed,
        "time/suspended": 0,
        "tres/allocated": amounts(&Tres::of(&run.allocation)),
        "tres/requested/max": used,
        "tres/requested/total": used,
    };
    with_cpu_time(record, &run.usage)
}

/// As sacct gives it.
pub fn past_job<'a>(job: &Job, steps: impl Iterator<Item = &'a StepView>) -> Value {
    let request = &job.request;
    let tasks = job.task_ids().unwrap_or_default();
    let index = tasks.parse::<u32>().ok();
    let [per_node, per_cpu] = memory(job);
    let waited = job
        .eligible_at()
        .map(|eligible| job.start().unwrap_or(job.now).seconds_since(eligible));
    let record = record! {
        "job_id": job.id,
        "name": job.name,
        "cluster": job.settings.cluster_name,
        "user": job.user,
        "group": users::find(&job.user).group,
        "account": text(request.account.as_ref()),
        "association/user": job.user,
        "association/account": text(request.account.as_ref()),
        "association/cluster": job.settings.cluster_name,
        "qos": job.qos(),
        "wckey/wckey": text(request.wckey.as_ref()),
        "comment/job": text(request.comment.as_ref()),
        "partition": job.partition,
        "array/job_id": job.array.as_ref().map_or(0, |array| array.job_id),
        "array/task_id": number(index),
        "array/task": if index.is_some() { "" } else { &tasks },
        "array/limits/max/running/tasks": job.throttle().unwrap_or(0),
        "het/job_id": job.part.map_or(0, |_| job.id),
        "het/job_offset": number(job.part.map(|(number, _)| number)),
        "state/current": states(job.state),
        "state/reason": job.reason_code(),
        "exit_code": exit_code(job.state, job.exit()),
        "derived_exit_code": exit_code(job.state, (0, 0)),
        "kill_request_user": text(job.ended_by.as_ref()),
        "hold": job.hold.is_some(),
        "priority": set(job.priority()),
        "restart_cnt": job.restarts(),
        "flags": json!([]),
        "time/submission": job.submit_time().epoch_seconds(),
        "time/eligible": epoch(job.eligible_at()),
        "time/start": epoch(job.started_at),
        "time/end": epoch(job.ended_at),
        "time/elapsed": job.seconds_used(),
        "time/planned": number(waited),
        "time/suspended": 0,
        "time/limit": limit(job.limit()),
        "nodes": if job.nodes.is_empty() { "None assigned" } else { &job.nodes },
        "allocation_nodes": job.allocation.len(),
        "constraints": text(request.resources.constraint.as_ref()),
        "required/CPUs": job.requested().cpus,
        "required/memory_per_node": per_node,
        "required/memory_per_cpu": per_cpu,
        "tres/requested": amounts(&job.requested()),
        "tres/allocated": amounts(&Tres::of(&job.allocation)),
        "container": text(request.container.as_ref().map(|container| &container.image)),
        "submit_line": submit_line(job),
        "working_directory": job.work_dir(),
        "stdin": job.stdin,
        "stdout": job.stdout,
        "stderr": job.stderr,
        "stdin_expanded": job.stdin,
        "stdout_expanded": job.stdout,
        "stderr_expanded": job.stderr,
        "steps": Vec::from_iter(steps.map(|step| past_step(job, step))),
    };
    with_cpu_time(record, &job.usage)
}
