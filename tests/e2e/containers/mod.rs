//! Jobs in containers, with the real Apptainer and the real Podman, on an image of BusyBox.

mod placement;
mod registry;
mod runs;

use crate::{
    as_root::Person,
    lab::{Lab, Ran},
};

const APPTAINER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/apptainer/bin");
/// `/marker` shows that a command runs in it.
const MAKE_IMAGE: &str = "mkdir -p image/{bin,etc,tmp,proc,sys,dev}; cp /bin/busybox image/bin; echo inside > image/marker
    for name in $(busybox --list); do [ $name = busybox ] || ln -s busybox image/bin/$name; done";
/// crun refuses a kernel that has controllers in both versions of cgroups.
const HIDE_CGROUP_V2: &str =
    "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified";

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Apptainer,
    PodmanWithRunc,
    PodmanWithCrun,
}

/// A lab of two nodes with a runtime, an image in the work folder, and an ordinary user.
struct ContainerLab {
    // It goes first, so that its jobs have ended before their account does.
    lab: Lab,
    ada: Person,
    runtime: Runtime,
}

impl ContainerLab {
    fn new(runtime: Runtime) -> ContainerLab {
        let lab = Lab::with_head("[defaults]\nkill_grace = '60s'\n");
        let ada = Person::new(&lab, "ada");
        lab.shell(MAKE_IMAGE).ok();
        let (setup, oci_runtime) = match runtime {
            Runtime::Apptainer => (format!("PATH={APPTAINER}:$PATH"), ""),
            Runtime::PodmanWithRunc => ("true".to_string(), "runc"),
            Runtime::PodmanWithCrun => (HIDE_CGROUP_V2.to_string(), "crun"),
        };
        lab.write(
            "containers.conf",
            format!("[engine]\nruntime = '{oci_runtime}'\n"),
        );
        lab.write("registries.conf", "");
        for name in ["n1", "n2"] {
            let worker = lab.worker_command(name, "--allow-root --cpus 4 --mem 4G");
            let mut command = lab.command("unshare");
            command
                .args([
                    "--mount",
                    "bash",
                    "-ec",
                    &format!("{setup}; exec \"$@\""),
                    "-",
                    "labq",
                ])
                .args(worker.get_args());
            lab.add_daemon(name, command);
        }
        ContainerLab { lab, ada, runtime }
    }

    /// Sets `$IMAGE`, and Podman's settings.
    fn variables(&self) -> String {
        let work = self.lab.path("");
        let work = work.display();
        format!(
            "export HOME={} IMAGE={work}/image CONTAINERS_CONF={work}/containers.conf CONTAINERS_REGISTRIES_CONF={work}/registries.conf",
            self.ada.0.dir.display()
        )
    }

    fn shell(&self, line: &str) -> Ran {
        self.ada
            .shell(&self.lab, &format!("{}; {line}", self.variables()))
    }

    /// Returns the job's id.
    fn submit(&self, options: &str, script: &str) -> String {
        let script = shlex::try_quote(script).unwrap();
        let line =
            format!("labq submit --parsable --container-image $IMAGE {options} --wrap {script}");
        self.shell(&line).ok().trim().to_string()
    }

    fn log(&self, id: &str) -> String {
        self.lab.labq(&format!("logs {id}")).stdout
    }

    /// Without the lines about fetching the image.
    fn output_of(&self, options: &str, script: &str) -> String {
        let id = self.submit(&format!("-e errors-%j {options}"), script);
        let job = self.lab.await_job(&id, |job| job["ended_at"].is_string());
        let errors = self.shell(&format!("cat errors-{id} */errors-{id}")).stdout;
        assert_eq!(job["state"], "COMPLETED", "{errors}");
        self.log(&id)
    }

    fn assert_nothing_is_left(&self) {
        let processes = self.lab.shell(&format!(
            "ps -u {} -o stat=,args= | grep -v ^Z",
            self.ada.0.uid
        ));
        assert_eq!(processes.stdout, "");
        let files = self
            .lab
            .shell("ls -A ../n?/tmp-* | grep -F .; grep $(dirname $PWD) /proc/*/mounts");
        assert!(
            files.stdout.lines().all(|line| line.ends_with(':')),
            "{files:?}"
        );
    }
}
