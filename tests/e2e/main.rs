//! Behaviour, through the real executable.

mod lab;

mod access;
mod accounting;
mod arrays;
mod as_root;
mod bad_input;
mod containers;
mod endings;
mod experiments;
mod faults;
mod gpus;
mod guards;
mod jobs;
mod laptop;
mod manual;
mod metrics;
mod notify;
mod output_files;
mod overflow;
mod page;
mod restarts;
mod scheduling;
mod setup;
mod simulate;
mod slurm;
mod storage;
mod vm;
