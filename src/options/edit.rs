//! The options of an update, as a change that can be applied to any of a job's requests. The result passes the same
//! checks as a submission.

use super::{Draft, Effect, Setting};
use crate::model::{Refusal, Request, Time};
use jiff::tz::TimeZone;

/// Options that only mean something at submission.
const FIXED_AT_SUBMISSION: [&str; 12] = [
    "hetjob",
    "propagate",
    "grid",
    "snapshot",
    "array",
    "hold",
    "wrap",
    "export",
    "get-user-env",
    "clusters",
    "test-only",
    "umask",
];

#[derive(Clone)]
pub struct RequestEdit {
    settings: Vec<Setting>,
    /// What the options come to by themselves, with their paths expanded.
    pub named: Request,
    /// About options that are accepted and will have no effect.
    pub notices: Vec<String>,
    now: Time,
    zone: fn() -> TimeZone,
}

impl RequestEdit {
    /// Refuses options that no update takes, and values that no job could have.
    pub fn new(
        settings: Vec<Setting>,
        owner: &str,
        now: Time,
        zone: fn() -> TimeZone,
    ) -> Result<RequestEdit, Refusal> {
        for setting in &settings {
            let option = setting.option;
            if FIXED_AT_SUBMISSION.contains(&option.long)
                || option.is_about_containers()
                || matches!(option.effect, Effect::Command(_))
            {
                return Err(Refusal::invalid(format!(
                    "{setting}: this option is fixed at submission; submit the job again to change it"
                )));
            }
        }
        let mut draft = Draft::new(now, zone);
        draft.apply_all(&settings)?;
        if draft.command.node_file.is_some() || draft.command.exclude_file.is_some() {
            return Err(Refusal::invalid(
                "an update cannot read nodes from a file; list the nodes, such as n1,n2",
            ));
        }
        draft.expand_files(owner, |_| None)?;
        draft.expand_chdir(owner, |_| None)?;
        Ok(RequestEdit {
            settings,
            named: draft.request,
            notices: draft.notices,
            now,
            zone,
        })
    }

    pub fn changes_mail(&self) -> bool {
        self.settings
            .iter()
            .any(|setting| setting.option.long.starts_with("mail-"))
    }

    pub fn applied_to(&self, request: &Request) -> Result<Request, Refusal> {
        let mut draft = Draft::new(self.now, self.zone);
        draft.request = request.clone();
        draft.apply_all(&self.settings)?;
        // Paths must be the expanded ones, and mail types replace the earlier ones.
        for setting in &self.settings {
            match setting.option.long {
                "chdir" => draft.request.chdir = self.named.chdir.clone(),
                "input" => draft.request.input = self.named.input.clone(),
                "output" => draft.request.output = self.named.output.clone(),
                "error" => draft.request.error = self.named.error.clone(),
                "mail-type" => draft.request.mail_types = self.named.mail_types.clone(),
                _ => {}
            }
        }
        draft.finish()?;
        Ok(draft.request)
    }
}
