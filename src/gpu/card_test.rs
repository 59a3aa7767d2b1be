//! The program that the jobs of `labq doctor --gpu-test` run. It uses its card as any program would, prints a line of
//! JSON for each thing that it finds, and goes on until it is ended.

use super::{
    vendor::Compute,
    vendors::{self, Hardware},
};
use crate::sys::helper;
use serde::{Deserialize, Serialize};
use std::{env, io, process::Command, thread};

pub const COMMAND: &str = "__test-gpu";
/// What a job for a whole card allocates.
pub const TEST_MIB: u64 = 256;
/// A job in a slice stays this far below it at first, which leaves room for its context.
pub const SLICE_MARGIN_MIB: u64 = 1024;
/// It then goes this far beyond it.
pub const OVER_SLICE_MIB: u64 = 256;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observed {
    /// The kernel's release, and the compute library with its version.
    Software(String),
    /// How many cards a program sees, with the job's variables and without them.
    Visible {
        as_given: u32,
        unrestricted: u32,
    },
    Computed,
    /// Whether the driver let it allocate more than its slice.
    OverSlice {
        was_allowed: bool,
    },
    Failed(String),
    Unsupported,
}

/// `mode` is `whole`, `count`, or the size of the job's slice in MiB.
pub fn run(mode: &str) -> io::Result<()> {
    let vendor = Hardware::find(vendors::default()).vendor;
    let last = match vendor.open_compute {
        None => Observed::Unsupported,
        Some(open) if mode == "count" => {
            let count = open().and_then(|library| library.visible_cards());
            return helper::answer(&count.unwrap_or(0));
        }
        Some(open) => {
            let tested = open().and_then(|mut library| match mode.parse() {
                Ok(slice_mib) => exceed_slice(&mut *library, slice_mib),
                Err(_) => use_whole_card(&mut *library, vendor.visible_devices_variable),
            });
            let Err(error) = tested;
            Observed::Failed(error)
        }
    };
    helper::answer(&last)?;
    // The doctor reads the output of running jobs, and then cancels them.
    loop {
        thread::park();
    }
}

type Endless = Result<std::convert::Infallible, String>;

fn say(observed: Observed) -> Result<(), String> {
    helper::answer(&observed).map_err(|error| error.to_string())
}

fn use_whole_card(library: &mut dyn Compute, variable: &str) -> Endless {
    let kernel = sysinfo::System::kernel_long_version().unwrap_or_default();
    say(Observed::Software(format!(
        "{kernel}, {}",
        library.describe()
    )))?;
    say(Observed::Visible {
        as_given: library.visible_cards()?,
        unrestricted: count_without(variable)
            .map_err(|error| format!("cannot count the cards: {error}"))?,
    })?;
    if !library.allocate(TEST_MIB)? {
        return Err(format!("it could not allocate {TEST_MIB} MiB"));
    }
    library.compute()?;
    say(Observed::Computed)?;
    loop {
        library.compute()?;
    }
}

/// A library reads the variable once, so this takes another process.
fn count_without(variable: &str) -> io::Result<u32> {
    let mut command = Command::new(env::current_exe()?);
    let output = command.args([COMMAND, "count"]).env_remove(variable);
    Ok(serde_json::from_slice(&output.output()?.stdout)?)
}

fn exceed_slice(library: &mut dyn Compute, slice_mib: u64) -> Endless {
    let within_mib = slice_mib.saturating_sub(SLICE_MARGIN_MIB);
    if !library.allocate(within_mib)? {
        return Err(format!(
            "it could not allocate {within_mib} MiB in a slice of {slice_mib}"
        ));
    }
    let was_allowed = library.allocate(SLICE_MARGIN_MIB + OVER_SLICE_MIB)?;
    say(Observed::OverSlice { was_allowed })?;
    loop {
        thread::park();
    }
}
