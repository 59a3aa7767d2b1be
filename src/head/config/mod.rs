//! The head's TOML file. docs/configuration.md lists its keys.

mod clusters;
mod file;
mod storage;
pub(super) mod values;

pub use file::{Config, TlsFiles};
