//! The state machine and its store on a virtual clock, and the readers of what people type.

mod sim;
mod story;

mod accounting;
mod array_failures;
mod backfill;
mod capacity;
mod dependencies;
mod diagnoses;
mod endings;
mod explanations;
mod extensions;
mod failures;
mod fair_share;
mod faults;
mod gpus;
mod growth;
mod idle;
mod kept;
mod layering;
mod limits;
mod no_starvation;
mod notation;
mod overflow;
mod parsers;
mod placement;
mod preemption;
mod random_days;
mod reruns;
mod reservations;
mod storage;
mod sweeps;
mod temporary_rules;
mod updates;
