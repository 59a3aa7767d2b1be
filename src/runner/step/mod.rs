//! The supervisor of one step on one node: a child of the allocation's supervisor, and the parent of the ranks. It holds
//! their output until the step's client has it, so it needs neither worker nor head to be up.
//!
//! Its command word, and two causes that users may read, call it the step's keeper.

mod clients;
mod journal;
mod launch;
mod pmi;
mod ranks;
mod screen;
mod supervisor;
mod variables;

pub use supervisor::{COMMAND, run};
