//! What labq needs of the operating system, whatever its role: the clock, accounts, folders, sockets and child processes.

pub mod archive;
pub mod connections;
pub mod files;
pub mod folders;
pub mod places;
pub mod signals;
pub mod state_dir;

pub fn now() -> crate::model::Time {
    jiff::Timestamp::now().into()
}
