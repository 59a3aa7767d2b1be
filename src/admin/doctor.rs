//! `labq doctor`: lists what a box enforces, what it cannot, and how to fix that. It asks the head about the node, and
//! examines this box itself if the head does not know it.

use crate::{
    api::NodeView,
    client::{Client, CommandResult, Error, Format, Patience},
    model::{Accounts, FaultKind, Gpu, Inventory, units},
    sys::places,
    terminal, worker,
};

#[derive(clap::Args)]
pub struct Flags {
    /// Another node than this box
    #[arg(value_name = "NODE")]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Finding {
    topic: String,
    text: String,
    /// Null if all is well.
    #[serde(rename = "mend")]
    fix: Option<String>,
}

fn finding(topic: &str, text: impl Into<String>, fix: Option<&str>) -> Finding {
    Finding {
        topic: topic.to_string(),
        text: text.into(),
        fix: fix.map(String::from),
    }
}

/// Each limit, what it does, and what happens without it.
const LIMITS: [(&str, &str, &str); 5] = [
    (
        "memory",
        "a job that passes its memory is ended",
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
        "only CUDA_VISIBLE_DEVICES keeps a job off other GPUs",
    ),
];

/// Exits with 1 if anything needs fixing.
pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let client = client.clone().with_patience(Patience::None);
    let findings = match flags.node {
        Some(name) => check_node(&client.node(&name).await?),
        None => {
            let here = |nodes: Vec<NodeView>| {
                nodes
                    .into_iter()
                    .find(|node| node.inventory.hostname == places::hostname())
            };
            match client.nodes().await.map(here) {
                Ok(Some(node)) => check_node(&node),
                Ok(None) => {
                    check_this_box("the head knows no worker on this box".to_string()).await?
                }
                Err(error) => check_this_box(error.to_string()).await?,
            }
        }
    };
    flags.format.print(&findings, |findings| print(findings))?;
    Ok(findings.iter().any(|finding| finding.fix.is_some()).into())
}

fn print(findings: &[Finding]) {
    let mut rows = Vec::new();
    for Finding { topic, text, fix } in findings {
        let mark = if fix.is_some() { "FIX" } else { "ok" };
        rows.push(vec![mark.to_string(), topic.clone(), text.clone()]);
        if let Some(fix) = fix {
            rows.push(vec![String::new(), String::new(), fix.clone()]);
        }
    }
    terminal::write(terminal::columns(&rows).as_bytes());
}

fn check_node(node: &NodeView) -> Vec<Finding> {
    let resume = format!("When the cause is gone: `labq node resume {}`.", node.name);
    let worker = match &node.reason {
        None => finding("worker", format!("{} takes jobs", node.name), None),
        Some(reason) if node.silent_since.is_some() => finding(
            "worker",
            reason,
            Some("Start its worker, and read its log."),
        ),
        Some(reason) => finding("worker", reason, Some(&resume)),
    };
    [worker]
        .into_iter()
        .chain(check_inventory(&node.name, &node.inventory))
        .collect()
}

async fn check_this_box(why: String) -> Result<Vec<Finding>, Error> {
    let inventory = worker::examine()
        .await
        .map_err(|error| crate::model::Refusal::invalid(format!("{error:#}")))?;
    let fix = format!(
        "Start one with `labq --worker`. Run by {}, it would find what follows.",
        places::own_user()
    );
    Ok([finding("worker", why, Some(&fix))]
        .into_iter()
        .chain(check_inventory("NODE", &inventory))
        .collect())
}

fn check_inventory(node: &str, inventory: &Inventory) -> Vec<Finding> {
    let is_root = !matches!(inventory.accounts, Accounts::Only(_));
    let mut findings = vec![match &inventory.accounts {
        Accounts::Only(user) => finding(
            "users",
            format!("only {user}'s jobs can run"),
            Some("Run the worker as root."),
        ),
        _ => finding("users", "each job runs as its owner", None),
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
            findings.push(finding(limit, with, None));
        } else {
            findings.push(finding(limit, without, Some(fix)));
        }
    }
    for problem in &inventory.gpu_problems {
        let fix = if problem.ends_with("not supported") {
            None
        } else {
            Some("The worker notices by itself when that is mended.")
        };
        findings.push(finding("driver", problem, fix));
    }
    findings.extend(inventory.gpus.iter().map(|gpu| check_gpu(node, gpu)));
    if inventory.gpus.is_empty() {
        findings.push(finding("gpus", "it offers none", None));
    }
    findings
}

fn check_gpu(node: &str, gpu: &Gpu) -> Finding {
    let index = gpu.index;
    let topic = format!("GPU {}", gpu.index);
    let Some(model) = &gpu.model else {
        let fix = "Start the worker without --gpus, and it finds NVIDIA cards by itself.";
        return finding(
            &topic,
            "it is declared, so it is neither watched nor isolated",
            Some(fix),
        );
    };
    let Some(fault) = &gpu.fault else {
        let size = gpu
            .memory_mib
            .map(|mib| format!(" with {}", units::size(mib)))
            .unwrap_or_default();
        return finding(
            &topic,
            format!("{model}{size}; ask for it as {}", gpu.kind),
            None,
        );
    };
    let resume = format!("`labq node resume {node} --gpu {index}`");
    let fix = match fault.kind {
        FaultKind::Unsupported => {
            format!("Stop the worker, run `nvidia-smi -i {index} -mig 0`, and start it again.")
        }
        FaultKind::Unreachable => {
            "See `nvidia-smi` and `dmesg`. A reboot mends most such faults.".to_string()
        }
        FaultKind::Missing => {
            format!("Reboot, and check its seating and power. If it is gone for good: {resume}.")
        }
        FaultKind::Sick => format!("Reboot. Or, once you trust it again: {resume}."),
    };
    finding(&topic, format!("{model} {}", fault.text), Some(&fix))
}
