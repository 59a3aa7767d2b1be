//! `labq share`, `labq boost` and `labq reload`.

use super::{Format, Outcome};
use crate::{
    api::{FairShares, Spending, UserShare},
    client::Client,
    model::{BOOST, Selector},
    terminal,
};

pub(super) async fn share(client: &Client, format: Format) -> Outcome {
    format.print(&client.shares().await?, |FairShares { users, accounts }| {
        let total: f64 = users.iter().map(|user| user.recent_use).sum();
        let of = |held: f64, most: Option<u32>| {
            format!(
                "{}{}",
                (held * 100.0).round() / 100.0,
                most.map(|most| format!("/{most}")).unwrap_or_default()
            )
        };
        let row = |user: &UserShare| {
            [
                user.user.clone(),
                user.weight.to_string(),
                format!("{:.0}", user.recent_use),
                format!(
                    "{:.0}%",
                    100.0 * user.recent_use / total.max(f64::MIN_POSITIVE)
                ),
                of(user.running_gpus, user.max.gpus),
                of(user.running_cpus, user.max.cpus),
                user.budget.as_ref().map(spending).unwrap_or_default(),
            ]
        };
        terminal::table(
            [
                "USER",
                "WEIGHT",
                "RECENT USE",
                "OF ALL",
                "GPUS",
                "CPUS",
                "BUDGET",
            ],
            users.iter().map(row),
        );
        for (name, used) in accounts.iter() {
            terminal::say(&format!("Account {name}: {}", spending(used)));
        }
    })
}

fn spending(Spending { budget, spent }: &Spending) -> String {
    let parts = [
        (spent.gpu, budget.gpu_hours, "GPU"),
        (spent.cpu, budget.cpu_hours, "CPU"),
    ];
    let parts: Vec<String> = parts
        .iter()
        .filter_map(|(spent, most, what)| Some(format!("{spent:.0} of {} {what}-hours", (*most)?)))
        .collect();
    format!("{} this {}", parts.join(" and "), budget.per)
}

#[derive(clap::Args)]
pub struct Boost {
    /// A job, or tasks of an array
    #[arg(value_name = "JOB")]
    id: Selector,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn boost(client: &Client, Boost { id, format }: Boost) -> Outcome {
    let fields = [("nice".to_string(), BOOST.into())].into_iter().collect();
    format.print(&client.update(&id, &fields).await?, |_| {
        terminal::say(&format!("Job {id} goes before all others"))
    })
}

pub(super) async fn reload(client: &Client, format: Format) -> Outcome {
    let reloaded = client.reload().await?;
    terminal::print_notices(&reloaded.notices);
    format.print(&reloaded, |reloaded| {
        terminal::say("The configuration is reloaded");
        for key in reloaded.needs_restart.iter() {
            terminal::say(&format!("The new `{key}` takes a restart of the head"));
        }
    })
}
