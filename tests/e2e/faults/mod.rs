//! Real processes under real faults.

mod backups;
mod disks;
mod kills;
mod network;
mod upgrades;
