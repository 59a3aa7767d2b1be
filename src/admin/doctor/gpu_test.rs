//! `labq doctor --gpu-test`: two rounds of jobs, each with one job for every free card.
//!
//! No option names a card, so the jobs of a round all run at once, and each keeps the others off its own. In the first
//! round they have whole cards. In the second, each has a slice that fills most of its card, and goes over it.

use super::{finding::Finding, test_job::TestJob};
use crate::{
    api::{GpuCondition, GpuView, NodeView},
    client::{Client, Error},
    gpu::card_test::{Observed, SLICE_MARGIN_MIB, TEST_MIB},
    model::{SliceMode, State, units},
    terminal,
};
use std::{
    cmp::Reverse,
    time::{Duration, Instant},
};

const ROUND_TIMEOUT: Duration = Duration::from_secs(40);
const PAUSE: Duration = Duration::from_millis(250);
/// What a slice leaves of its card, so that only the slice can be what stops the job.
const SPARE_MIB: u64 = 2048;
const SMALLEST_SLICE_MIB: u64 = SLICE_MARGIN_MIB + TEST_MIB;
const REPORT_IT: &str =
    "If CUDA programs work on this box outside labq, please report this output as a bug.";

pub async fn run(client: &Client, node: &NodeView) -> Result<Vec<Finding>, Error> {
    let inventory = &node.inventory;
    let cgroups = inventory
        .enforcement
        .cgroup_version
        .map_or("no cgroups".into(), |version| format!("cgroup v{version}"));
    let worker = format!(
        "{} runs release {} on {}, with {cgroups}",
        node.name, inventory.version, inventory.architecture
    );
    let mut findings = vec![Finding::ok("GPU test", worker)];
    let mut free = Vec::new();
    for card in cards_of(client, &node.name).await? {
        if card.state == GpuCondition::Free && card.gpu.uuid.is_some() {
            free.push(card);
        } else {
            let text = format!(
                "was not tested, since it is {}",
                if card.gpu.uuid.is_some() {
                    card.state.to_string()
                } else {
                    "only declared".into()
                }
            );
            findings.push(Finding::wrong(
                &topic(card.gpu.index),
                text,
                "Run the test again once labq has it free.",
            ));
        }
    }
    if free.is_empty() {
        findings.push(Finding::wrong(
            "GPU test",
            "there is no free card to test",
            "See `labq gpus`.",
        ));
        return Ok(findings);
    }
    terminal::eprintln(&format!(
        "Testing {} of {}, which takes up to a minute.",
        units::counted(free.len() as u64, "GPU"),
        node.name
    ));

    let requests = free
        .iter()
        .map(|card| (format!("--gpus={}:1", card.gpu.kind), "whole".to_string()));
    let is_done = |job: &TestJob, card: &GpuView| has_computed(job) && is_measured(job, card);
    let (jobs, cards) = run_round(client, &node.name, requests.collect(), is_done).await?;
    let mut observed = jobs.iter().flat_map(|job| &job.observed);
    if let Some(Observed::Software(versions)) = observed.next() {
        findings.push(Finding::ok("GPU test", versions));
    }
    let mut slices = Vec::new();
    for job in &jobs {
        let Some(card) = card_of(job, &cards) else {
            findings.push(not_started(job));
            continue;
        };
        findings.extend(judge_whole_card(job, card));
        let before = free
            .iter()
            .find(|before| before.gpu.index == card.gpu.index);
        if has_computed(job) {
            slices.extend(before.and_then(slice_for));
        }
    }

    // The largest go first, since a small slice would fit on a large card too.
    slices.sort_by_key(|&mib| Reverse(mib));
    let requests = slices
        .iter()
        .map(|mib| (format!("--gpu-mem={mib}M"), mib.to_string()));
    let is_done = |job: &TestJob, _: &GpuView| was_allowed_over_slice(job) == Some(false);
    let (jobs, cards) = run_round(client, &node.name, requests.collect(), is_done).await?;
    for job in &jobs {
        findings.push(match card_of(job, &cards) {
            Some(card) => judge_slice(job, card),
            None => not_started(job),
        });
    }
    Ok(findings)
}

async fn cards_of(client: &Client, node: &str) -> Result<Vec<GpuView>, Error> {
    let mut cards = client.gpus().await?;
    cards.retain(|card| card.node == node);
    Ok(cards)
}

fn card_of<'a>(job: &TestJob, cards: &'a [GpuView]) -> Option<&'a GpuView> {
    cards.iter().find(|card| Some(card.gpu.index) == job.card())
}

fn topic(index: u32) -> String {
    format!("GPU {index}")
}

/// Returns the jobs and the cards as they were last seen, once the jobs have ended.
async fn run_round(
    client: &Client,
    node: &str,
    requests: Vec<(String, String)>,
    is_done: impl Fn(&TestJob, &GpuView) -> bool,
) -> Result<(Vec<TestJob>, Vec<GpuView>), Error> {
    let mut jobs = Vec::new();
    let watched: Result<Vec<GpuView>, Error> = async {
        for (gpus, mode) in requests {
            jobs.push(TestJob::submit(client, node, gpus, mode).await?);
        }
        let began = Instant::now();
        loop {
            for job in &mut jobs {
                job.refresh(client).await?;
            }
            let cards = cards_of(client, node).await?;
            let is_over = |job: &TestJob| {
                job.has_given_up() || card_of(job, &cards).is_some_and(|card| is_done(job, card))
            };
            if jobs.iter().all(is_over) || began.elapsed() > ROUND_TIMEOUT {
                return Ok(cards);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
    .await;
    for job in &jobs {
        job.cancel(client).await;
    }
    let cards = watched?;
    for job in &jobs {
        // A job that is stuck in the driver never ends.
        _ = tokio::time::timeout(ROUND_TIMEOUT / 4, client.wait(&job.view.label, 1.0, |_| ()))
            .await;
    }
    jobs.sort_by_key(TestJob::card);
    Ok((jobs, cards))
}

fn not_started(job: &TestJob) -> Finding {
    Finding::wrong(
        "GPU test",
        job.trouble(),
        "Run the test again when jobs can start there.",
    )
}

fn has_computed(job: &TestJob) -> bool {
    matches!(job.observed.last(), Some(Observed::Computed))
}

fn measured_memory_mib(job: &TestJob, card: &GpuView) -> Option<u64> {
    let own = card
        .jobs
        .iter()
        .find(|other| other.label == job.view.label)?;
    own.used_memory_mib
}

/// A MIG instance reports no load.
fn is_measured(job: &TestJob, card: &GpuView) -> bool {
    measured_memory_mib(job, card) >= Some(TEST_MIB) && card.utilization != Some(0)
}

fn judge_whole_card(job: &TestJob, card: &GpuView) -> Vec<Finding> {
    let topic = topic(card.gpu.index);
    if let Some(Observed::Unsupported) = job.observed.last() {
        let text = "was not tested, since the test computes only through CUDA";
        return vec![Finding::wrong(
            &topic,
            text,
            "Try a program of your own with `labq run --gpus 1`.",
        )];
    }
    if !has_computed(job) {
        return vec![Finding::wrong(
            &topic,
            format!("does not compute: {}", job.trouble()),
            REPORT_IT,
        )];
    }
    let mut findings = vec![Finding::ok(&topic, "computes, and its results are right")];
    for observed in &job.observed {
        findings.push(match observed {
            Observed::Visible { as_given: 1, unrestricted: 1 } => Finding::ok(&topic, "its job sees no other card"),
            Observed::Visible { as_given, unrestricted } => Finding::wrong(
                &topic,
                format!("its job sees {as_given} with its variables, and {unrestricted} without them, where it has one card"),
                "See the line about gpus above. If that is ok, please report this output as a bug.",
            ),
            _ => continue,
        });
    }
    let memory = measured_memory_mib(job, card).map_or("an unknown amount".into(), units::size);
    let load = card
        .utilization
        .map_or("an unknown load".into(), |percent| {
            format!("{percent}% load")
        });
    let text = format!("its job is measured with {memory} and {load}");
    findings.push(if is_measured(job, card) {
        Finding::ok(&topic, text)
    } else {
        let text = format!("{text}, though it has {} and works", units::size(TEST_MIB));
        Finding::wrong(&topic, text, "A worker in a container needs --pid=host. Otherwise, please report this output as a bug.")
    });
    findings
}

/// `None` for a card that is handed out only whole, or is too small for the test.
fn slice_for(card: &GpuView) -> Option<u64> {
    if card.gpu.slices == SliceMode::None {
        return None;
    }
    if card.gpu.unified_memory {
        // There is only one such GPU, and the RAM has other users.
        return Some(SMALLEST_SLICE_MIB);
    }
    let taken_mib = card.used_memory_mib.unwrap_or(0) + SPARE_MIB;
    let mib = card.gpu.usable_memory_mib()?.checked_sub(taken_mib)?;
    (mib >= SMALLEST_SLICE_MIB).then_some(mib)
}

fn was_allowed_over_slice(job: &TestJob) -> Option<bool> {
    match job.observed.last()? {
        Observed::OverSlice { was_allowed } => Some(*was_allowed),
        _ => None,
    }
}

fn judge_slice(job: &TestJob, card: &GpuView) -> Finding {
    let topic = topic(card.gpu.index);
    let was_allowed = was_allowed_over_slice(job);
    if was_allowed == Some(false) {
        Finding::ok(&topic, "the driver refuses a job more than its slice")
    } else if was_allowed == Some(true) && card.gpu.slices == SliceMode::Limited {
        let text = "the driver let a job go over its slice, though it offers a limit";
        Finding::wrong(
            &topic,
            text,
            "See the worker's log, and please report this output as a bug.",
        )
    } else if job.view.state == State::OutOfMemory && was_allowed == Some(true) {
        Finding::ok(&topic, "a job that goes over its slice is ended")
    } else {
        Finding::wrong(
            &topic,
            format!("was not seen to hold a job to its slice: {}", job.trouble()),
            REPORT_IT,
        )
    }
}
