//! Everything that talks to GPUs and their drivers. The worker sees it all through [`GpuMonitor`].
//!
//! No vendor's library is ever loaded into the worker. A helper process (`probe`) asks the driver, `scans` keeps such a
//! process running, and `known` remembers the cards that it has reported. A MIG instance counts as a card of its own.
//!
//! To support another vendor, write a module like `amd` that fills in a `vendor::Vendor`, and list it in `vendors`.

mod access;
mod amd;
pub mod card_test;
pub mod device_filter;
mod known;
mod load;
pub mod memory_limit;
mod monitor;
mod names;
mod nvidia;
mod outside_use;
mod pci;
pub mod probe;
mod problems;
mod sample;
mod scan;
mod scans;
mod vendor;
pub mod vendors;

pub use access::{Access, UUIDS_VARIABLE};
pub use load::Load;
pub use monitor::{GpuMonitor, Host};
pub use names::short_name;
pub use outside_use::Holder;
pub use scan::ScanTimes;
