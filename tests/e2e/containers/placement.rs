//! Where a job with a container may go, and which options it may have. No runtime is run.

use crate::lab::{Lab, assert_has};

#[test]
fn a_job_goes_only_where_its_runtime_is_and_is_refused_if_there_is_none() {
    let lab = Lab::with_head("");
    for name in ["n1", "n2"] {
        let mut worker = lab.worker_command(name, "--allow-root --cpus 2 --mem 2G");
        let path = format!("{}:{}", lab.path(name).display(), lab.dir("bin").display());
        worker
            .env("PATH", path)
            .env("LABQ_PROBE_INTERVAL_MS", "100");
        lab.add_daemon(name, worker);
    }
    let submit = |options: &str| lab.labq(&format!("submit --test-only {options} -- true"));
    submit("--container-image ubuntu").fails(1, "ask an admin to install Apptainer (https://");
    lab.call("POST", "jobs?container_image=ubuntu", "true")
        .refused(422, "apt install podman");

    lab.shell("mkdir n2; touch n2/podman").ok();
    lab.await_node("n2", |node| node["container_runtimes"][0] == "podman");
    assert_has(lab.labq("nodes").ok(), "has Podman");
    assert_has(submit("--container-image ubuntu").ok(), "on n2");
    submit("--container-image ubuntu -w n1").fails(1, "no container runtime for this image on n1");
    submit("--container-image ubuntu -N2").fails(1, "no container runtime for this image on n1");
    submit("--container-image ubuntu -c 9").fails(1, "asks for 9 CPUs");
    submit("--container-image a.sif").fails(1, "installation.html) there");
    let in_a_job = lab.output_of(
        "-w n1",
        "labq srun --container-image ubuntu true || echo refused",
    );
    assert_has(in_a_job, "no container runtime for this image on n1");

    for (options, why) in [
        ("--container-mounts /a:/b", "add --container-image"),
        ("--container-image=", "name an image"),
        (
            "--container-image a --container-mounts /a:b",
            "write SOURCE:/TARGET",
        ),
        (
            "--container-image a --container-mounts /a:/b:r",
            "write ro or rw",
        ),
        ("--container-image a --container-env A=1", "only names"),
        (
            "--container-image a --container-workdir work",
            "a whole path",
        ),
    ] {
        submit(options).fails(2, why);
    }
}
