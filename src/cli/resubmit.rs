//! `labq resubmit`: makes a new job from one that the head has stored, with some options changed.

use super::submit;
use crate::{
    api::{JobView, NewJob},
    client::{Client, CommandResult, Purpose, local, submission},
    model::{Refusal, VERSION},
    options::{self, Draft, Origin, Setting, script},
    terminal,
};
use std::{fs::File, path::Path};

const USAGE: &str = "Submit a job again, with its stored script, arguments, folder and environment

Usage: labq resubmit JOB [--failed] [OPTIONS]

You can give any option of `labq submit`; it overrides the original job's value.";
const FAILED: &str = "--failed";

pub async fn run(client: &Client, words: &[String]) -> CommandResult {
    let (failed, words): (Vec<String>, Vec<String>) =
        words.iter().cloned().partition(|word| word == FAILED);
    let (mut settings, jobs) = read(&words).map_err(Refusal::invalid)?;
    client.replace_names(&mut settings).await?;
    let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
    draft.apply_all(&settings)?;
    if draft.command.help {
        let own = (
            FAILED.to_string(),
            "Only the tasks that failed, ran out of memory or time, or lost their node".to_string(),
        );
        let mut sections = vec![(options::help::OWN_OPTIONS, vec![own])];
        sections.extend(options::help_sections(options::TABLE));
        terminal::print_help(USAGE, sections);
        return Ok(0);
    }
    if draft.command.version {
        terminal::println(&format!("labq {VERSION}"));
        return Ok(0);
    }
    let [word] = &jobs[..] else {
        return Err(Refusal::invalid(
            "name one job, and then only options, as in: labq resubmit last --mem 16G",
        )
        .into());
    };
    if draft.wrap.is_some() || draft.command.export_file.is_some() {
        let why =
            "a resubmission keeps the script and the environment; use `labq submit` to change them";
        return Err(Refusal::invalid(why).into());
    }
    let id = client.find_job(word, Purpose::Change).await?;
    let earlier = client.job(&id).await?;

    local::expand_chdir(&mut draft)?;
    let mut job = NewJob {
        options: submission::words_for_head(&settings, &draft),
        each: submission::table(&draft)?,
        ..NewJob::default()
    };
    if draft.request.chdir.is_some() {
        job.options
            .push(format!("--chdir={}", local::working_folder(&draft)?));
    } else {
        // That is the folder for a new --snapshot to pack.
        draft.request.chdir = earlier.request.chdir.clone();
    }
    job.fields
        .insert("failed".to_string(), (!failed.is_empty()).into());
    if earlier.request.snapshot.is_some() && draft.request.snapshot.is_none() {
        draft.notices.push(
            "the new job runs the same snapshot as before; add --snapshot to use the folder as it is now"
                .to_string(),
        );
    }
    draft.notices.extend(changed_script(client, &earlier).await);
    submit::send(client, job, draft, Some(&id)).await
}

/// Options may stand before and after the job.
fn read(words: &[String]) -> Result<(Vec<Setting>, Vec<String>), String> {
    let (mut settings, mut jobs) = options::from_arguments(words, &Origin::Argument)?;
    let after_job = jobs.split_off(jobs.len().min(1));
    let (more, stray) = options::from_arguments(&after_job, &Origin::Argument)?;
    settings.extend(more);
    jobs.extend(stray);
    Ok((settings, jobs))
}

/// Whoever has mended the script would otherwise wonder why it fails as before.
async fn changed_script(client: &Client, earlier: &JobView) -> Option<String> {
    let path = earlier
        .request
        .command
        .as_ref()
        .filter(|path| Path::new(path).is_file())?;
    let stored = client.script(&earlier.label).await.ok()?;
    let now = script::clean(&local::read_limited(File::open(path).ok()?, path).ok()?).ok()?;
    (now != stored).then(|| {
        format!("{path} has changed, but the new job runs the old version; use `labq submit` to run the new version")
    })
}
