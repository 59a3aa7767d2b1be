//! Having the kernel refuse a cgroup every card but its own. Other devices stay as they are.
//!
//! Cards are denied by device number, since their files may be made only at first use.

use crate::sys::cgroup::{self, Cgroup};
use nix::{
    errno::Errno,
    sys::resource::{RLIM_INFINITY, Resource, setrlimit},
};
use serde::{Deserialize, Serialize};
use std::{
    fs::File,
    io,
    ops::Range,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

/// A character device.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceRange {
    pub major: u32,
    pub minors: Range<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceFilter {
    pub denied: Vec<DeviceRange>,
    pub except: Vec<Device>,
}

impl DeviceFilter {
    /// For finding out whether filters work here, on a cgroup that stays empty.
    pub fn trial() -> DeviceFilter {
        DeviceFilter {
            denied: vec![DeviceRange {
                major: 1,
                minors: 0..1,
            }],
            except: Vec::new(),
        }
    }

    /// The filter lasts as long as the cgroup, and holds for those below it.
    pub fn apply(&self, cgroup: &Cgroup) -> io::Result<()> {
        if let Some(dir) = &cgroup.unified {
            return attach(dir, &program(self), Lifetime::OfCgroup).map(drop);
        }
        // cgroup v1 takes a write for each device that is denied.
        let dir = cgroup
            .controllers
            .get("devices")
            .ok_or(io::ErrorKind::Unsupported)?;
        for DeviceRange { major, minors } in self.denied.clone() {
            for minor in minors.filter(|&minor| !self.except.contains(&Device { major, minor })) {
                cgroup::write(&dir.join("devices.deny"), format!("c {major}:{minor} rwm"))?;
            }
        }
        Ok(())
    }

    /// For a cgroup of v2. The filter lasts until the descriptor is closed, which it is when this process ends.
    pub fn apply_while_open(&self, dir: &Path) -> io::Result<OwnedFd> {
        let link = attach(dir, &program(self), Lifetime::OfDescriptor)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(link as i32) })
    }
}

enum Lifetime {
    OfCgroup,
    OfDescriptor,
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
fn program(filter: &DeviceFilter) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const AND: u8 = 0x57;
    const SET: u8 = 0xb7;
    const EXIT: u8 = 0x95;
    const JUMP_IF_BELOW: u8 = 0xa5;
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

    let mut program = vec![
        load(kind, 0),
        instruction(AND, kind, 0, 0xffff),
        load(major, 4),
        load(minor, 8),
    ];
    // A rule gives its answer unless one of its tests jumps past that, to the next rule.
    let mut add_rule = |device_major: u32, minors: Range<u32>, allowed: bool| {
        program.extend([
            instruction(JUMP_UNLESS_EQUAL, kind, 5, CHARACTER_DEVICE),
            instruction(JUMP_UNLESS_EQUAL, major, 4, device_major),
            instruction(JUMP_IF_BELOW, minor, 3, minors.start),
            instruction(JUMP_IF_AT_LEAST, minor, 2, minors.end),
        ]);
        program.extend(answer(allowed));
    };
    for device in &filter.except {
        add_rule(device.major, device.minor..device.minor + 1, true);
    }
    for range in &filter.denied {
        add_rule(range.major, range.minors.clone(), false);
    }
    program.extend(answer(true));
    program
}

/// Returns the descriptor that the filter depends on, if it does on one.
fn attach(dir: &Path, program: &[Instruction], lifetime: Lifetime) -> io::Result<libc::c_long> {
    const PROG_LOAD: libc::c_long = 5;
    const PROG_ATTACH: libc::c_long = 8;
    const LINK_CREATE: libc::c_long = 28;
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
    let [cgroup_fd, program_fd] = [cgroup.as_raw_fd(), loaded.as_raw_fd()].map(i32::cast_unsigned);
    let (command, attachment) = match lifetime {
        Lifetime::OfCgroup => (
            PROG_ATTACH,
            [cgroup_fd, program_fd, ATTACH_CGROUP_DEVICE, ALLOW_MULTI],
        ),
        Lifetime::OfDescriptor => (
            LINK_CREATE,
            [program_fd, cgroup_fd, ATTACH_CGROUP_DEVICE, 0],
        ),
    };
    // SAFETY: the array is laid out as the start of `union bpf_attr`, and holds no pointer.
    let result = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            attachment.as_ptr(),
            size_of_val(&attachment),
        )
    };
    Ok(Errno::result(result)?)
}
