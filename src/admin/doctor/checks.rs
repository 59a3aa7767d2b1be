//! What the doctor finds by looking at a node, without running a job.

use super::finding::Finding;
use crate::{
    admin::install,
    api::NodeView,
    model::{Accounts, FaultKind, Gpu, Inventory, SliceMode, units},
    worker::login_filter,
};

/// Each limit, what it does, and what happens without it.
const LIMITS: [(&str, &str, &str); 5] = [
    (
        "memory",
        "a job that exceeds its memory limit is ended",
        "a job can take all of the memory",
    ),
    (
        "cpu",
        "a job gets no more CPU time than it booked",
        "a job can take more CPU time than it booked",
    ),
    (
        "cores",
        "a job stays on its own cores",
        "a job can move to other jobs' cores",
    ),
    (
        "processes",
        "a fork bomb stops at its job's limit",
        "a fork bomb can take the box down",
    ),
    (
        "gpus",
        "a job cannot open a GPU that it was not given",
        "only CUDA_VISIBLE_DEVICES keeps a job off other GPUs, or on AMD ROCR_VISIBLE_DEVICES",
    ),
];

pub fn of_node(node: &NodeView) -> Vec<Finding> {
    let resume = format!("When the cause is gone: `labq node resume {}`.", node.name);
    let mut findings = vec![match &node.reason {
        None => Finding::ok("worker", format!("{} takes jobs", node.name)),
        Some(reason) if node.silent_since.is_some() => {
            Finding::wrong("worker", reason, "Start its worker, and read its log.")
        }
        Some(reason) => Finding::wrong("worker", reason, resume),
    }];
    findings.extend(of_inventory(&node.name, &node.inventory));
    findings
}

/// For this box. `None` where logind does not run.
pub fn of_logout() -> Option<Finding> {
    Some(if install::logout_removes_shared_memory()? {
        Finding::wrong(
            "logout",
            "a user's last logout removes the shared memory of their jobs",
            "Run `sudo labq install`, or set RemoveIPC=no in /etc/systemd/logind.conf and reboot.",
        )
    } else {
        Finding::ok("logout", "a logout leaves the shared memory of jobs alone")
    })
}

pub fn of_inventory(node: &str, inventory: &Inventory) -> Vec<Finding> {
    let is_root = !matches!(inventory.accounts, Accounts::Only(_));
    let mut findings = vec![match &inventory.accounts {
        Accounts::Only(user) => Finding::wrong(
            "users",
            format!("only {user}'s jobs can run"),
            "Run the worker as root.",
        ),
        _ => Finding::ok("users", "each job runs as its owner"),
    }];
    let has_real_gpus = inventory.gpus.iter().any(|gpu| gpu.uuid.is_some());
    for (limit, with, without) in LIMITS
        .into_iter()
        .filter(|(limit, ..)| *limit != "gpus" || has_real_gpus)
    {
        let fix = match (limit, inventory.enforcement.cgroup_version) {
            _ if !is_root => "Run the worker as root.",
            (_, None) => {
                "Mount /sys/fs/cgroup writable. A container needs --privileged; the host is the better place."
            }
            ("gpus", Some(2)) => {
                "Let the worker load BPF programs: it needs CAP_SYS_ADMIN, and CONFIG_CGROUP_BPF in the kernel."
            }
            (_, Some(2)) => {
                "Take cgroup_disable= off the kernel's command line. Without systemd, start the worker in a cgroup of its own."
            }
            _ => {
                "Boot with systemd.unified_cgroup_hierarchy=1, or mount the v1 controller under /sys/fs/cgroup."
            }
        };
        if inventory
            .enforcement
            .limits
            .iter()
            .any(|enforced| enforced == limit)
        {
            findings.push(Finding::ok(limit, with));
        } else {
            findings.push(Finding::wrong(limit, without, fix));
        }
    }
    if inventory
        .enforcement
        .limits
        .iter()
        .any(|limit| limit == login_filter::LIMIT)
    {
        findings.push(Finding::ok(
            "logins",
            "--gpus-only-in-jobs is on: a login cannot compute on the GPUs",
        ));
    } else {
        findings.push(Finding::ok(
            "logins",
            "--gpus-only-in-jobs is off: a login can compute on the GPUs without a job",
        ));
    }
    for problem in &inventory.gpu_problems {
        let fix = "The worker notices by itself when that is fixed.";
        findings.push(Finding::wrong("driver", problem, fix));
    }
    for note in &inventory.gpu_notes {
        findings.push(Finding::ok("gpus", note));
    }
    findings.extend(inventory.gpus.iter().map(|gpu| of_gpu(node, gpu)));
    if inventory.gpus.is_empty() {
        findings.push(Finding::ok("gpus", "it offers none"));
    }
    findings
}

fn of_gpu(node: &str, gpu: &Gpu) -> Finding {
    let index = gpu.index;
    let topic = format!("GPU {index}");
    let Some(model) = &gpu.model else {
        let fix = "Start the worker without --gpus, and it finds the cards by itself.";
        return Finding::wrong(
            &topic,
            "it is declared with --gpus, so labq neither monitors nor isolates it",
            fix,
        );
    };
    let Some(fault) = &gpu.fault else {
        let kind_of_memory = if gpu.unified_memory {
            " of the box's RAM"
        } else {
            ""
        };
        let size = gpu
            .memory_mib
            .map(|mib| format!(" with {}{kind_of_memory}", units::size(mib)));
        let slices = match gpu.slices {
            SliceMode::Watched => "a job over its slice is ended",
            SliceMode::Limited => "the driver limits each slice",
            SliceMode::None => "it is handed out only whole",
        };
        let text = format!(
            "{model}{}; ask for it as {}; {slices}",
            size.unwrap_or_default(),
            gpu.kind
        );
        return Finding::ok(&topic, text);
    };
    let resume = format!("`labq node resume {node} --gpu {index}`");
    let usual_fix = match fault.kind {
        FaultKind::Unsupported | FaultKind::Unreachable => {
            "See `dmesg`. A reboot fixes most such faults.".to_string()
        }
        FaultKind::Missing => {
            format!("Reboot, and check its seating and power. If it is gone for good: {resume}.")
        }
        FaultKind::Sick => format!("Reboot. Or, once you trust it again: {resume}."),
    };
    let fix = fault.mend.clone().unwrap_or(usual_fix);
    Finding::wrong(&topic, format!("{model} {}", fault.text), fix)
}
