//! Having the kernel refuse a cgroup every NVIDIA card but its own.
//!
//! Cards are denied by number, since their device files may be made only at first use.

use super::cgroup::{Cgroup, write};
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

const NVIDIA_MAJOR: u32 = 195;
/// From here on the minors are `nvidia-modeset` and `nvidiactl`, which every job needs.
const FIRST_SHARED_MINOR: u32 = 254;
/// v1 takes a write for each card denied. This is twice as many as the driver can number.
const MINORS_DENIED_ON_V1: u32 = 64;

/// The filter lasts as long as the cgroup, and holds for those below it.
pub fn allow_only(cgroup: &Cgroup, minors: &[u32]) -> io::Result<()> {
    match (&cgroup.unified, cgroup.controllers.get("devices")) {
        (Some(dir), _) => attach(dir, &program(minors)),
        (None, Some(dir)) => (0..MINORS_DENIED_ON_V1)
            .filter(|minor| !minors.contains(minor))
            .try_for_each(|minor| {
                write(
                    &dir.join("devices.deny"),
                    format!("c {NVIDIA_MAJOR}:{minor} rwm"),
                )
            }),
        (None, None) => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// `struct bpf_insn`, on a little-endian machine.
#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    constant: u32,
}

fn program(minors: &[u32]) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const AND: u8 = 0x57;
    const SET: u8 = 0xb7;
    const EXIT: u8 = 0x95;
    const JUMP_IF_EQUAL: u8 = 0x15;
    const JUMP_IF_AT_LEAST: u8 = 0x35;
    const JUMP_UNLESS_EQUAL: u8 = 0x55;
    const CHARACTER_DEVICE: u32 = 2;
    let result = 0;
    let request = 1;
    let kind = 2;
    let major = 3;
    let minor = 4;
    let step = |code, registers, offset, constant| Instruction {
        code,
        registers,
        offset,
        constant,
    };
    let load = |register: u8, offset| step(LOAD_WORD, request << 4 | register, offset, 0);
    let answer = |allowed: bool| [step(SET, result, 0, allowed.into()), step(EXIT, 0, 0, 0)];

    let mut reasons_to_allow = vec![
        (JUMP_UNLESS_EQUAL, kind, CHARACTER_DEVICE),
        (JUMP_UNLESS_EQUAL, major, NVIDIA_MAJOR),
        (JUMP_IF_AT_LEAST, minor, FIRST_SHARED_MINOR),
    ];
    reasons_to_allow.extend(minors.iter().map(|&given| (JUMP_IF_EQUAL, minor, given)));
    // Each jumps over the tests after it, and over the refusal.
    let distances = (2..reasons_to_allow.len() as i16 + 2).rev();
    let tests = reasons_to_allow.into_iter().zip(distances);
    let tests =
        tests.map(|((jump, register, value), distance)| step(jump, register, distance, value));
    let loads = [
        load(kind, 0),
        step(AND, kind, 0, 0xffff),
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
