//! How options are declared and parsed, and the one table of job options.
//!
//! A job option can come from a `#SBATCH` or `#LABQ` line, an `SBATCH_*` variable, the command line, a query parameter
//! or a JSON field. Each source yields [`Setting`]s, and a [`Draft`] applies them in order to make a `Request`. So an
//! option is declared once and means the same everywhere. Nothing here reads a clock, file, socket or database.
//!
//! # Adding a job option
//!
//! 1. Add a field to `Request` in `model/request.rs`, or to `ResourceRequest` in `model/resources.rs` if it decides
//!    where the job fits. Its default must mean "not given", so that stored jobs still load. No migration is needed.
//! 2. Add a row to `TABLE` in `options/table.rs`, in the section where help should list it, with `.labq_only()` if Slurm
//!    lacks the option. A new kind of value gets a parser in `options/values.rs`. The row alone gives the option to
//!    `labq submit`, `labq run`, `labq update`, sbatch, srun, salloc and the API, and puts it into `--help`, the manual
//!    pages and the completions.
//! 3. Narrow that if need be. `FIXED_AT_SUBMISSION` in `options/edit.rs` keeps it from updates. In `options/launch.rs`,
//!    `SCRIPT_ONLY` keeps it from srun and salloc, and `STEP_OPTIONS` lets it describe a step inside a job.
//!    A job that runs cannot have it updated unless `without_changeable_fields` in `cluster/rules/update.rs` lists it.
//! 4. Read the field where it takes effect: in `scheduler/` or `cluster/` for when and where the job runs, or in
//!    `head/launch.rs` for what the node is told.
//! 5. Describe it in `docs/jobs.md`, and list it under sbatch in `docs/slurm.md`, which a test compares with the table.
//!
//! An option that only changes what the command does has its field in `options/command_options.rs`, and the effect
//! `Command`. The options of squeue, sacct and the like are declared with the same [`OptionSpec`], each in its
//! command's file under `slurm/`.

mod command_options;
pub mod container;
mod draft;
mod earlier_parts;
mod edit;
pub mod environment;
pub mod getopt;
pub mod given;
pub mod help;
mod launch;
pub mod parts;
mod remote;
mod resources;
pub mod script;
pub mod sheet;
mod sources;
pub mod spec;
pub mod sweep;
pub mod sweep_request;
mod table;
mod values;
pub mod when;

pub use draft::{Draft, JobOption, Setting};
pub use edit::RequestEdit;
pub use given::Origin;
pub use help::help_sections;
pub use launch::Launcher;
pub use remote::check_sbatch_arg;
pub use sources::{from_arguments, from_field, from_variables};
pub use spec::{Effect, OptionSpec};
pub use table::TABLE;
pub use values::{flag as parse_flag, gpus as parse_gpus, label as parse_label, node_order};
