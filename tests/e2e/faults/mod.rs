//! Real processes under real faults.

mod backups;
mod disks;
mod kills;
mod network;
mod network_folder;
mod upgrades;
