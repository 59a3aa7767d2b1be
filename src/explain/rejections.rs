//! The cluster's answers to commands: the refusal for each rejection, and notices about what was accepted.

use super::{
    infeasible::{infeasible, step_misfit},
    limits::{limit_reason, quota_rule},
    reservations::{reserved_for, reserved_hardware},
};
use crate::{
    cluster::{Applied, Rejection, Unchangeable, UrgentCommand, gpu_split},
    model::{Code, Refusal, ResourceRequest, RuleKind, Selector, units},
    scheduler::ExtensionObstacle,
};

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Refusal {
        use Code::{
            AlreadyEnded, BadDependency, Conflict, Forbidden, Invalid, NotFound, TimeLimit,
            TooMany, Unavailable,
        };
        match rejection {
            Rejection::Refused(refusal) => refusal,
            Rejection::NoSuchJob(job) => Refusal::no_job(job),
            Rejection::NotOwner { job, owner } => Refusal::not_owner(job, &owner),
            Rejection::NodeUnreachable { job, node, command } => {
                let what = match command {
                    UrgentCommand::Signal => "the signal",
                    UrgentCommand::Extension => "the extension",
                };
                Unavailable.because(format!(
                    "job {job} runs on {node}, which is unreachable, so {what} might come too late; nothing was done. \
                     Try again once `labq nodes` shows that it is back"
                ))
            }

            Rejection::KeyReused(job) => {
                Conflict.because(format!("that Idempotency-Key was used for another job, {job}; use a new one"))
            }
            Rejection::TooManyJobs { user, most } => TooMany.because(format!(
                "{user} has {most} unfinished jobs, which is the limit (`max_jobs_per_user`); wait, cancel some, or \
                 use an array"
            )),
            Rejection::NoSuchSnapshot { user, digest } => unknown_snapshot(&user, &digest),
            Rejection::NegativeNice => Forbidden.because("only an admin may set a negative --nice; use 0 or more"),
            Rejection::NoSuchCluster { name, own, known } if known.is_empty() => Invalid.because(format!(
                "there is no cluster {name:?}; this cluster is {own}, and an admin adds others as [clusters.NAME]"
            )),
            Rejection::NoSuchCluster { name, own, known } => Invalid.because(format!(
                "there is no cluster {name:?}; this cluster is {own}, and jobs can also go to {}",
                known.join(", ")
            )),
            Rejection::NotForOtherClusters { what, cluster } => Invalid.because(format!(
                "{what} cannot go to {cluster}; do without it, or keep the job in the lab"
            )),
            Rejection::OnOtherCluster(job, cluster) => Conflict.because(format!(
                "job {job} has gone to {cluster}, where labq can only follow or cancel it; use Slurm's commands there"
            )),
            Rejection::NoSuchPartition { name, known } => Code::UnknownPartition
                .because(format!("there is no partition {name:?}; use one of {}, or name none", known.join(", "))),
            Rejection::PartitionClosed { partition, user } => {
                Forbidden.because(format!("partition {partition} is not open to {user}; use another, or ask an admin"))
            }
            Rejection::TimeTooLong { partition, asked, most } => TimeLimit.because(format!(
                "the job asks for {}; partition {partition} allows at most {}. Shorten --time, or use another partition",
                units::duration(asked),
                units::duration(most)
            )),
            Rejection::DeadlineTooSoon => {
                Invalid.because("the job cannot end before its --deadline; set a later deadline, or shorten --time")
            }
            Rejection::AccountClosed { account, user } => {
                Forbidden.because(format!("{user} may not charge the account {account}; name another account, or \
                    leave out --account"))
            }
            Rejection::OverQuota(rule) => {
                Code::Unsatisfiable.because(format!("{}; ask for less, or submit with --preemptible", quota_rule(&rule)))
            }
            Rejection::Infeasible(why) => infeasible(&why),
            Rejection::DependsOnUnknownJob(term) => {
                BadDependency.because(format!("dependency {term}: {}", Refusal::no_job(term.target())))
            }
            Rejection::CircularDependency(term) => {
                BadDependency.because(format!("dependency {term} is circular; name another job"))
            }
            Rejection::MissingIndices(term, indices) => {
                BadDependency.because(format!("dependency {term}: that array has only the indices {indices}; use afterok"))
            }

            Rejection::Unchangeable(what) => Invalid.because(unchangeable(what)),
            Rejection::NothingToUpdate(job) => AlreadyEnded.because(format!("job {job} has already ended")),
            Rejection::FixedWhileRunning(job) => Conflict.because(format!(
                "job {job} is already running, so only its time limit, deadline, labels, mail, requeueing and name \
                 (unless a file is named after it) can change; to change anything else, first run `labq requeue \
                 --hold {job}`"
            )),
            Rejection::TimeFixedWhileEnding(job) => {
                Conflict.because(format!("job {job} is already ending, so its time cannot change"))
            }
            Rejection::ExtensionTooLong { job, partition, most } => {
                TimeLimit.because(format!("job {job} runs in {partition}, which allows at most {}", units::duration(most)))
            }
            Rejection::ExtensionInTheWay(job, obstacle) => {
                let most = match *obstacle {
                    ExtensionObstacle::Reservation { longest, .. } | ExtensionObstacle::Claim { longest, .. } => {
                        format!("Its limit can be at most {}", units::duration(longest))
                    }
                    ExtensionObstacle::Limit(..) => "It keeps its limit".to_string(),
                };
                Conflict.because(format!(
                    "job {job} cannot run so long: {}. {most}, unless an admin extends it",
                    extension_obstacle(&obstacle)
                ))
            }

            Rejection::NoTaskInStates(job, states) => {
                let states: Vec<&str> = states.iter().map(|state| state.word()).collect();
                Conflict.because(format!("job {job} has no such task that is {}; nothing was done", states.join(" or ")))
            }
            Rejection::AlreadyWaiting(job) => Conflict.because(format!("job {job} is already waiting in the queue")),
            Rejection::NotRunningYet(job) => Conflict.because(format!("job {job} is not running yet; try again once it is")),
            Rejection::AlreadyEnded(job) => {
                AlreadyEnded.because(format!("job {job} has already ended; `labq show {job}` says how"))
            }
            Rejection::HeldByAdmin { job, by } => {
                Forbidden.because(format!("job {job} was held by {by}; ask an admin to release it"))
            }
            Rejection::BeingCancelled(job) => {
                Conflict.because(format!("job {job} is being cancelled; it can be requeued once its processes have ended"))
            }
            Rejection::AttemptGivenUp(job) => {
                Conflict.because(format!("this run of job {job} has been given up by the head, so this run can no \
                    longer requeue the job"))
            }
            Rejection::RequeueForbidden(job) => Conflict
                .because(format!("job {job} was submitted with --no-requeue; cancel it, and requeue it once it has ended")),
            Rejection::RequeueOfInteractive(job) => {
                Conflict.because(format!("job {job} is interactive, and has no script to run again; start a new one"))
            }
            Rejection::ScriptExpired(job) => script_expired(&job),
            Rejection::SnapshotExpired(job) => {
                Conflict.because(format!("the snapshot of job {job} is no longer kept; submit it again"))
            }

            Rejection::EndedOrEnding(job) => {
                AlreadyEnded.because(format!("job {job} has ended or is ending; `labq show {job}` says how"))
            }
            Rejection::RequeuedSince(job) => AlreadyEnded.because(format!("job {job} has been requeued since this \
                run started")),
            Rejection::StepCannotEndBatchJob => Invalid.because("ends_job: a batch job ends when its script ends, \
                not with a step; remove this field"),
            Rejection::FinishOfBatchJob(job) => Conflict.because(format!("job {job} ends with its script; to end the \
                job sooner, cancel it")),
            Rejection::StepMisfit(misfit) => step_misfit(&misfit),
            Rejection::StepMustWait(job) => Unavailable.because(format!("other steps of job {job} hold what this one needs")),
            Rejection::NoSuchRank { rank, ranks } => {
                let ranks = units::counted(ranks, "task");
                Invalid.because(format!("--input: there is no task {rank} among {ranks}; count from 0"))
            }
            Rejection::StepNotRunning(job, number) => {
                AlreadyEnded.because(format!("step {job}.{number} is not running; `squeue --steps` lists those that are"))
            }

            Rejection::NoSuchNode(name) => NotFound.because(format!("there is no node {name:?}; `labq nodes` lists them")),
            Rejection::NoSuchGpu { node, index } => {
                NotFound.because(format!("{node} has no GPU {index}; `labq gpus` lists them"))
            }
            Rejection::GpuCannotBeDown => Invalid.because("gpu: only a whole node can be marked down; drain the card \
                instead, with `labq node drain NODE --gpu N`"),
            Rejection::ClearNeedsWorker(node) => {
                Unavailable.because(format!("{node} is not connected; start its worker, then clear the card"))
            }
            Rejection::NodeStillBusy { node, jobs } => Conflict.because(format!(
                "{node} still runs {}; wait for them, or end them with `labq node down {node}`",
                units::counted(jobs as u64, "job")
            )),
            Rejection::ReservationWithoutNodes => Invalid.because("nodes: name at least one, or give a number of GPUs"),
            Rejection::ReservationOfCountIsMixed => {
                Invalid.because("gpu_count: to reserve a number of GPUs, give 1 or more, name the users, and do not \
                    also list specific GPUs")
            }
            Rejection::TooFewGpusToReserve { left } => Code::Unsatisfiable.because(format!(
                "the lab has only {} of that kind left to reserve for that period; `labq gpus` lists them",
                units::counted(left as u64, "GPU")
            )),
            Rejection::RuleEndsTooSoon => Invalid.because("until: the rule must end in the future"),
            Rejection::FiguresDoNotSuit(RuleKind::Boost) => Invalid.because("max: a boost does not set limits; \
                remove this field"),
            Rejection::FiguresDoNotSuit(RuleKind::Limit) => Invalid.because("max: name at least one of gpus, cpus and jobs"),
            Rejection::NoSuchRule(user, kind) => {
                NotFound.because(format!("{user:.64?} has no {kind} to undo; `labq share` lists the current boosts \
                    and limits"))
            }
            Rejection::ReservationEndsTooSoon => {
                Invalid.because("until: the reservation must end after it begins, and in the future")
            }
            Rejection::ReservationNameTaken(name) => reservation_clash(&name, "that name"),
            Rejection::ReservationOverlaps(other) => {
                reservation_clash(&other.name, &format!("{} in that time", reserved_hardware(&other)))
            }
            Rejection::NoSuchReservation(name) => {
                NotFound.because(format!("there is no reservation {name:?}; `labq reservation list` shows them"))
            }
        }
    }
}

fn extension_obstacle(obstacle: &ExtensionObstacle) -> String {
    match obstacle {
        ExtensionObstacle::Limit(exceeded, now) => limit_reason(exceeded, *now).text,
        ExtensionObstacle::Reservation { reservation, .. } => format!(
            "{} is reserved for {} ({})",
            reserved_hardware(reservation),
            reserved_for(reservation),
            reservation.name
        ),
        ExtensionObstacle::Claim { by, .. } => format!(
            "{by} waits for its place on the node, and is entitled to \
            start first"
        ),
    }
}

fn unchangeable(what: Unchangeable) -> &'static str {
    match what {
        Unchangeable::IndicesOrHold => {
            "an update cannot change a job's array indices or its hold; use `labq cancel`, `labq hold` or `labq release`"
        }
        Unchangeable::ThrottleWithoutArray => {
            "throttle: the job is not an array; remove this option"
        }
        Unchangeable::FolderOfSnapshot => {
            "chdir: the job runs in its snapshot; submit it again from the other folder"
        }
        Unchangeable::RequeueOfInteractive => {
            "requeue: an interactive job has no script to run again; remove this option"
        }
        Unchangeable::FilesOfInteractive => {
            "the input and output files of an interactive job cannot be changed; start a new job with the files that \
             you want"
        }
    }
}

fn reservation_clash(name: &str, what: &str) -> Refusal {
    Code::Conflict.because(format!(
        "the reservation {name} has {what}; `labq reservation remove {name}` frees it"
    ))
}

pub fn script_expired(job: &Selector) -> Refusal {
    Code::Conflict.because(format!(
        "the script of job {job} is no longer kept (see `keep_scripts`); submit it again"
    ))
}

pub fn unknown_snapshot(user: &str, digest: &str) -> Refusal {
    Code::NotFound
        .because(format!("{user} has uploaded no snapshot {digest:.64}, or it has expired; send it to /api/v1/snapshots"))
}

/// For a request that has been accepted, if its GPUs will be on several nodes unasked.
pub fn split_notice(resources: &ResourceRequest) -> Option<String> {
    let split = gpu_split(resources)?;
    let why = if split.by_nodelist {
        "the job uses every node in --nodelist"
    } else {
        "no single node is large enough for the job"
    };
    Some(format!(
        "{why}, so its {} GPUs will be on several nodes. The script sees only the first node's GPUs, and needs srun \
         to use the rest",
        split.gpus
    ))
}

pub fn update_notices(applied: &Applied) -> Vec<String> {
    let mut notices = Vec::new();
    if let Some(first) = applied.passed_over.first() {
        let tasks = units::counted(applied.passed_over.len() as u64, "running task");
        notices.push(format!(
            "this leaves out {tasks}: {}",
            Refusal::from(first.clone())
        ));
    }
    if let Some(obstacle) = &applied.overruled {
        notices.push(format!(
            "only an admin could extend it, since {}",
            extension_obstacle(obstacle)
        ));
    }
    if let Some(request) = &applied.new_request {
        notices.extend(split_notice(&request.resources));
    }
    notices
}
