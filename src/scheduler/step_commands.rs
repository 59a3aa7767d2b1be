//! Lays out a whole step. Each of its commands goes into its own part of the job, and their ranks are numbered in a row.

use super::step_layout::{Booking, Room, StepLayout, StepMisfit, lay_out_command};
use crate::model::{NodeAllocation, ResourceRequest, Step, StepRequest, shares_of_part};

fn bookings_of<'a>(step: &&'a Step) -> impl Iterator<Item = Booking<'a>> + use<'a> {
    let plan = step.plan.iter().filter(|plan| !plan.request.overlap);
    let booked = step.layout.iter().zip(plan.flat_map(|plan| &plan.parts));
    booked
        .filter(|(share, _)| !share.released)
        .map(|(share, part)| (share.node.as_str(), part))
}

/// `None` while `others` hold what it needs. What the whole allocation could not hold is refused.
pub fn lay_out_step(
    request: &StepRequest,
    job: &ResourceRequest,
    allocation: &[NodeAllocation],
    others: &[&Step],
) -> Result<Option<StepLayout>, StepMisfit> {
    let others: Vec<Booking> = others.iter().flat_map(bookings_of).collect();
    let (mut layout, mut parts) = StepLayout::default();
    for (number, command) in request.commands().enumerate() {
        let asked = command
            .job_part
            .unwrap_or(if job.parts.is_empty() { 0 } else { number });
        if asked >= job.parts.len().max(1) {
            let parts = job.parts.len().max(1);
            return Err(StepMisfit::NoSuchPart { asked, parts });
        }
        // A shell or one of MPI's daemons sees all that the job has on its node.
        let part = job
            .parts
            .get(asked)
            .filter(|_| command.job_part.is_some() || !command.launcher);
        let of_part = shares_of_part(allocation, asked);
        let with_part = allocation
            .iter()
            .filter(|share| of_part.iter().any(|own| own.node == share.node));
        let room = match part {
            Some(part) => Room {
                resources: &part.resources,
                allocation: &of_part,
                cpus_before: with_part.map(|share| share.cpus_before(asked)).collect(),
            },
            None => Room {
                resources: job,
                allocation,
                cpus_before: Vec::new(),
            },
        };
        let siblings = layout.iter().map(|share| share.node.as_str()).zip(&parts);
        let siblings: Vec<Booking> = siblings.filter(|_| !command.overlap).collect();
        let Some((shares, own_parts)) = lay_out_command(command, &room, &siblings, &others)? else {
            return Ok(None);
        };
        if request.further.is_empty() {
            return Ok(Some((shares, own_parts)));
        }
        let ranks_before: u32 = layout.iter().map(|share| share.ranks).sum();
        for (share, part) in shares.into_iter().zip(own_parts) {
            let at = match layout.iter().position(|earlier| earlier.node == share.node) {
                Some(at) => {
                    layout[at].absorb(share);
                    at
                }
                None => {
                    layout.push(share);
                    parts.push(Default::default());
                    parts.len() - 1
                }
            };
            let merged = &mut parts[at];
            merged
                .commands_of_ranks
                .extend(part.ranks.iter().map(|_| number));
            merged
                .ranks
                .extend(part.ranks.iter().map(|rank| rank + ranks_before));
            merged.cpus.extend(part.cpus);
            merged.gpus.extend(part.gpus);
            merged.memory_mib += part.memory_mib;
            merged.gpus_of_ranks.extend(part.gpus_of_ranks);
        }
    }
    // Commands that share one part have each counted all of it.
    for share in &mut layout {
        if let Some(whole) = allocation.iter().find(|whole| whole.node == share.node) {
            share.cpus = share.cpus.min(whole.cpus);
            share.memory_mib = share.memory_mib.min(whole.memory_mib);
        }
    }
    Ok(Some((layout, parts)))
}
