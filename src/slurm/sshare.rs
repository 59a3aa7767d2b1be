//! `sshare`. A user's shares are their weight, and nobody belongs to an account.

use super::{
    Outcome,
    arguments::{self, Arguments, Switch, items, moot, switch},
    people,
    report::{self, Column, Report, blank, column},
    session::Session,
};
use crate::api::UserShare;

pub const USAGE: &str = "List the shares of labq's users\n\nUsage: sshare [OPTIONS]";

pub static SWITCHES: &[Switch] = &[
    switch("users", "NAMES", "These users; by default you").short('u'),
    switch("all", "", "Everyone who has had jobs").short('a'),
    switch("accounts", "NAMES", "Only these accounts' users, so none").short('A'),
    switch("format", "FIELDS", "Such as User,RawShares").short('o'),
    switch("long", "", "More columns").short('l'),
    report::HELP_FORMAT,
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    moot("Users", "every line is a user's").short('U'),
    moot("partition", "shares are the same in every partition").short('m'),
];

const USUAL: &str = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare";
const LONG: &str = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins";

struct Holder {
    user: String,
    cluster: String,
    weight: f64,
    recent_use: f64,
    /// These two are parts of the whole lab's.
    part_of_weight: f64,
    part_of_use: f64,
    fair_share: f64,
}

/// As in Slurm's fair tree, the part of all users that the user is level with or ahead of.
pub fn fair_share(users: &[UserShare], user: &str) -> f64 {
    let burden = |share: &UserShare| (share.recent_use + 1.0) / share.weight;
    let own = users
        .iter()
        .find(|share| share.user == user)
        .map_or(0.0, burden);
    1.0 - users.iter().filter(|other| burden(other) < own).count() as f64
        / users.len().max(1) as f64
}

static COLUMNS: &[Column<Holder>] = &[
    blank("Account", -20),
    column("Cluster", 10, |holder| holder.cluster.clone()),
    column("EffectvUsage", 13, |holder| {
        format!("{:.6}", holder.part_of_use)
    }),
    column("FairShare", 10, |holder| {
        format!("{:.6}", holder.fair_share)
    }),
    blank("GrpTRESMins", 30),
    blank("GrpTRESRaw", 30),
    blank("ID", 6),
    column("LevelFS", 10, |holder| {
        format!("{:.6}", holder.part_of_weight / holder.part_of_use)
    }),
    column("NormShares", 11, |holder| {
        format!("{:.6}", holder.part_of_weight)
    }),
    column("NormUsage", 11, |holder| {
        format!("{:.6}", holder.part_of_use)
    }),
    blank("Partition", 12),
    column("RawShares", 10, |holder| holder.weight.to_string()),
    column("RawUsage", 11, |holder| {
        format!("{:.0}", holder.recent_use * 3600.0)
    }),
    blank("TRESRunMins", 30),
    column("User", 10, |holder| holder.user.clone()),
];

pub async fn run(arguments: &Arguments) -> Outcome {
    arguments.refuse_operands()?;
    if arguments.has("helpformat") {
        report::print_names(COLUMNS);
        return Ok(0);
    }
    let format = arguments
        .value("format")
        .unwrap_or(if arguments.has("long") { LONG } else { USUAL });
    let report = Report::new(COLUMNS, format, arguments)?;
    let session = Session::open(arguments).await?;
    let shares = session.client.shares().await?.users;
    let users: Vec<String> = match arguments.joined("users") {
        _ if arguments.has("accounts") => Vec::new(),
        Some(list) => items(&people::names(&list)).map(str::to_string).collect(),
        None if arguments.has("all") => shares.iter().map(|share| share.user.clone()).collect(),
        None => vec![session.cluster.caller.user.clone()],
    };
    let all_use: f64 = shares.iter().map(|share| share.recent_use).sum();
    let holder = |user: String| {
        let weight = session.settings.weight_of(&user);
        let recent_use = shares
            .iter()
            .find(|share| share.user == user)
            .map_or(0.0, |share| share.recent_use);
        let others: f64 = shares
            .iter()
            .filter(|share| share.user != user)
            .map(|share| share.weight)
            .sum();
        Holder {
            cluster: session.settings.cluster_name.clone(),
            weight,
            recent_use,
            part_of_weight: weight / (weight + others),
            part_of_use: if all_use > 0.0 {
                recent_use / all_use
            } else {
                0.0
            },
            fair_share: fair_share(&shares, &user),
            user,
        }
    };
    report.print_unless_blank(&users.into_iter().map(holder).collect::<Vec<_>>());
    Ok(0)
}
