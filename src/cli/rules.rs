//! `labq boost` and `labq limit`, with which an admin changes who goes first and who may have how much, for a time.

use crate::{
    api::NewRule,
    client::{Client, CommandResult, Format, Purpose},
    model::{BOOST, Quota, Refusal, RuleKind, TemporaryRule, Time, units},
    options::when::{self, Looking},
    sys, terminal,
};

/// When a rule or a reservation ends. Times are read in this box's time zone.
#[derive(clap::Args)]
pub struct End {
    /// When it ends, such as 2027-01-15T12:00
    #[arg(long, value_name = "TIME", value_parser = parse_time, group = "end")]
    until: Option<Time>,
    /// How long it lasts, such as 4h or 3d
    #[arg(long = "for", value_name = "DURATION", value_parser = units::parse_duration, group = "end")]
    length: Option<u64>,
}

impl End {
    pub(super) fn if_begun_at(&self, start: Time) -> Result<Time, Refusal> {
        let until = self
            .until
            .or(self.length.map(|seconds| start.plus_seconds(seconds)));
        until.ok_or_else(|| Refusal::invalid("say when it ends, with --until or --for"))
    }
}

pub(super) fn parse_time(text: &str) -> Result<Time, String> {
    when::parse(
        text,
        &sys::now().in_zone(&jiff::tz::TimeZone::system()),
        Looking::Ahead,
    )
}

#[derive(clap::Args)]
pub struct BoostFlags {
    /// A job id (12), array tasks (12_3), your job's name, or `last` for your latest job
    #[arg(required_unless_present = "user", conflicts_with_all = ["user", "end"])]
    job: Option<String>,
    /// Boost all jobs of this user, including jobs submitted later
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    end: End,
    /// End the boost now
    #[arg(long, conflicts_with = "end")]
    undo: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct LimitFlags {
    /// The user whose limits to change
    user: String,
    /// The new limits, which override the configured ones: gpus=N, cpus=N or jobs=N
    #[arg(
        value_name = "WHAT=N",
        required_unless_present = "undo",
        conflicts_with = "undo"
    )]
    figures: Vec<String>,
    #[command(flatten)]
    end: End,
    /// End the limit now
    #[arg(long, conflicts_with = "end")]
    undo: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn boost(client: &Client, flags: BoostFlags) -> CommandResult {
    if let Some(user) = &flags.user {
        let new = (!flags.undo).then_some((Quota::default(), flags.end));
        return change(client, user, RuleKind::Boost, new, flags.format).await;
    }
    let id = client
        .find_job(&flags.job.unwrap_or_default(), Purpose::Change)
        .await?;
    let (nice, effect) = if flags.undo {
        (0, "takes its ordinary turn")
    } else {
        (BOOST, "goes before all others")
    };
    let fields = [("nice".to_string(), nice.into())].into_iter().collect();
    flags
        .format
        .print(&client.update(&id, &fields).await?, |_| {
            terminal::println(&format!("Job {id} {effect}"))
        })
}

pub(super) async fn limit(client: &Client, flags: LimitFlags) -> CommandResult {
    let mut max = Quota::default();
    for figure in &flags.figures {
        let wrong = || {
            Refusal::invalid(format!(
                "{figure:?} is not a limit; write it like gpus=2, cpus=16 or jobs=10"
            ))
        };
        let (name, count) = figure.split_once('=').ok_or_else(wrong)?;
        let field = match name {
            "gpus" => &mut max.gpus,
            "cpus" => &mut max.cpus,
            "jobs" => &mut max.jobs,
            _ => return Err(wrong().into()),
        };
        *field = Some(count.parse().map_err(|_| wrong())?);
    }
    let new = (!flags.undo).then_some((max, flags.end));
    change(client, &flags.user, RuleKind::Limit, new, flags.format).await
}

/// Without `new`, it ends the user's rule.
async fn change(
    client: &Client,
    user: &str,
    kind: RuleKind,
    new: Option<(Quota, End)>,
    format: Format,
) -> CommandResult {
    let Some((max, end)) = new else {
        return format.print(&client.end_rule(user, kind).await?, |_| {
            terminal::println(&format!("The {kind} of {user} has ended"))
        });
    };
    let until = end.if_begun_at(sys::now())?;
    let made = client.set_rule(user, kind, &NewRule { max, until }).await?;
    terminal::print_notices(&made.notices);
    format.print(&made, |made| terminal::println(&describe(&made.rule)))
}

pub(super) fn describe(rule: &TemporaryRule) -> String {
    let figures = [
        (rule.max.gpus, "GPU"),
        (rule.max.cpus, "CPU"),
        (rule.max.jobs, "job"),
    ];
    let figures = figures
        .into_iter()
        .filter_map(|(most, noun)| Some(units::counted(most?, noun)));
    let effect = match rule.kind {
        RuleKind::Boost => "is boosted, and goes before all others,".to_string(),
        RuleKind::Limit => format!(
            "is limited to {} at once",
            Vec::from_iter(figures).join(" and ")
        ),
    };
    format!(
        "{} {effect} until {}",
        rule.user,
        terminal::local_time(rule.until)
    )
}
