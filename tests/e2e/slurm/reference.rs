//! The clusters of `tests/tools`: a real Slurm, and labq in the same shape.

use crate::lab::{LABQ, Ran};
use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

pub fn in_tests(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", path].iter().collect()
}

pub struct Reference {
    tool: PathBuf,
    dir: tempfile::TempDir,
}

impl Reference {
    /// `scheduler` is `slurm` or `labq`. It takes up to ten ports from `port` on.
    pub fn up(scheduler: &str, port: u16) -> Reference {
        let dir = tempfile::Builder::new()
            .prefix("ref")
            .tempdir_in("/tmp")
            .unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(dir.path().join("work")).unwrap();
        let cluster = Reference {
            tool: in_tests(&format!("tools/{scheduler}-reference")),
            dir,
        };
        Ran::of(cluster.tool("up").arg(port.to_string())).ok();
        cluster
    }

    pub fn dir(&self) -> &std::path::Path {
        self.dir.path()
    }

    fn tool(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.tool);
        command.arg(verb).arg(self.dir.path()).env("LABQ", LABQ);
        command
    }

    /// Runs a line of bash in the cluster's work folder, whose path reads `/cluster/work` in the output.
    pub fn shell(&self, line: &str) -> Ran {
        let mut bash = Command::new("bash");
        bash.env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .current_dir(self.dir.path().join("work"));
        let ran = Ran::of(bash.args(["-c", &format!(". ../env; {line}")]));
        Ran {
            stdout: ran
                .stdout
                .replace(self.dir.path().to_str().unwrap(), "/cluster"),
            ..ran
        }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        _ = self.tool("down").output();
    }
}
