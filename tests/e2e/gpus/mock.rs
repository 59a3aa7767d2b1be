//! A box with make-believe cards, which the worker finds through its real NVML code.

use crate::lab::{Lab, Ran, eventually};
use serde_json::Value;
use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

pub const DRIVER_NOT_LOADED: i32 = 9;
pub const GPU_IS_LOST: i32 = 15;
pub const VERSION_MISMATCH: i32 = 18;
pub const HANGS: i32 = -1;
pub const CRASHES: i32 = -2;

#[derive(Clone)]
pub struct Card {
    pub uuid: String,
    pub model: &'static str,
    pub minor: u32,
    pub bus: u32,
    pub memory_mib: i32,
    pub unseen_mib: u32,
    pub mig: bool,
    pub error: i32,
    pub near_cores: u64,
}

/// 24G each, with the UUIDs `GPU-0` and on. Their minors run against the order of the bus.
pub fn cards(count: u32) -> Vec<Card> {
    let card = |index| Card {
        uuid: format!("GPU-{index}"),
        model: "NVIDIA GeForce RTX 4090",
        minor: count - 1 - index,
        bus: 0x1a + index,
        memory_mib: 24576,
        unseen_mib: 0,
        mig: false,
        error: 0,
        near_cores: 0,
    };
    (0..count).map(card).collect()
}

pub struct Driver {
    dir: PathBuf,
}

/// A process that no job started.
pub struct OutsideProcess(Child);

impl OutsideProcess {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for OutsideProcess {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// A head, and `n1` with 8 CPUs, 8G and these cards.
pub fn lab_with(cards: &[Card]) -> (Lab, Driver) {
    let lab = head();
    let driver = Driver::install(&lab, "n1", cards);
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    (lab, driver)
}

pub fn head() -> Lab {
    Lab::with_head("[defaults]\nkill_grace = '1s'")
}

impl Driver {
    pub fn install(lab: &Lab, node: &str, cards: &[Card]) -> Driver {
        let driver = Driver {
            dir: lab.dir(&format!("{node}-driver")),
        };
        fs::create_dir(&driver.dir).unwrap();
        driver.compile(lab, "libnvidia-ml.so.1", "-DNEW_DRIVER");
        for name in ["clients", "loads", "xids", "values"] {
            driver.put(name, "");
        }
        driver.fail_with(0);
        driver.set(cards);
        driver
    }

    /// Builds the mock of NVML or of libcuda.
    pub fn compile(&self, lab: &Lab, library: &str, definition: &str) {
        let source: &[u8] = match library {
            "libcuda.so.1" => include_bytes!("mock_cuda.c"),
            _ => include_bytes!("mock_nvml.c"),
        };
        let mut compiler = lab.command("cc");
        compiler
            .args(["-shared", "-fPIC", definition, "-xc", "-", "-o"])
            .arg(self.dir.join(library));
        Ran::with_input(&mut compiler, source).ok();
    }

    /// Runs `labq doctor n1 --gpu-test` on the mock of libcuda.
    pub fn gpu_test(&self, lab: &Lab) -> Ran {
        self.compile(lab, "libcuda.so.1", &format!("-DFOLDER={:?}", self.dir));
        let mut doctor = lab.labq_command("doctor n1 --gpu-test");
        Ran::of(doctor.env("LD_LIBRARY_PATH", &self.dir))
    }

    pub fn use_in(&self, command: &mut Command) {
        command
            .env("LD_LIBRARY_PATH", &self.dir)
            .env("MOCK_NVML", &self.dir)
            .env("LABQ_SYSFS", &self.dir);
        command.env("LABQ_PROBE_INTERVAL_MS", "50");
    }

    pub fn start_worker(&self, lab: &Lab, node: &str, flags: &str) {
        let mut worker = lab.worker_command(node, &format!("--allow-root {flags}"));
        self.use_in(&mut worker);
        lab.add_daemon(node, worker);
    }

    /// In a mount namespace of its own, which the shell commands `mounts` set up. This needs root.
    pub fn start_worker_with_mounts(&self, lab: &Lab, node: &str, mounts: &str) {
        let plain = lab.worker_command(node, "--allow-root --cpus 8 --mem 8G");
        let mut worker = lab.command("unshare");
        worker
            .args([
                "--mount",
                "sh",
                "-ec",
                &format!("{mounts}; exec labq \"$@\""),
                "sh",
            ])
            .args(plain.get_args());
        self.use_in(&mut worker);
        lab.add_daemon(node, worker);
    }

    /// Writes a file of the mocks, or of the stand-in for /sys.
    pub fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.dir.join(name).parent().unwrap()).unwrap();
        fs::write(self.dir.join("new"), text).unwrap();
        fs::rename(self.dir.join("new"), self.dir.join(name)).unwrap();
    }

    fn append(&self, name: &str, line: String) {
        OpenOptions::new()
            .append(true)
            .open(self.dir.join(name))
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }

    /// `mock_nvml.c` has the names.
    pub fn set_value(&self, card: u32, name: &str, number: u32) {
        self.append("values", format!("GPU-{card} {name} {number}\n"));
    }

    /// Gives the card MIG instances with these profiles and sizes, and the UUIDs `MIG-0` and on.
    pub fn split(&self, card: &Card, profiles: &[(&str, i32)]) {
        let Card { minor, bus, .. } = card;
        let mut lines = String::new();
        for (id, (profile, mib)) in profiles.iter().enumerate() {
            lines +=
                &format!("MIG-{id} {minor} {bus} {mib} 0 {id} 0 0 NVIDIA A100 MIG {profile}\n");
        }
        self.put("parts", &lines);
    }

    pub fn set(&self, cards: &[Card]) {
        let line = |card: &Card| {
            let Card {
                uuid,
                model,
                minor,
                bus,
                memory_mib,
                unseen_mib,
                mig,
                error,
                near_cores,
            } = card;
            format!(
                "{uuid} {minor} {bus} {memory_mib} {unseen_mib} {} {error} {near_cores} {model}\n",
                u8::from(*mig)
            )
        };
        self.put("cards", &cards.iter().map(line).collect::<String>());
    }

    /// For processes that begin from now on.
    pub fn fail_with(&self, error: i32) {
        self.put("init", &error.to_string());
    }

    pub fn plug_in(&self, address: &str, vendor: &str, class: &str) {
        self.put(
            &format!("bus/pci/devices/{address}/vendor"),
            &format!("{vendor}\n"),
        );
        self.put(
            &format!("bus/pci/devices/{address}/class"),
            &format!("{class}\n"),
        );
    }

    pub fn raise_xid(&self, card: u32, xid: u32) {
        self.append("xids", format!("GPU-{card} {xid}\n"));
    }

    /// `kind` is `C` to compute, `G` to draw, and `B` for both.
    pub fn run_outside(&self, command: &str, card: u32, mib: i32, kind: char) -> OutsideProcess {
        let process = OutsideProcess(
            Command::new("cat")
                .arg0(command)
                .stdin(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        for list in ['C', 'G']
            .into_iter()
            .filter(|&list| kind == list || kind == 'B')
        {
            self.append(
                "clients",
                format!("GPU-{card} {} {mib} {list}\n", process.pid()),
            );
        }
        process
    }

    pub fn set_load(&self, process: &OutsideProcess, percent: u32) {
        self.append("loads", format!("{} {percent}\n", process.pid()));
    }

    /// A line of shell with which a job comes to hold this much of its card.
    pub fn allocate(&self, mib: u32) -> String {
        format!(
            "echo $LABQ_GPU_UUIDS $BASHPID {mib} C >>{}/clients",
            self.dir.display()
        )
    }

    /// A line of a script, after which its shell keeps the card so busy.
    pub fn work_at(&self, percent: u32) -> String {
        format!("echo $BASHPID {percent} >>{}/loads", self.dir.display())
    }
}

/// Character devices with no driver behind them, named `MAJOR:MINOR`. Making them needs root.
pub struct DeviceFiles {
    // /tmp is often mounted without devices.
    folder: tempfile::TempDir,
    names: &'static str,
}

impl DeviceFiles {
    pub fn make(lab: &Lab, names: &'static str) -> DeviceFiles {
        let folder = tempfile::tempdir_in("/dev").unwrap();
        let path = folder.path().display();
        lab.shell(&format!(
            "for name in {names}; do mknod {path}/$name c ${{name/:/ }}; done"
        ))
        .ok();
        DeviceFiles { folder, names }
    }

    /// A script that prints those that the kernel lets through. They fail to open with another error.
    pub fn try_each(&self) -> String {
        format!(
            "for name in {}; do (: <{}/$name) 2>&1 | grep -q 'not permitted' || echo -n \"$name \"; done; echo",
            self.names,
            self.folder.path().display()
        )
    }
}

/// A line of shell that ends once the file exists.
pub fn wait_for(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.05; done")
}

pub fn gpus(lab: &Lab) -> Vec<Value> {
    lab.get("gpus")["gpus"].as_array().unwrap().clone()
}

/// Waits until the cards' states, in order, are these.
#[track_caller]
pub fn await_states(lab: &Lab, wanted: &str) -> Vec<Value> {
    let states = |gpus: &Vec<Value>| {
        gpus.iter()
            .map(|gpu| gpu["state"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    eventually(&format!("the cards are {wanted}"), || {
        Some(gpus(lab)).filter(|gpus| states(gpus) == wanted)
    })
}

#[track_caller]
pub fn await_nodes_saying(lab: &Lab, text: &str) {
    eventually(&format!("`labq nodes` says {text}"), || {
        lab.labq("nodes").ok().contains(text).then_some(())
    });
}
