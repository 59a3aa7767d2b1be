//! What a card is sold as. The driver knows that only for some, so the others are looked up in libdrm's list.

use super::{files, topology::KfdGpu};
use std::fs;

const LISTS: [&str; 2] = [
    "/opt/amdgpu/share/libdrm/amdgpu.ids",
    "/usr/share/libdrm/amdgpu.ids",
];

/// A card that no list has is named by its architecture, as in "AMD gfx90a".
pub fn of(gpu: &KfdGpu) -> String {
    let own = files::text(gpu.device_dir.join("product_name")).filter(|name| !name.is_empty());
    own.or_else(|| look_up(gpu)).unwrap_or_else(|| {
        let version = gpu.property("gfx_target_version");
        let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
        format!("AMD gfx{major}{minor:x}{step:x}")
    })
}

/// Each line of a list has a device's id and its revision in hex, and then its name.
fn look_up(gpu: &KfdGpu) -> Option<String> {
    let revision = files::text(gpu.device_dir.join("revision"))?;
    let key = format!(
        "{:04X},\t{},\t",
        gpu.property("device_id"),
        revision.trim_start_matches("0x").to_ascii_uppercase()
    );
    LISTS.iter().find_map(|path| {
        let list = fs::read_to_string(path).ok()?;
        let name = list.lines().find_map(|line| line.strip_prefix(&key))?;
        Some(name.to_string())
    })
}
