//! Cards, as the worker finds them through NVML or sysfs.

mod amd;
mod detection;
mod health;
mod isolation;
mod memory;
mod mig;
pub mod mock;
mod outside_use;
mod readiness;
mod real_card;
mod self_test;
mod sharing;
mod usage;
