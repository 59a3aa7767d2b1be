//! `labq storage`.

use super::{Format, Outcome, print_notices};
use crate::{
    api::{AreaUser, AreaView, PurgeQuery, Purged, ScratchView, StorageView},
    client::{Client, Error},
    model::{Mount, units},
    terminal,
};
use http_body_util::Full;
use hyper::Method;
use serde::{Serialize, de::DeserializeOwned};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Flags {
    /// Measure the shared areas now
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    format: Format,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Announce stale files in shared scratch, and remove those whose notice has run out
    Purge {
        /// Only list them
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
    },
}

async fn post<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    query: &impl Serialize,
) -> Result<T, Error> {
    client
        .call_at_length(client.request(Method::POST, path, query)?.map(Full::new))
        .await
}

pub async fn run(client: &Client, flags: Flags) -> Outcome {
    if let Some(Command::Purge { dry_run, format }) = flags.command {
        let folders: Vec<Purged> = post(
            client,
            "storage/purge",
            &PurgeQuery {
                dry_run: Some(dry_run),
            },
        )
        .await?;
        return format.print(&folders, |folders| print_purge(folders, dry_run));
    }
    let view: StorageView = match flags.refresh {
        true => post(client, "storage/refresh", &()).await?,
        false => client.call(Method::GET, "storage", &()).await?,
    };
    flags.format.print(&view, print)
}

fn print(view: &StorageView) {
    if view.areas.is_empty() {
        terminal::say("The configuration names no shared area.");
    } else {
        terminal::table(
            ["AREA", "PATH", "SIZE", "FREE", "MEASURED", "NOTE"],
            view.areas.iter().map(area_row),
        );
    }
    let users: Vec<_> = view
        .areas
        .iter()
        .flat_map(|area| area.users.iter().map(|user| user_row(area, user)))
        .collect();
    if !users.is_empty() {
        terminal::say("");
        terminal::table(["AREA", "USER", "USED", "QUOTA", "FILES", "NOTE"], users);
    }
    if !view.local_scratch.is_empty() {
        terminal::say("");
        terminal::table(
            ["NODE", "LOCAL SCRATCH", "BOOKED", "AVAILABLE"],
            view.local_scratch.iter().map(scratch_row),
        );
    }
    print_notices(&view.notices);
}

fn size_or_dash(mib: Option<u64>) -> String {
    mib.map_or("-".to_string(), units::size)
}

fn area_row(view: &AreaView) -> [String; 6] {
    let space = view.mounts.values().find_map(|mount| match *mount {
        Mount::Present { size_mib, free_mib } => Some((size_mib, free_mib)),
        Mount::Faulty(_) => None,
    });
    let faults = view
        .mounts
        .iter()
        .filter_map(|(node, mount)| Some(format!("on {node} it {}", mount.fault()?)));
    let purge = view
        .area
        .purge_after
        .map(|age| format!("files unused for {} are purged", units::duration(age)));
    let unread = (view.unreadable_folders > 0).then(|| {
        format!(
            "{} could not be read",
            units::counted(view.unreadable_folders, "folder")
        )
    });
    [
        view.area.name.clone(),
        view.area.path.clone(),
        size_or_dash(space.map(|(size, _)| size)),
        size_or_dash(space.map(|(_, free)| free)),
        view.measured_at
            .map_or("not yet".to_string(), terminal::local_time),
        faults
            .chain(purge)
            .chain(unread)
            .collect::<Vec<_>>()
            .join("; "),
    ]
}

fn user_row(view: &AreaView, user: &AreaUser) -> [String; 6] {
    let over = if view.area.hold_over_quota {
        "over quota, so jobs wait"
    } else {
        "over quota"
    };
    let purge = user.purge.map(|notice| {
        format!(
            "{} to be purged from {}",
            notice.stale,
            terminal::local_time(notice.due_at)
        )
    });
    [
        view.area.name.clone(),
        user.user.clone(),
        units::bytes(user.used.bytes),
        size_or_dash(user.quota_mib),
        user.used.files.to_string(),
        user.over_quota
            .then(|| over.to_string())
            .into_iter()
            .chain(purge)
            .collect::<Vec<_>>()
            .join("; "),
    ]
}

fn scratch_row(disk: &ScratchView) -> [String; 4] {
    [
        disk.node.clone(),
        units::size(disk.size_mib),
        units::size(disk.booked_mib),
        size_or_dash(disk.available_mib),
    ]
}

fn print_purge(folders: &[Purged], with_paths: bool) {
    if folders.is_empty() {
        terminal::say("No file is stale.");
    }
    for Purged {
        folder,
        stale,
        fate,
        ..
    } in folders
    {
        terminal::say(&format!("{folder}: {} {fate}", stale.total));
        if with_paths {
            let more = stale
                .total
                .files
                .checked_sub(stale.paths.len() as u64 + 1)
                .map(|more| format!("and {} more", more + 1));
            let rows: Vec<_> = stale
                .paths
                .iter()
                .chain(&more)
                .map(|path| vec![format!("  {path}")])
                .collect();
            terminal::write(terminal::columns(&rows).as_bytes());
        }
    }
}
