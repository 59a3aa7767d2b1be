//! Having the kernel refuse a cgroup every card but its own. Other devices stay as they are.
//!
//! Cards are denied by device number, since their files may be made only at first use.

use super::vendor::{DeviceFiles, Vendor};
use crate::sys::cgroup::{self, Cgroup};
use nix::{
    errno::Errno,
    sys::resource::{RLIM_INFINITY, Resource, setrlimit},
};
use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

/// The filter lasts as long as the cgroup, and holds for those below it.
pub fn allow_only(cgroup: &Cgroup, vendor: &Vendor, minors: &[u32]) -> io::Result<()> {
    let files = &vendor.device_files;
    if let Some(dir) = &cgroup.unified {
        return attach(dir, &program(files, minors));
    }
    // cgroup v1 takes a write for each card that is denied.
    let dir = cgroup
        .controllers
        .get("devices")
        .ok_or(io::ErrorKind::Unsupported)?;
    for minor in files.card_minors.clone() {
        if !minors.contains(&minor) {
            cgroup::write(
                &dir.join("devices.deny"),
                format!("c {}:{minor} rwm", files.major),
            )?;
        }
    }
    Ok(())
}

/// `struct bpf_insn`, on a little-endian machine.
#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    constant: u32,
}

/// An eBPF program for cgroup v2, which answers each request to open a device.
fn program(files: &DeviceFiles, minors: &[u32]) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const AND: u8 = 0x57;
    const SET: u8 = 0xb7;
    const EXIT: u8 = 0x95;
    const JUMP_IF_EQUAL: u8 = 0x15;
    const JUMP_IF_AT_LEAST: u8 = 0x35;
    const JUMP_UNLESS_EQUAL: u8 = 0x55;
    const CHARACTER_DEVICE: u32 = 2;
    // The registers.
    let result = 0;
    let request = 1;
    let kind = 2;
    let major = 3;
    let minor = 4;
    let instruction = |code, registers, offset, constant| Instruction {
        code,
        registers,
        offset,
        constant,
    };
    let load = |register: u8, offset| instruction(LOAD_WORD, request << 4 | register, offset, 0);
    let answer = |allowed: bool| {
        [
            instruction(SET, result, 0, allowed.into()),
            instruction(EXIT, 0, 0, 0),
        ]
    };

    let mut reasons_to_allow = vec![
        (JUMP_UNLESS_EQUAL, kind, CHARACTER_DEVICE),
        (JUMP_UNLESS_EQUAL, major, files.major),
        (JUMP_IF_AT_LEAST, minor, files.first_shared_minor),
    ];
    reasons_to_allow.extend(minors.iter().map(|&given| (JUMP_IF_EQUAL, minor, given)));
    // Each jumps over the tests after it, and over the refusal.
    let distances = (2..reasons_to_allow.len() as i16 + 2).rev();
    let tests = reasons_to_allow.into_iter().zip(distances);
    let tests = tests
        .map(|((jump, register, value), distance)| instruction(jump, register, distance, value));
    let loads = [
        load(kind, 0),
        instruction(AND, kind, 0, 0xffff),
        load(major, 4),
        load(minor, 8),
    ];
    loads
        .into_iter()
        .chain(tests)
        .chain(answer(false))
        .chain(answer(true))
        .collect()
}

fn attach(dir: &Path, program: &[Instruction]) -> io::Result<()> {
    const PROG_LOAD: libc::c_long = 5;
    const PROG_ATTACH: libc::c_long = 8;
    const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
    const ATTACH_CGROUP_DEVICE: u32 = 6;
    // systemd's own filters further up go on applying.
    const ALLOW_MULTI: u32 = 2;
    #[repr(C)]
    struct Load(u32, u32, u64, u64);

    // Before Linux 5.11 programs count as locked memory.
    _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
    let cgroup = File::open(dir)?;
    let licence = c"MIT";
    let load = Load(
        PROG_TYPE_CGROUP_DEVICE,
        program.len() as u32,
        program.as_ptr() as u64,
        licence.as_ptr() as u64,
    );
    // SAFETY: `load` is laid out as the start of `union bpf_attr`, and what it points to outlives the call. The
    // descriptor is new, and nothing else owns it.
    let loaded = unsafe {
        let descriptor = Errno::result(libc::syscall(
            libc::SYS_bpf,
            PROG_LOAD,
            &raw const load,
            size_of::<Load>(),
        ))?;
        OwnedFd::from_raw_fd(descriptor as i32)
    };
    let attachment = [
        cgroup.as_raw_fd() as u32,
        loaded.as_raw_fd() as u32,
        ATTACH_CGROUP_DEVICE,
        ALLOW_MULTI,
    ];
    // SAFETY: the array is laid out as the start of `union bpf_attr`, and holds no pointer.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            PROG_ATTACH,
            attachment.as_ptr(),
            size_of_val(&attachment),
        )
    })?;
    Ok(())
}
