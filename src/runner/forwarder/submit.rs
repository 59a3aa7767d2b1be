//! Submits a task to another cluster. `submit.sh` makes sure that this happens once, however often it is called.

use super::{
    connection::{Connection, Failure, QUICK, Script, WITH_FILES, quote},
    files,
    own_settings::{self, OwnSettings},
};
use crate::runner::spool::ForwarderPlan;
use base64::{Engine, prelude::BASE64_STANDARD};
use std::{env, io, path::Path};

const NAME_CHARS: usize = 24;

pub enum Answer {
    /// With the id, and any warnings of sbatch.
    Submitted(String, String),
    Refused(String),
    Withdrawn,
    /// It is to be asked again, for this reason.
    Unsure(String),
}

/// With `is_cancelled`, it only finds a submission that was made, and prevents one that is on its way.
pub fn submit(
    connection: &Connection,
    plan: &ForwarderPlan,
    own: &OwnSettings,
    is_cancelled: bool,
) -> Result<Answer, Failure> {
    let flag = |is_set: bool| if is_set { "yes" } else { "" };
    let (batch, forwarding) = (&plan.batch, &plan.forwarding);
    let folder = batch.chdir.as_deref().unwrap_or("~");
    // Homes seldom have the same path in two places.
    let below_home = match Path::new(folder).strip_prefix(&plan.home) {
        Ok(below) => Some(below),
        Err(_) if folder.starts_with('/') => None,
        Err(_) => Some(
            Path::new(folder)
                .strip_prefix("~")
                .unwrap_or(Path::new(folder)),
        ),
    };
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let name = String::from_iter(forwarding.name.chars().filter(is_plain).take(NAME_CHARS));
    let arguments = [
        &forwarding.cluster_args,
        &own.sbatch_args,
        &forwarding.job_args,
    ];
    let script = Script::new(include_str!("submit.sh"))
        .with("key", &plan.job.key)
        .with("name", format!("{name}.labq-{}", plan.job.key))
        .with("named", folder)
        .with("folder", if folder.starts_with('/') { folder } else { "" })
        .with(
            "below_home",
            below_home
                .map(|below| format!("./{}", below.display()))
                .unwrap_or_default(),
        )
        .with("script", BASE64_STANDARD.encode(&batch.script))
        .with("wrapper", wrapper(plan, own))
        .with_list("arguments", arguments.into_iter().flatten())
        .with("has_files", flag(plan.has_snapshot))
        .with("end_mark", files::END_MARK)
        .with("untouched", files::UNTOUCHED)
        .with("drops_output", flag(batch.stdout == "/dev/null"))
        .with("has_errors", flag(batch.stderr != batch.stdout))
        .with("is_cancelled", flag(is_cancelled));
    let sends_files = plan.has_snapshot && !is_cancelled;
    let send = |input: &mut dyn io::Write| match sends_files {
        true => files::pack(&env::current_dir()?, plan, input),
        false => Ok(()),
    };
    let timeout = if sends_files { WITH_FILES } else { QUICK };
    let said = connection.call(script, timeout, send, |output| {
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes).map(|_| bytes)
    })?;
    let said = String::from_utf8_lossy(&said);
    let (word, details) = said.split_once('\n').unwrap_or_default();
    let details = details.trim().to_string();
    Ok(match word {
        "submitted" => {
            let (id, warnings) = details.split_once('\n').unwrap_or((&details, ""));
            Answer::Submitted(id.to_string(), warnings.to_string())
        }
        "refused" => Answer::Refused(details),
        "withdrawn" => Answer::Withdrawn,
        _ => Answer::Unsure(details.replace('\n', "; ")),
    })
}

/// The script that sbatch gets, without its first lines. It runs the job's own, whose `#SBATCH` lines have been read.
fn wrapper(plan: &ForwarderPlan, own: &OwnSettings) -> String {
    let batch = &plan.batch;
    let words = |words: &[String]| Vec::from_iter(words.iter().map(|word| quote(word))).join(" ");
    let exports: String = (plan.forwarding.variables.iter())
        .map(|(name, value)| format!("export {}\n", quote(&format!("{name}={value}"))))
        .collect();
    let setup = own_settings::setup_script(plan.forwarding.setup.iter().chain(&own.setup));
    let input = match batch.stdin.strip_prefix("~/") {
        Some(below_home) => format!("~/{}", quote(below_home)),
        None => quote(&batch.stdin),
    };
    format!(
        r#"[[ $(cat "$dir/nonce") == "$nonce" ]] || exit 1
echo "$SLURM_JOB_ID" >"$dir/started"
labq_script=$dir/script
cd "$folder" || exit
umask {mask:o}
{exports}{setup}exec {interpreter} "$labq_script" {arguments} <{input}
"#,
        mask = batch.umask.unwrap_or(0o022),
        interpreter = words(&batch.interpreter),
        arguments = words(&batch.args),
    )
}
