//! Slurm's commands. They only format what the public API gives them, and what programs parse is Slurm's to the byte.
//!
//! `commands.rs` lists them, and each has a file or folder of its name. `job`, `step`, `node` and `reservation` give
//! labq's data in Slurm's terms, and `layout` and `report` print the two kinds of table.

mod arguments;
mod commands;
mod failure;
mod field;
mod format;
mod ids;
mod job;
mod json;
mod layout;
mod node;
mod open_mpi;
mod report;
mod reservation;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod seff;
mod session;
mod sinfo;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod step;
mod submission;
mod tres;
mod users;
mod version;

pub use commands::{COMMANDS, command_names, run};
