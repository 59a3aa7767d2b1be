//! Jobs that are forwarded to another Slurm cluster.

mod campus;
mod faults;
mod jobs;
mod submission;
