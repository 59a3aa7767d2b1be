//! What docs/laptop.md describes: shells that stay, ssh into jobs, notebooks and links.

mod kept;
mod links;
mod logins;
mod names;
mod notebooks;
mod ssh;
mod warnings;

use crate::lab::Lab;

/// `n1` has no GPUs and `n2` has two. Commands go through `n1`, so a job on a GPU is on another node.
fn lab() -> Lab {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'\nreattach_grace = '1s'");
    lab.add_worker("n1", "--cpus 4 --mem 8G");
    lab.add_worker("n2", "--cpus 4 --mem 8G --gpus a100:2");
    lab
}

/// A line of shell after which commands act as if they ran on `n1`.
fn on_n1(lab: &Lab) -> String {
    format!("export LABQ_URL=unix:{}", lab.socket("n1"))
}
