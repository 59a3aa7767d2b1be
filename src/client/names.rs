//! Finds the jobs that the words of labq's own commands stand for: an id, `last`, or the name of one of the caller's jobs.
//! What parses as an id is an id, and costs no call.

use super::{Client, Error};
use crate::{
    api::{LookupQuery, NamedJob},
    model::{Code, Refusal, Selector, hostlist},
    options::Setting,
    terminal,
};
use hyper::Method;

/// A command that changes a job says which one it took for a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Look,
    Change,
}

impl Client {
    pub async fn find_job(&self, word: &str, purpose: Purpose) -> Result<Selector, Error> {
        if let Ok(id) = word.parse() {
            return Ok(id);
        }
        let query = LookupQuery {
            job: word.to_string(),
        };
        let NamedJob { id, name } = self.call(Method::GET, "lookup", &query).await?;
        if purpose == Purpose::Change {
            let name = if name == word {
                String::new()
            } else {
                format!(" ({name})")
            };
            terminal::eprintln(&format!("labq: {word} is job {id}{name}"));
        }
        Ok(id.into())
    }

    /// Each word may be a list with commas, unless a job has just that name.
    pub async fn find_jobs(
        &self,
        words: &[String],
        purpose: Purpose,
    ) -> Result<Vec<Selector>, Error> {
        let mut ids = Vec::new();
        for word in words {
            let items: Vec<&str> = hostlist::split_outside_brackets(word).collect();
            if items.iter().all(|item| item.parse::<Selector>().is_ok()) {
                ids.extend(items.into_iter().map(String::from));
                continue;
            }
            match self.find_job(word, purpose).await {
                Err(error) if error.code() == Code::NotFound && items.len() > 1 => {
                    for item in items {
                        ids.push(self.find_job(item, purpose).await?.to_string());
                    }
                }
                found => ids.push(found?.to_string()),
            }
        }
        Ok(Selector::parse_list(&ids.join(",")).map_err(Refusal::invalid)?)
    }

    /// Puts ids in place of the names in the options that take jobs.
    pub async fn replace_names(&self, settings: &mut [Setting]) -> Result<(), Error> {
        for setting in settings {
            match setting.option.long {
                "jobid" => {
                    setting.value = self
                        .find_job(&setting.value, Purpose::Look)
                        .await?
                        .to_string()
                }
                "dependency" => setting.value = self.dependency_with_ids(&setting.value).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// In `afterok:prepare:last+5`, each job follows a colon.
    pub async fn dependency_with_ids(&self, dependency: &str) -> Result<String, Error> {
        let mut with_ids = String::new();
        for piece in dependency.split_inclusive([':', ',', '?', '+']) {
            let word = piece.trim_end_matches([':', ',', '?', '+']);
            // The parser of dependencies has a better message for what is neither an id nor a name.
            let is_name = with_ids.ends_with(':') && word.contains(char::is_alphabetic);
            if is_name {
                with_ids += &self
                    .find_job(word.trim(), Purpose::Change)
                    .await?
                    .to_string();
                with_ids += &piece[word.len()..];
            } else {
                with_ids += piece;
            }
        }
        Ok(with_ids)
    }
}
