//! `labq doctor`: lists what a box enforces, what it cannot, and how to fix that. It asks the head about the node, and
//! examines this box itself if the head does not know it. With `--gpu-test` it also tries each card through real jobs.

mod checks;
pub mod finding;
mod gpu_test;
mod test_job;

use crate::{
    api::NodeView,
    client::{Client, CommandResult, Error, Format, Patience},
    model::{Refusal, VERSION},
    sys::places,
    worker,
};
use finding::Finding;

#[derive(clap::Args)]
pub struct Flags {
    /// The node to check [default: this box]
    #[arg(value_name = "NODE")]
    node: Option<String>,
    /// Also run test jobs on each free GPU, to check its results, isolation and usage figures
    #[arg(long)]
    gpu_test: bool,
    #[command(flatten)]
    format: Format,
}

/// Exits with 1 if anything needs fixing.
pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let impatient = client.clone().with_patience(Patience::None);
    let node = match &flags.node {
        Some(name) => Ok(impatient.node(name).await?),
        None => find_this_node(&impatient).await,
    };
    let is_here = node.as_ref().map_or(true, is_this_box);
    let mut findings = match &node {
        Ok(node) => checks::of_node(node),
        Err(why) => examine_this_box(why).await?,
    };
    if is_here {
        findings.extend(checks::of_logout());
    }
    if flags.gpu_test {
        findings.insert(
            0,
            Finding::ok("labq", format!("this command is of release {VERSION}")),
        );
        match &node {
            Ok(node) => findings.extend(gpu_test::run(client, node).await?),
            Err(_) => findings.push(Finding::wrong(
                "GPU test",
                "the test runs jobs, so it needs a worker",
                "Start one, as with `labq --head --worker`, or name a node.",
            )),
        }
    }
    flags.format.print(&findings, |all| finding::print(all))?;
    Ok(findings.iter().any(|finding| finding.fix.is_some()).into())
}

fn is_this_box(node: &NodeView) -> bool {
    node.inventory.hostname == places::hostname()
}

/// The error says why there is none.
async fn find_this_node(client: &Client) -> Result<NodeView, String> {
    let nodes = client.nodes().await.map_err(|error| error.to_string())?;
    let here = nodes.into_iter().find(is_this_box);
    here.ok_or("the head knows no worker on this box".to_string())
}

async fn examine_this_box(why: &str) -> Result<Vec<Finding>, Error> {
    let inventory = worker::examine()
        .await
        .map_err(|error| Refusal::invalid(format!("{error:#}")))?;
    let fix = format!(
        "Start one with `labq --worker`. The lines below show what a worker run by {} would find.",
        places::own_user()
    );
    let mut findings = vec![Finding::wrong("worker", why, fix)];
    findings.extend(checks::of_inventory("NODE", &inventory));
    Ok(findings)
}
