//! `labq pull`: fetches the files that a job with `--snapshot` wrote. A transfer that breaks off replaces no file, and
//! nothing is written through a link.

use crate::{
    api::{JobView, ListQuery, RESULTS_BYTES, ResultsQuery},
    client::{Client, CommandResult, Error, Format, Purpose, snapshot::progress_bar},
    model::{Code, DiskUsage, Refusal, Selector},
    terminal,
};
use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use hyper::Method;
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};
use tokio_util::io::{StreamReader, SyncIoBridge};

#[derive(clap::Args)]
pub struct Flags {
    /// A job id (12), array tasks (12_3 or 12_[1-5]), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB")]
    job: String,
    /// The folder to download into; existing files are kept [default: results-JOB, where files are updated]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Overwrite existing files in the --into folder
    #[arg(long, requires = "into")]
    force: bool,
    /// Download only files that match a .gitignore-style pattern, such as '*.csv' or a folder; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Download only from this node, such as the node where the job ran before a requeue
    #[arg(long)]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, serde::Serialize)]
struct Pulled {
    folder: PathBuf,
    #[serde(flatten)]
    fetched: DiskUsage,
    /// What was not fetched, and why.
    problems: Vec<String>,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let id = client.find_job(&flags.job, Purpose::Look).await?;
    let job = client.job(&id).await?;
    let folder = flags
        .into
        .clone()
        .unwrap_or_else(|| format!("results-{}", job.label.id).into());
    let mut tasks = client
        .tasks(ListQuery {
            id: Some(id.to_string()),
            ..ListQuery::default()
        })
        .await?;
    tasks.retain(|task| task.starts > 0);
    if tasks.is_empty() {
        return Err(Code::Conflict
            .because(format!("job {} has not started, so it has no results", id))
            .into());
    }
    let copies: Vec<_> = tasks
        .iter()
        .flat_map(|task| copies_of(task, &flags, &folder))
        .collect();
    let mut pulled = Pulled {
        folder,
        ..Pulled::default()
    };
    for (task, node, place) in &copies {
        let query = ResultsQuery {
            node: node.clone(),
            only: (!flags.only.is_empty()).then(|| flags.only.join("\n")),
        };
        let replace = flags.force || flags.into.is_none();
        match fetch(client, task, &query, place, replace).await {
            Ok((fetched, problems)) => {
                pulled.fetched.add(fetched);
                pulled.problems.extend(problems);
            }
            Err(error)
                if copies.len() == 1
                    || ![Code::Unavailable, Code::Conflict].contains(&error.code()) =>
            {
                return Err(error);
            }
            Err(error) => pulled.problems.push(error.to_string()),
        }
    }
    if !flags.only.is_empty() && pulled.fetched.files == 0 && pulled.problems.is_empty() {
        let problem = format!(
            "no file that job {id} wrote matches --only {}",
            flags.only.join(" or ")
        );
        pulled.problems.push(problem);
    }
    if flags.into.is_none() {
        // Or the results would be part of the next snapshot.
        _ = File::create_new(pulled.folder.join(".gitignore"))
            .and_then(|mut file| file.write_all(b"*\n"));
    }
    flags.format.print(&pulled, |pulled| {
        for problem in pulled.problems.iter() {
            terminal::eprintln(&format!("labq: {problem}"));
        }
        let so_far = if job.state.is_final() {
            ""
        } else {
            "; the job has not ended"
        };
        terminal::println(&format!(
            "Fetched {} into {}{so_far}",
            pulled.fetched,
            pulled.folder.display()
        ));
    })?;
    Ok(u8::from(!pulled.problems.is_empty()))
}

/// Each task of an array gets a folder, and each node but the script's one within that.
fn copies_of(
    task: &JobView,
    flags: &Flags,
    folder: &Path,
) -> Vec<(Selector, Option<String>, PathBuf)> {
    let own = task.array.as_ref().map_or_else(
        || folder.to_path_buf(),
        |array| folder.join(array.indices.to_string()),
    );
    let mut copies = vec![(task.label.clone(), flags.node.clone(), own.clone())];
    if flags.node.is_none() {
        for share in task.allocation.iter().skip(1) {
            let place = own.join(format!("node-{}", share.node));
            copies.push((task.label.clone(), Some(share.node.clone()), place));
        }
    }
    copies
}

async fn fetch(
    client: &Client,
    task: &Selector,
    query: &ResultsQuery,
    place: &Path,
    replace: bool,
) -> Result<(DiskUsage, Vec<String>), Error> {
    let response = client
        .open(&client.request(Method::GET, &format!("jobs/{task}/results"), query)?)
        .await?;
    let bytes = response
        .headers()
        .get(RESULTS_BYTES)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let source = SyncIoBridge::new(StreamReader::new(
        response
            .into_body()
            .into_data_stream()
            .map_err(io::Error::other),
    ));
    let source = progress_bar("Fetching", bytes.unwrap_or(0), false).wrap_read(source);
    let to = place.to_path_buf();
    let unpacked = tokio::task::spawn_blocking(move || unpack(source, &to, replace))
        .await
        .map_err(io::Error::other);
    let failed = |error| -> Refusal {
        Code::Other.because(format!(
            "cannot fetch job {task} into {}: {error}; try again",
            place.display()
        ))
    };
    Ok(unpacked.flatten().map_err(failed)?)
}

fn unpack(source: impl Read, place: &Path, replace: bool) -> io::Result<(DiskUsage, Vec<String>)> {
    crate::sys::folders::make(place)?;
    // A file takes its name only once it is whole, so a transfer that breaks off spoils no earlier one.
    let staging = tempfile::Builder::new()
        .prefix(".labq-pull")
        .tempdir_in(place)?;
    let mut archive = tar::Archive::new(source);
    let mut names = Vec::new();
    let mut kept = Vec::new();
    let mut total = DiskUsage::default();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !replace && place.join(&name).symlink_metadata().is_ok() {
            kept.push(format!(
                "{} is there already and was kept; use --force to overwrite it",
                place.join(name).display()
            ));
        } else if name.is_relative() && entry.unpack_in(staging.path())? {
            total.add(DiskUsage {
                files: 1,
                bytes: entry.size(),
            });
            names.push(name);
        }
    }
    // The reader has taken one of the two empty blocks that end an archive.
    archive
        .into_inner()
        .read_exact(&mut [0; 512])
        .map_err(|_| io::Error::other("the transfer broke off"))?;
    for name in names {
        let mut above = name
            .ancestors()
            .skip(1)
            .filter(|above| !above.as_os_str().is_empty());
        let target = place.join(&name);
        if let Some(link) = above
            .find(|above| place.join(above).is_symlink() || staging.path().join(above).is_symlink())
        {
            return Err(io::Error::other(format!(
                "{} is a link, and labq does not write through links",
                link.display()
            )));
        }
        if let Some(parent) = target.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::rename(staging.path().join(name), target)?;
    }
    Ok((total, kept))
}
