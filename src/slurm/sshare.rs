//! `sshare`: lists labq's fair shares in Slurm's columns. A user's shares are their weight, and nobody belongs to an
//! account.

use super::{
    arguments::{self, Arguments, items},
    failure::CommandResult,
    report::{self, Column, Report, blank, column},
    session::Session,
    users,
};
use crate::{
    api::UserShare,
    options::{
        OptionSpec,
        spec::{no_effect, plain},
    },
};

pub const USAGE: &str = "List the shares of labq's users\n\nUsage: sshare [OPTIONS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("users", "NAMES", "These users; by default you").short('u'),
    plain("all", "", "Everyone who has had jobs").short('a'),
    plain("accounts", "NAMES", "Only these accounts' users, so none").short('A'),
    plain("format", "FIELDS", "Such as User,RawShares").short('o'),
    plain("long", "", "More columns").short('l'),
    report::HELP_FORMAT,
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("Users", "", "every line is a user's").short('U'),
    no_effect("partition", "", "shares are the same in every partition").short('m'),
];

const DEFAULT_FORMAT: &str = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare";
const LONG: &str = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins";

struct Row {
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
    let weighted_use = |share: &UserShare| (share.recent_use + 1.0) / share.weight;
    let own = users
        .iter()
        .find(|share| share.user == user)
        .map_or(0.0, weighted_use);
    1.0 - users
        .iter()
        .filter(|other| weighted_use(other) < own)
        .count() as f64
        / users.len().max(1) as f64
}

static COLUMNS: &[Column<Row>] = &[
    blank("Account", -20),
    column("Cluster", 10, |row| row.cluster.clone()),
    column("EffectvUsage", 13, |row| format!("{:.6}", row.part_of_use)),
    column("FairShare", 10, |row| format!("{:.6}", row.fair_share)),
    blank("GrpTRESMins", 30),
    blank("GrpTRESRaw", 30),
    blank("ID", 6),
    column("LevelFS", 10, |row| {
        format!("{:.6}", row.part_of_weight / row.part_of_use)
    }),
    column("NormShares", 11, |row| format!("{:.6}", row.part_of_weight)),
    column("NormUsage", 11, |row| format!("{:.6}", row.part_of_use)),
    blank("Partition", 12),
    column("RawShares", 10, |row| row.weight.to_string()),
    column("RawUsage", 11, |row| {
        format!("{:.0}", row.recent_use * 3600.0)
    }),
    blank("TRESRunMins", 30),
    column("User", 10, |row| row.user.clone()),
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    arguments.refuse_operands()?;
    if arguments.has("helpformat") {
        report::print_names(COLUMNS);
        return Ok(0);
    }
    let format = arguments
        .value("format")
        .unwrap_or(if arguments.has("long") {
            LONG
        } else {
            DEFAULT_FORMAT
        });
    let report = Report::new(COLUMNS, format, arguments)?;
    let session = Session::open(arguments).await?;
    let shares = session.client.shares().await?.users;
    let users: Vec<String> = match arguments.joined("users") {
        _ if arguments.has("accounts") => Vec::new(),
        Some(list) => items(&users::names(&list)).map(str::to_string).collect(),
        None if arguments.has("all") => shares.iter().map(|share| share.user.clone()).collect(),
        None => vec![session.cluster.caller.user.clone()],
    };
    let all_use: f64 = shares.iter().map(|share| share.recent_use).sum();
    let row = |user: String| {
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
        Row {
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
    report.print_unless_blank(&users.into_iter().map(row).collect::<Vec<_>>());
    Ok(0)
}
