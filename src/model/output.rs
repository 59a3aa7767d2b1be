//! The names of a task's input and output files.

use super::{JobId, Parameters, Request, TaskId, placeholders};

/// Begins the line that labq writes into a log before each attempt but the first.
pub const ATTEMPT_DIVIDER: &str = "===== labq: attempt ";

/// What the `%` patterns in a file name stand for.
pub struct Names<'a> {
    pub request: &'a Request,
    pub user: &'a str,
    pub job: JobId,
    /// Unknown for indices that have no id of their own yet.
    pub task: Option<TaskId>,
    pub index: Option<u32>,
    pub node: Option<&'a str>,
    /// Without any, `{name}` stays as it is.
    pub parameters: Parameters,
}

/// What `%s`, `%n` and `%t` stand for in the files of a step.
#[derive(Clone, Copy)]
pub struct RankNames {
    pub step: u32,
    pub position: usize,
    pub rank: u32,
}

/// Whether the name differs between the ranks or nodes of a step.
pub fn is_per_rank(pattern: &str) -> bool {
    let names_one = |rest: &str| {
        rest.trim_start_matches(|c: char| c.is_ascii_digit())
            .starts_with(['t', 'n', 'N'])
    };
    !pattern.contains('\\') && pattern.replace("%%", "").split('%').skip(1).any(names_one)
}

/// Whether several tasks of the array write to the file that `pattern` names, so that none may empty it.
pub fn is_shared_by_tasks(request: &Request, pattern: &str) -> bool {
    let is_array = request.whole_array().is_some_and(|array| array.len() > 1);
    let sweep = request.sweep.as_ref();
    is_array
        && !is_in_own_copy(request, pattern)
        && !sweep.is_some_and(|sweep| sweep.distinct_paths.iter().any(|path| path == pattern))
        && example(request, pattern, 0, 0, 0) == example(request, pattern, 0, 1, 1)
}

/// Whether no other job, before or after this one, writes to the file that `pattern` names.
pub fn is_for_one_job(request: &Request, pattern: &str) -> bool {
    is_in_own_copy(request, pattern)
        || example(request, pattern, 0, 0, 0) != example(request, pattern, 1, 1, 0)
}

fn is_in_own_copy(request: &Request, pattern: &str) -> bool {
    request.snapshot.is_some() && !pattern.starts_with(['/', '~'])
}

fn example(request: &Request, pattern: &str, job: JobId, task: TaskId, index: u32) -> String {
    let names = Names {
        request,
        user: "",
        job,
        task: Some(task),
        index: Some(index),
        node: None,
        parameters: Parameters::new(),
    };
    names.expand(pattern, None)
}

/// What Slurm puts for `%a` outside an array.
const NO_INDEX: u32 = u32::MAX - 1;

impl Names<'_> {
    /// Relative to the job's folder, unless absolute.
    pub fn stdout(&self) -> String {
        let default = if self.request.array.is_some() {
            "slurm-%A_%a.out"
        } else {
            "slurm-%j.out"
        };
        self.expand(self.request.output.as_deref().unwrap_or(default), None)
    }

    pub fn stderr(&self) -> String {
        self.request
            .error
            .as_deref()
            .map_or_else(|| self.stdout(), |pattern| self.expand(pattern, None))
    }

    pub fn stdin(&self) -> String {
        self.expand(self.request.input.as_deref().unwrap_or("/dev/null"), None)
    }

    pub fn of_rank(&self, pattern: &str, rank: RankNames) -> String {
        self.expand(pattern, Some(rank))
    }

    /// Parameters come last, so that a `%` in a value is no pattern.
    fn expand(&self, pattern: &str, rank: Option<RankNames>) -> String {
        placeholders::fill_path(&self.expand_percents(pattern, rank), &self.parameters)
    }

    /// A pattern whose value is not known yet stays as it is.
    fn expand_percents(&self, pattern: &str, rank: Option<RankNames>) -> String {
        if pattern.contains('\\') {
            return pattern.replace('\\', "");
        }
        let mut name = String::new();
        let mut rest = pattern;
        while let Some((before, after)) = rest.split_once('%') {
            name.push_str(before);
            let tail = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let width = after[..after.len() - tail.len()].parse().unwrap_or(0);
            match tail
                .chars()
                .next()
                .and_then(|letter| self.value(letter, usize::min(width, 10), rank))
            {
                Some(value) => (name, rest) = (name + &value, &tail[1..]),
                None => (name, rest) = (name + "%", after),
            }
        }
        name + rest
    }

    fn value(&self, letter: char, width: usize, rank: Option<RankNames>) -> Option<String> {
        let number = match letter {
            '%' => return Some("%".to_string()),
            'x' => return Some(self.request.name.clone()),
            'u' => return Some(self.user.to_string()),
            'N' => return self.node.map(str::to_string),
            's' if rank.is_none() => return Some("batch".to_string()),
            's' => rank?.step.into(),
            'J' if rank.is_some() => return Some(format!("{:0width$}.{}", self.task?, rank?.step)),
            'j' | 'J' => self.task?,
            'A' => self.job,
            'a' if self.request.array.is_none() => NO_INDEX.into(),
            'a' => self.index?.into(),
            'n' => rank.map_or(0, |rank| rank.position as u64),
            't' => rank.map_or(0, |rank| rank.rank.into()),
            _ => return None,
        };
        Some(format!("{number:0width$}"))
    }
}
