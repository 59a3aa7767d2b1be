//! Everything that talks to GPUs and their drivers. The worker sees it all through [`GpuMonitor`].
//!
//! No vendor's library is ever loaded into the worker. A helper process (`probe`) asks the driver, `scans` keeps such a
//! process running, and `known` remembers the cards that it has reported.
//!
//! To support another vendor, write a module like `nvidia` that fills in a `vendor::Vendor`, and list it in `vendors`.

mod access;
pub mod device_filter;
mod known;
mod load;
mod monitor;
mod nvidia;
mod pci;
pub mod probe;
mod problems;
mod readings;
mod sample;
mod scans;
mod vendor;
pub mod vendors;

pub use access::{Access, UUIDS_VARIABLE};
pub use load::Load;
pub use monitor::GpuMonitor;
pub use readings::Holder;
