//! `labq share`: lists each user's recent use, limits and budget, the budgets of accounts, and what an admin has
//! decided for a time.

use super::{reservations, rules};
use crate::{
    api::{FairShares, Spending, UserShare},
    client::{Client, CommandResult, Format},
    terminal,
};

pub(super) async fn run(client: &Client, format: Format) -> CommandResult {
    format.print(&client.shares().await?, |shares| {
        let FairShares {
            users, accounts, ..
        } = shares;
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
        terminal::print_table(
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
            terminal::println(&format!("Account {name}: {}", spending(used)));
        }
        for rule in &shares.rules {
            terminal::println(&rules::describe(rule));
        }
        for reservation in &shares.reservations {
            terminal::println(&format!(
                "{} ({})",
                reservations::describe(reservation),
                reservation.name
            ));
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
