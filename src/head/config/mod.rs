//! The head's TOML file. docs/configuration.md lists its keys.

mod file;
mod storage;
pub(super) mod values;

pub use file::{Config, TlsFiles};
