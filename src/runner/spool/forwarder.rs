//! The files of an attempt's folder through which a forwarder, which runs as the user, is told and reports.

use super::claim::Claim;
use crate::{
    model::{RemoteJob, RemoteStatus},
    sys::state_dir,
    wire::link::{Batch, Forwarding},
};
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::fchown,
    path::PathBuf,
};

const PLAN: &str = "forwarder-plan";
const STATUS: &str = "remote-status";
const CANCELLED: &str = "cancelled";
const STATUS_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct ForwarderPlan {
    pub job: RemoteJob,
    pub forwarding: Forwarding,
    pub batch: Batch,
    /// The user's, on this node.
    pub home: PathBuf,
    pub has_snapshot: bool,
}

impl Claim {
    pub fn prepare_forwarder(&self, plan: &ForwarderPlan, uid: u32) -> io::Result<()> {
        for (name, content) in [(PLAN, serde_json::to_vec(plan)?), (STATUS, Vec::new())] {
            let mut file = state_dir::private_file(&self.dir().join(name))?;
            file.write_all(&content)?;
            fchown(file, Some(uid), None)?;
        }
        Ok(())
    }

    pub fn forwarder_plan(&self) -> Option<ForwarderPlan> {
        serde_json::from_slice(&fs::read(self.dir().join(PLAN)).ok()?).ok()
    }

    /// The user cannot rename files here, so it is written over the last.
    pub fn put_remote_status(&self, status: &RemoteStatus) -> io::Result<()> {
        let mut file = File::options().write(true).open(self.dir().join(STATUS))?;
        file.write_all(&serde_json::to_vec(status)?)
    }

    /// `None` also for one that is just being written.
    pub fn remote_status(&self) -> Option<RemoteStatus> {
        let file = File::open(self.dir().join(STATUS)).ok()?;
        let reader = io::BufReader::with_capacity(STATUS_BYTES, file.take(STATUS_BYTES as u64));
        // The end of a longer one may follow it.
        RemoteStatus::deserialize(&mut serde_json::Deserializer::from_reader(reader)).ok()
    }

    pub fn mark_cancelled(&self) -> io::Result<()> {
        File::create(self.dir().join(CANCELLED)).map(drop)
    }

    pub fn is_cancelled(&self) -> bool {
        self.dir().join(CANCELLED).exists()
    }
}
