//! Podman's command lines, for unpacking an image and for running a command in it.
//!
//! Each run has a store and a runtime folder of its own. So it joins no process of the user's outside the job, and
//! nothing of it is left once the job's `$TMPDIR` is gone.

use super::{
    Plan,
    image::{Image, ROOT},
    plan::Gpus,
    process,
    reference::Source,
};
use crate::{gpu::UUIDS_VARIABLE, runner::job::environment::own_tmpdir};
use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::resource::{Resource, getrlimit},
    unistd::Uid,
};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    env,
    fs::{self, Permissions},
    io::{self, IsTerminal},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// Beside an image's root folder.
const CONFIG: &str = "config.json";
/// The container's first process, whose end kills all others. When the job is told to end, it waits for them, so that
/// they have their grace period.
const INIT: &str = r#"trap 'ending=1' TERM HUP; trap : INT QUIT; "$@"; status=$?
while [ "$ending" ] && kill -0 -1 2>/dev/null; do sleep 0.1; done; exit $status"#;
/// Podman has other values of these than the container.
const OF_PODMAN: [&str; 6] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "TMPDIR",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    env: Option<Vec<String>>,
    entrypoint: Option<Vec<String>>,
}

/// Without a `store`, it uses the user's own.
fn podman(program: &Path, store: Option<&Path>) -> Command {
    let mut command = Command::new(program);
    command
        .env("PATH", process::path_for(program))
        .env_remove("LD_LIBRARY_PATH")
        .env_remove("LD_PRELOAD")
        // If it can reach the user's systemd, it moves itself out of the job's cgroup.
        .env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null")
        .args(["--log-level=error", "--cgroup-manager=cgroupfs"]);
    if let Some(store) = store {
        command
            .env("XDG_RUNTIME_DIR", store)
            .env("TMPDIR", store)
            .args(["--storage-driver=overlay", "--events-backend=none"]);
        for (option, name) in [("--root", "root"), ("--runroot", "r"), ("--tmpdir", "tmp")] {
            command.arg(option).arg(store.join(name));
        }
    }
    command
}

/// For root, Podman makes no mount namespace, and a job that is killed would leave its mounts on the node.
pub fn keep_mounts_private() -> nix::Result<()> {
    if !Uid::effective().is_root() {
        return Ok(());
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_SLAVE, none)
}

pub fn id_in_own_store(program: &Path, name: &str) -> Result<String> {
    let mut command = podman(program, None);
    command.args(["image", "inspect", "--format={{.Id}}", name]);
    process::output_of(command).with_context(|| {
        format!("cannot find {name}; build it with Podman on this node, or push it to a registry")
    })
}

/// Unpacks the image into `draft`.
pub fn fetch(program: &Path, source: &Source, draft: &Path, work: &Path) -> Result<()> {
    let root = draft.join(ROOT);
    if let Source::Folder(folder) = source {
        let mut copy = Command::new("/bin/cp");
        copy.args(["-RP", "--preserve=mode,timestamps,links", "--reflink=auto"]);
        copy.arg(folder).arg(root);
        return process::output_of(copy).map(drop);
    }
    // Podman 4 refuses a runtime folder whose path has over 50 bytes.
    let short = TempDir::with_prefix_in(".", own_tmpdir()?)?;
    let link = short.path().join("s");
    symlink(work, &link)?;
    let store = (!matches!(source, Source::Podman(_))).then_some(link.as_path());
    let call = |words: &[&str]| {
        let mut command = podman(program, store);
        command.args(words);
        process::output_of(command)
    };
    let unpack = || {
        let mut image = source.name();
        if store.is_some() {
            let ids = call(&["pull", &image])?;
            image = ids.lines().last().unwrap_or_default().to_string();
        }
        let config = call(&["image", "inspect", "--format={{json .Config}}", &image])?;
        fs::write(draft.join(CONFIG), config)?;
        let container = call(&["create", "--pull=never", "--network=none", &image, "true"])?;
        let archive = work.join("root.tar");
        let exported = call(&["export", "--output", &archive.to_string_lossy(), &container]);
        call(&["rm", "--volumes", &container]).and(exported)?;
        // Without their owners, so that all of it is the user's.
        Ok(tar::Archive::new(fs::File::open(archive)?).unpack(root)?)
    };
    let unpacked = unpack();
    if store.is_some() {
        // Its layers have other owners, so only Podman can remove them.
        _ = call(&["rmi", "--all", "--force"]);
    }
    unpacked
}

pub fn command(
    program: &Path,
    plan: &Plan,
    image: &Image,
    state: &Path,
    words: &[String],
) -> Result<Command> {
    let options = &plan.options;
    let config = fs::read(image.root.with_file_name(CONFIG)).unwrap_or_default();
    let config: Config = serde_json::from_slice(&config).unwrap_or_default();
    let mut command = podman(program, Some(state));
    command.args([
        "run",
        "--rm",
        "--interactive",
        "--network=host",
        "--uts=host",
        "--cgroupns=host",
    ]);
    if Uid::effective().is_root() {
        // For root, Podman would raise these, which fails without the capability. It lowers its own limit of
        // processes to the number of process ids.
        let process_ids = fs::read_to_string("/proc/sys/kernel/pid_max")?
            .trim()
            .parse()?;
        for (name, resource, most) in [
            ("nofile", Resource::RLIMIT_NOFILE, u64::MAX),
            ("nproc", Resource::RLIMIT_NPROC, process_ids),
        ] {
            let (soft, hard) = getrlimit(resource)?;
            let [soft, hard] = [soft, hard].map(|limit| limit.min(most).cast_signed());
            command.arg(format!("--ulimit={name}={soft}:{hard}"));
        }
    } else {
        command.arg("--ulimit=host");
    }
    command.args(["--security-opt=label=disable", "--volume=/dev/shm:/dev/shm"]);
    // Only crun can leave cgroups alone. Others make one wherever they may, which for most users is nowhere.
    command.arg(if plan.owns_cgroup {
        "--cgroups=disabled"
    } else {
        "--cgroups=no-conmon"
    });
    if !Uid::effective().is_root() {
        command.arg("--group-add=keep-groups");
        command.args((options.remap_root != Some(true)).then_some("--userns=keep-id"));
    }
    command.args((options.writable != Some(true)).then_some("--read-only"));
    command.args(if io::stdin().is_terminal() {
        ["--log-driver=none", "--tty", "--detach-keys="].as_slice()
    } else {
        &["--log-driver=passthrough"]
    });
    command.arg("--workdir").arg(plan.workdir()?);
    for mount in plan.mounts()? {
        command.arg("--mount").arg(mount);
    }
    let variables = plan.variables(image);
    let of_image = config
        .env
        .iter()
        .flatten()
        .filter_map(|pair| pair.split_once('='));
    let mut all = variables.inherited;
    all.extend(of_image.map(|(name, value)| (name.to_string(), value.to_string())));
    all.extend(variables.forced);
    add_gpus(&mut command, plan, &mut all);
    pass_pmi_socket(&mut command, &mut all);
    for (name, value) in all {
        // By its name alone where that will do, since arguments show in `ps`.
        let is_inherited =
            !OF_PODMAN.contains(&name.as_str()) && env::var(&name).is_ok_and(|own| own == value);
        command.arg(match is_inherited {
            true => format!("--env={name}"),
            false => format!("--env={name}={value}"),
        });
    }
    command.arg("--rootfs").arg(overlay(program, image, state)?);
    command.args(["/bin/sh", "-c", INIT, "labq"]);
    if options.entrypoint == Some(true) {
        command.args(config.entrypoint.unwrap_or_default());
    }
    command.args(words);
    Ok(command)
}

/// Returns the container's root folder: an overlay, so that the cached image stays as it is.
fn overlay(program: &Path, image: &Image, state: &Path) -> Result<String> {
    let lower = image.root.display();
    if Uid::effective().is_root() {
        return Ok(format!("{lower}:O"));
    }
    // Podman's own overlay would lie below the link in $TMPDIR, and runc refuses a root folder behind a link.
    let real = state.canonicalize()?;
    let [upper, work, merged] = ["upper", "work", "merged"].map(|name| real.join(name));
    for folder in [&upper, &work, &merged] {
        fs::create_dir(folder)?;
    }
    fs::set_permissions(&upper, Permissions::from_mode(0o755))?;
    let [upper, work, merged] = [upper, work, merged].map(|folder| folder.display().to_string());
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
    let mut mount = podman(program, Some(state));
    mount.args([
        "unshare", "mount", "-t", "overlay", "-o", &options, "overlay", &merged,
    ]);
    ensure!(
        mount.stdin(Stdio::null()).status()?.success(),
        "Podman cannot mount the image, and says why above; an admin can install Apptainer, which needs no overlay"
    );
    Ok(merged)
}

fn add_gpus(command: &mut Command, plan: &Plan, variables: &mut BTreeMap<String, String>) {
    match &plan.gpus {
        // Without the driver's device, the cards were only declared.
        Some(Gpus::Nvidia(uuids)) if Path::new("/dev/nvidiactl").exists() => {
            command.args(
                uuids
                    .iter()
                    .map(|uuid| format!("--device=nvidia.com/gpu={uuid}")),
            );
            // The cards' numbers on the node mean nothing in here.
            if let Some(own) = variables.get(UUIDS_VARIABLE).cloned() {
                variables.insert("CUDA_VISIBLE_DEVICES".to_string(), own);
            }
        }
        Some(Gpus::Amd) if Path::new("/dev/kfd").exists() => {
            command.args(["--device=/dev/kfd", "--device=/dev/dri"]);
        }
        _ => {}
    }
}

/// Podman passes on only descriptors that follow the standard three.
fn pass_pmi_socket(command: &mut Command, variables: &mut BTreeMap<String, String>) {
    const FIRST_FREE: i32 = 3;
    let Some(socket) = variables.get("PMI_FD").and_then(|fd| fd.parse().ok()) else {
        return;
    };
    variables.insert("PMI_FD".to_string(), FIRST_FREE.to_string());
    command.arg("--preserve-fds=1");
    // SAFETY: dup2 may be called between fork and exec, and the child has no use for what it replaces.
    unsafe {
        command.pre_exec(move || Ok(Errno::result(libc::dup2(socket, FIRST_FREE)).map(drop)?));
    }
}
