//! `labq storage`: shows the use of the shared areas and the scratch disks, and purges stale files.

use crate::{
    api::{AreaUser, AreaView, Purged, ScratchView, StorageView},
    client::{Client, CommandResult, Format},
    model::{Mount, units},
    terminal::{self, print_notices},
};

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
    /// Warn owners about long-unused files in shared scratch, and delete files whose warning period is over
    Purge {
        /// Only list the files; change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
    },
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    if let Some(Command::Purge { dry_run, format }) = flags.command {
        let folders = client.purge_storage(dry_run).await?;
        return format.print(&folders, |folders| print_purge(folders, dry_run));
    }
    let view = if flags.refresh {
        client.refresh_storage().await?
    } else {
        client.storage().await?
    };
    flags.format.print(&view, print)
}

fn print(view: &StorageView) {
    if view.areas.is_empty() {
        terminal::println("The configuration names no shared area.");
    } else {
        terminal::print_table(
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
        terminal::println("");
        terminal::print_table(["AREA", "USER", "USED", "QUOTA", "FILES", "NOTE"], users);
    }
    if !view.local_scratch.is_empty() {
        terminal::println("");
        terminal::print_table(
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
    let stalled = view
        .stalled_folders
        .iter()
        .map(|path| format!("{path} does not answer, and is not counted"));
    [
        view.area.name.clone(),
        view.area.path.clone(),
        size_or_dash(space.map(|(size, _)| size)),
        size_or_dash(space.map(|(_, free)| free)),
        view.measured_at
            .map_or("not yet".to_string(), terminal::local_time),
        faults
            .chain(stalled)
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
        terminal::println("No file is stale.");
    }
    for Purged {
        folder,
        stale,
        fate,
        ..
    } in folders
    {
        terminal::println(&format!("{folder}: {} {fate}", stale.total));
        if with_paths {
            let unlisted = stale.total.files.saturating_sub(stale.paths.len() as u64);
            let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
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
