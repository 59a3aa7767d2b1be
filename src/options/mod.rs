//! One table of job options, and the places they come from: `#SBATCH` and `#LABQ` lines, `SBATCH_*` variables, the
//! command line, query parameters and JSON fields. Nothing here reads a clock, file, socket or database.

mod draft;
mod edit;
pub mod environment;
pub mod getopt;
mod job_option;
mod launch;
pub mod script;
mod sources;
mod table;
mod values;
pub mod when;

pub use draft::{Draft, Origin, Setting};
pub use edit::RequestEdit;
pub use job_option::{Effect, JobOption, help_rows};
pub use launch::{LaunchOptions, Launcher};
pub use sources::{from_arguments, from_field, from_variables};
pub use table::TABLE;
pub use values::gpus as parse_gpus;
