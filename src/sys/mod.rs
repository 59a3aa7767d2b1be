//! What labq needs of the operating system, whatever its role: the clock, accounts, folders, sockets, cgroups and child
//! processes. Nothing here knows how jobs are scheduled or supervised.

pub mod account;
pub mod archive;
pub mod cgroup;
pub mod children;
pub mod connections;
pub mod copies;
pub mod docker;
pub mod files;
pub mod folders;
pub mod helper;
pub mod line_socket;
pub mod patterns;
pub mod places;
pub mod poll;
pub mod process_info;
pub mod process_table;
pub mod signals;
pub mod sockets;
pub mod spawn;
pub mod state_dir;
pub mod tree;
pub mod ulimits;
pub mod user_thread;

pub fn now() -> crate::model::Time {
    jiff::Timestamp::now().into()
}
