//! What a job can count on in a container. Each test runs with each runtime.

use super::{APPTAINER, ContainerLab, MAKE_IMAGE, Runtime, registry::Registry};
use crate::{
    gpus::mock,
    lab::{Screen, assert_has, until},
    vm::guest::{Init, as_root, in_vm},
};

macro_rules! with_each_runtime {
    ($($test:ident),*) => {
        with_each_runtime!(apptainer, Apptainer: $($test),*);
        with_each_runtime!(podman_with_runc, PodmanWithRunc: $($test),*);
        with_each_runtime!(podman_with_crun, PodmanWithCrun: $($test),*);
    };
    ($module:ident, $runtime:ident: $($test:ident),*) => {
        mod $module {
            $(
                #[test]
                #[ignore = "needs root, Apptainer, Podman and OpenSSH"]
                fn $test() {
                    let lab = super::ContainerLab::new(super::Runtime::$runtime);
                    super::$test(&lab);
                    lab.assert_nothing_is_left();
                }
            )*
        }
    };
}

with_each_runtime!(
    it_has_the_jobs_user_folders_variables_and_exit_code,
    it_is_within_the_jobs_limits,
    each_signal_comes_once_and_a_cancel_leaves_time_to_save,
    srun_runs_it_on_two_nodes,
    shells_ssh_and_notebooks_land_in_it,
    an_image_is_fetched_once_and_its_variables_win
);

#[test]
#[ignore = "needs the VM, Apptainer and Podman"]
fn on_cgroup_v2_it_is_within_the_jobs_limits() {
    in_vm(Init::Bare, || {
        // Podman cannot put an overlay on the guest's own.
        as_root("mount -t tmpfs tmp /tmp");
        for runtime in [Runtime::Apptainer, Runtime::PodmanWithCrun] {
            it_is_within_the_jobs_limits(&ContainerLab::new(runtime));
        }
    });
}

#[test]
#[ignore = "needs root and Apptainer"]
fn it_opens_only_the_jobs_cards() {
    let lab = mock::head();
    lab.shell(MAKE_IMAGE).ok();
    let driver = mock::Driver::install(&lab, "n1", &mock::cards(2));
    driver.start_worker_with_mounts(&lab, "n1", &format!("PATH={APPTAINER}:$PATH"));
    let files = mock::DeviceFiles::make(&lab, "195:0 195:1");
    let script = format!(
        "#!/bin/sh\necho $(cat /marker) $CUDA_VISIBLE_DEVICES\n{}",
        files.try_each()
    );
    let output_with =
        |options: &str| lab.output_of(&format!("--container-image image {options}"), &script);
    assert_eq!(output_with("--gpus 1"), "inside 0\n195:1 \n");
    assert_eq!(output_with(""), "inside\n\n");
}

fn it_has_the_jobs_user_folders_variables_and_exit_code(lab: &ContainerLab) {
    let script = r#"cat /marker; id -u; echo $SLURM_JOB_ID $PWD "$ODD"; echo made > made; echo > $TMPDIR/file
        touch /bin/new || echo read-only; cat ~/data/set /mnt/set; touch /mnt/new || echo read-only"#;
    lab.shell("mkdir data 'odd, \"name\"'; echo set > data/set")
        .ok();
    let options =
        r#"-D 'odd, "name"' --container-mounts ../data:/mnt:ro --export 'ALL,ODD=$(id) `x`'"#;
    let home = lab.ada.0.dir.display();
    assert_eq!(
        lab.output_of(options, script),
        format!(
            "inside\n{}\n1 {home}/odd, \"name\" $(id) `x`\nread-only\nset\nset\nread-only\n",
            lab.ada.0.uid
        )
    );
    assert_eq!(
        lab.shell("stat -c %U odd*/made").ok().trim(),
        lab.ada.0.name
    );

    lab.lab
        .shell(&format!("chown -R {}: image", lab.ada.0.name))
        .ok();
    let options = "-D data --no-container-mount-home --container-remap-root --container-writable --container-workdir /etc";
    let script =
        format!("id -u; pwd; touch /bin/new; ls /bin/new; grep -c ' {home} ' /proc/mounts; true");
    assert_eq!(lab.output_of(options, &script), "0\n/etc\n/bin/new\n0\n");
    lab.output_of("", "test ! -e /bin/new");

    let failed = lab.lab.await_state(&lab.submit("", "exit 7"), "FAILED");
    assert_eq!(failed["exit_code"], 7);
    for (options, why) in [
        ("--container-image ./absent", "there is no image at"),
        (
            "--container-mounts /absent:/mnt",
            "there is no /absent on n",
        ),
    ] {
        let id = lab.submit(options, "true");
        lab.lab.await_state(&id, "FAILED");
        assert_has(lab.log(&id), why);
    }
}

fn it_is_within_the_jobs_limits(lab: &ContainerLab) {
    let id = lab.submit("-w n1", "until [ -e go ]; do sleep 0.1; done");
    lab.lab.await_state(&id, "RUNNING");
    let all = format!("$(ps -u {} -o pid=)", lab.ada.0.uid);
    until("the script runs", || {
        assert_eq!(lab.lab.job(&id)["state"], "RUNNING", "{}", lab.log(&id));
        lab.lab
            .shell(&format!("pgrep -u {} -x sleep", lab.ada.0.uid))
            .status
            == 0
    });
    let cgroups = lab.lab.shell(&format!(
        "for pid in {all}; do grep -E '^0::|:memory:' /proc/$pid/cgroup 2>/dev/null | xargs -r; done | sort -u"
    ));
    assert!(
        cgroups.stdout.lines().count() == 1 && cgroups.stdout.contains("labq-"),
        "{cgroups:?}"
    );
    lab.shell("touch go").ok();
    lab.lab.await_state(&id, "COMPLETED");

    let of_root = lab.lab.shell(&format!(
        "{}; labq run --container-image $IMAGE grep -c labq- /proc/self/cgroup",
        lab.variables().replace("HOME=", "UNUSED=")
    ));
    if lab.runtime == Runtime::PodmanWithRunc {
        of_root.fails(125, "runc is not compatible with NoCgroups");
    } else {
        of_root.ok();
    }

    lab.output_of(
        "--mem 300M",
        "head -c 50000000 /dev/zero | tail > /dev/null",
    );
    let greedy = lab.submit("--mem 300M", "tail /dev/zero");
    lab.lab.await_state(&greedy, "OUT_OF_MEMORY");
}

fn each_signal_comes_once_and_a_cancel_leaves_time_to_save(lab: &ContainerLab) {
    let script = r#"trap 'echo shell got USR1' USR1; trap 'echo shell got USR2' USR2
        (trap 'echo child got USR2' USR2; trap 'sleep 1; echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done) &
        while :; do wait; done"#;
    let id = lab.submit("-e /dev/null", script);
    let await_line = |line: &str| until(line, || lab.log(&id).contains(line));
    await_line("ready");
    lab.shell(&format!("labq scancel --batch --signal USR1 {id}"))
        .ok();
    await_line("shell got USR1");
    lab.shell(&format!("labq scancel --full --signal USR2 {id}"))
        .ok();
    await_line("child got USR2");
    await_line("shell got USR2");
    let began = std::time::Instant::now();
    lab.shell(&format!("labq cancel {id}")).ok();
    lab.lab.await_state(&id, "CANCELLED");
    assert!(began.elapsed().as_secs() < 60, "a process had to be killed");
    let log = lab.log(&id);
    assert!(
        log.lines().count() == 5 && log.ends_with("saved\n"),
        "{log}"
    );
}

fn srun_runs_it_on_two_nodes(lab: &ContainerLab) {
    let rank =
        "sh -c 'echo $(cat /marker) $SLURM_PROCID $SLURMD_NODENAME; test -S /proc/self/fd/$PMI_FD'";
    let expected = "inside 0 n1\ninside 1 n1\ninside 2 n2\ninside 3 n2\n";
    let srun = format!("set -o pipefail; labq srun -N2 -n4 --container-image $IMAGE {rank} | sort");
    assert_eq!(lab.shell(&srun).ok(), expected);
    let script = shlex::try_quote(&srun).unwrap();
    let in_a_job =
        "labq sbatch -Q --wait -N2 -n4 -o out -e errors --wrap 'bash -c \"$SCRIPT\"'; cat out";
    assert_eq!(
        lab.shell(&format!("export SCRIPT={script}; {in_a_job}"))
            .ok(),
        expected
    );
    let piped = lab.shell("echo typed | labq run --container-image $IMAGE sh -c 'cat; exit 3'");
    assert_eq!((piped.status, &piped.stdout[..]), (3, "typed\n"));
}

fn shells_ssh_and_notebooks_land_in_it(lab: &ContainerLab) {
    let stand_in =
        "#!/bin/sh\ncat /marker > $JUPYTER_RUNTIME_DIR/seen; cat $JUPYTER_RUNTIME_DIR/seen; exit 1";
    lab.lab.write("image/bin/jupyter-lab", stand_in);
    lab.lab.shell("chmod +x image/bin/jupyter-lab").ok();
    lab.shell("labq notebook --container-image $IMAGE");
    lab.lab.await_state("1", "FAILED");
    assert_has(lab.log("1"), "inside");

    let id = lab.submit("", "sleep 600");
    lab.lab.await_state(&id, "RUNNING");
    let line = format!("{}; exec labq shell {id}", lab.variables());
    let (user, line) = (&lab.ada.0.name, shlex::try_quote(&line).unwrap());
    let mut screen = Screen::open(&lab.lab, &format!("setpriv --reuid {user} bash -c {line}"));
    screen.answers("test -t 0 && echo $(cat /marker)-$SLURM_JOB_ID", "inside-2");
    screen.answers("echo $((6 * 7)); sleep 600", "42");
    screen.press("\x03");
    screen.answers("echo $((7 * 7))", "49");
    screen.press("exit 5\n");
    assert_eq!(screen.command.status(), 5);

    let options = format!(
        "-i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o 'ProxyCommand=labq ssh-proxy {id}'"
    );
    let copied = lab.shell(&format!(
        "set -e; ssh-keygen -qt ed25519 -N '' -f key; echo sent > here; scp {options} here job:there; ssh {options} job cat /marker there"
    ));
    assert_eq!(copied.ok(), "inside\nsent\n");
    lab.shell(&format!("labq cancel {id}")).ok();
    lab.lab.await_state(&id, "CANCELLED");
}

fn an_image_is_fetched_once_and_its_variables_win(lab: &ContainerLab) {
    lab.lab.shell("tar cf layer.tar -C image .").ok();
    let registry = Registry::start(std::fs::read(lab.lab.path("layer.tar")).unwrap());
    let address = &registry.address;
    lab.lab.write(
        "registries.conf",
        format!("[[registry]]\nlocation = '{address}'\ninsecure = true\n"),
    );
    let image = format!("-w n1 --container-image '{address}#lab/tool:1'");
    let array = lab.submit(&format!("{image} --array 1-8"), "cat /marker");
    lab.lab.await_state(&array, "COMPLETED");
    let logs = lab.shell("cat slurm-*.out").ok();
    assert_eq!(logs.matches("inside\n").count(), 8, "{logs}");
    assert_eq!(
        logs.matches("labq: fetching docker://").count(),
        1,
        "{logs}"
    );

    let variables = "--export ALL,COLOUR=job,SHAPE=job,SIZE=job --container-env SHAPE";
    let shown = lab.output_of(
        &format!("{image} {variables}"),
        "echo $COLOUR $SHAPE $SIZE ${PATH%%:*}",
    );
    assert_eq!(shown, "image job job /bin\n");
    assert_has(
        lab.output_of(&format!("{image} --container-entrypoint"), "true"),
        "entered /bin/sh",
    );
    assert_eq!(registry.layer_downloads(), 1);

    let absent = lab.submit(&format!("--container-image {address}/lab/tool:2"), "true");
    lab.lab.await_state(&absent, "FAILED");
    assert_has(lab.log(&absent), "manifest unknown");
    assert_has(lab.log(&absent), "labq: cannot fetch the image docker://");

    // An image that is built anew is fetched anew.
    for content in ["first", "second"] {
        lab.lab.write("image/marker", content);
        let (build, name) = match lab.runtime {
            Runtime::Apptainer => (
                format!("PATH={APPTAINER}:$PATH; apptainer build -F tool.sif $IMAGE"),
                "tool.sif",
            ),
            _ => (
                "tar c -C $IMAGE . | podman import - localhost/tool; podman system migrate"
                    .to_string(),
                "localhost/tool",
            ),
        };
        lab.shell(&build).ok();
        for options in [
            format!("-w n1 --container-image {name}"),
            "-w n1".to_string(),
        ] {
            assert_eq!(lab.output_of(&options, "cat /marker"), content);
        }
    }
}
