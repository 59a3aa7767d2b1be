//! `sacctmgr`: answers the queries that tools make of Slurm's accounting. Everyone may submit under any account, so
//! there are no accounts or limits to list, and nothing can be changed.

use super::{
    arguments::{self, Arguments, abbreviates, items},
    failure::CommandResult,
    report::{self, Column, Report, blank, column, fixed},
    session::Session,
};
use crate::options::{
    OptionSpec,
    spec::{no_effect, plain},
};

pub const USAGE: &str = "List labq's users as Slurm's accounting would

Usage: sacctmgr [OPTIONS] show|list user|association|account|qos|cluster [NAME] [users=NAMES] [format=FIELDS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain(
        "associations",
        "",
        "Show users with the columns of associations",
    )
    .short('s'),
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("immediate", "", "nothing can be changed").short('i'),
    no_effect("readonly", "", "nothing can be changed").short('r'),
    no_effect("oneliner", "", "each record is one line").short('o'),
    no_effect("quiet", "", "only tables and errors are printed").short('Q'),
];

const USERS: &str = "User,DefaultAccount,AdminLevel";
const USERS_WITH_ASSOCIATIONS: &str = "User,DefaultAccount,AdminLevel,Cluster,Account,Partition,Share,Priority,MaxJobs,\
    MaxNodes,MaxCPUs,MaxSubmitJobs,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const ASSOCIATIONS: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmitJobs,GrpWall,\
    GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmitJobs,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const ACCOUNTS: &str = "Account,Description,Organization";
const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThreshold,UsageFactor,\
    GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmitJobs,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,\
    MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES";
const CLUSTERS: &str = "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmitJobs,MaxJobs,MaxTRES,\
    MaxSubmitJobs,MaxWall,QOS,DefaultQOS";

/// A user, a service class or the cluster.
#[derive(Default)]
struct Record {
    name: String,
    user: String,
    /// Known only of the caller.
    admin: Option<bool>,
    cluster: String,
    host: String,
}

#[rustfmt::skip]
static COLUMNS: &[Column<Record>] = &[
    blank("Account", 10),
    blank("Acct", 10).titled("Account"),
    column("AdminLevel", 9, |record: &Record| record.admin.map_or("", |admin| if admin { "Administrator" } else { "None" }).into())
        .titled("Admin"),
    column("Cluster", 10, |record| record.cluster.clone()),
    column("ControlHost", 15, |record| record.host.clone()),
    blank("ControlPort", 12),
    blank("DefaultAccount", 10).titled("Def Acct"),
    blank("DefaultQOS", 9).titled("Def QOS"),
    blank("Description", 20).titled("Descr"),
    fixed("FairShare", 9, "1").titled("Share"),
    blank("Flags", 20),
    fixed("GraceTime", 10, "00:00:00"),
    blank("GrpCPUs", 8),
    blank("GrpJobs", 7),
    blank("GrpNodes", 8),
    blank("GrpSubmitJobs", 9).titled("GrpSubmit"),
    blank("GrpTRES", 13),
    blank("GrpTRESMins", 13),
    blank("GrpTRESRunMins", 13),
    blank("GrpWall", 11),
    blank("MaxCPUs", 8),
    blank("MaxCPUMins", 11),
    blank("MaxJobs", 7),
    blank("MaxJobsPA", 9),
    blank("MaxJobsPU", 9),
    blank("MaxJobsPerUser", 9).titled("MaxJobsPU"),
    blank("MaxNodes", 8),
    blank("MaxSubmitJobs", 9).titled("MaxSubmit"),
    blank("MaxSubmitJobsPerUser", 11).titled("MaxSubmitPU"),
    blank("MaxSubmitPA", 11),
    blank("MaxSubmitPU", 11),
    blank("MaxTRES", 13),
    blank("MaxTRESMins", 13),
    blank("MaxTRESPA", 13),
    blank("MaxTRESPU", 13),
    blank("MaxTRESPerJob", 13).titled("MaxTRES"),
    blank("MaxTRESPerNode", 14),
    blank("MaxTRESPerUser", 13).titled("MaxTRESPU"),
    blank("MaxWallDurationPerJob", 11).titled("MaxWall"),
    blank("MinTRES", 13),
    column("Name", 10, |record| record.name.clone()),
    blank("Organization", 20).titled("Org"),
    blank("Partition", 10),
    blank("Preempt", 10),
    blank("PreemptExemptTime", 19),
    blank("PreemptMode", 11),
    blank("Priority", 10),
    fixed("QOS", 20, "normal"),
    blank("RPC", 5),
    fixed("Share", 9, "1"),
    column("User", 10, |record| record.user.clone()),
    blank("UsageFactor", 11),
    blank("UsageThreshold", 10).titled("UsageThres"),
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    let [verb, entity, conditions @ ..] = &arguments.operands[..] else {
        return Err("say what to list, such as: sacctmgr show user"
            .to_string()
            .into());
    };
    if !abbreviates(verb, "show", 1) && !abbreviates(verb, "list", 1) {
        return Err(format!(
            "{verb:?}: labq has no accounts or limits to manage; use show or list"
        )
        .into());
    }
    let is = |word: &str, name| abbreviates(word, name, 1);
    let mut format = None;
    let mut names = None;
    let mut with_associations = arguments.has("associations");
    let mut matches_nothing = false;
    let session = Session::open(arguments).await?;
    let cluster = &session.settings.cluster_name;
    for condition in conditions {
        match condition.split_once('=') {
            Some((key, list)) if is(key, "format") => format = Some(list),
            Some((key, list)) if is(key, "users") || is(key, "names") => names = Some(list),
            Some((key, list)) if is(key, "clusters") => {
                matches_nothing |= !items(list).any(|name| name == cluster)
            }
            Some((key, _)) if is(key, "accounts") || is(key, "partitions") => {
                matches_nothing = true
            }
            Some(_) => {
                return Err(
                    format!("Unknown condition: {condition}; use users= or format=").into(),
                );
            }
            None if abbreviates(condition, "withassoc", 5) => with_associations = true,
            None if ["where", "tree"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(condition)) => {}
            None => names = Some(condition),
        }
    }
    let record = |name: &str| Record {
        name: name.to_string(),
        cluster: cluster.clone(),
        ..Record::default()
    };
    let users = async || {
        let caller = &session.cluster.caller;
        let user = |name: &str| Record {
            user: name.to_string(),
            admin: (name == caller.user).then_some(caller.admin),
            ..record(name)
        };
        match names {
            Some(list) => Ok(items(list).map(user).collect()),
            None => session
                .users()
                .await
                .map(|names| names.iter().map(|name| user(name)).collect()),
        }
    };
    let (default_format, mut records): (_, Vec<Record>) = match entity {
        _ if is(entity, "users") => (
            if with_associations {
                USERS_WITH_ASSOCIATIONS
            } else {
                USERS
            },
            users().await?,
        ),
        _ if is(entity, "accounts") => (ACCOUNTS, Vec::new()),
        _ if is(entity, "associations") => (ASSOCIATIONS, users().await?),
        _ if is(entity, "qos") => (QOS, items(names.unwrap_or("normal")).map(record).collect()),
        _ if is(entity, "clusters") => (
            CLUSTERS,
            vec![Record {
                host: session.cluster.hostname.clone(),
                ..record(cluster)
            }],
        ),
        _ => {
            return Err(format!(
                "{entity:?} cannot be listed; use user, association, account, qos or cluster"
            )
            .into());
        }
    };
    if matches_nothing {
        records.clear();
    }
    Report::new(COLUMNS, format.unwrap_or(default_format), arguments)?.print_unless_blank(&records);
    Ok(0)
}
