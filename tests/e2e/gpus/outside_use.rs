//! GPU processes and memory that no job accounts for.

use super::mock::*;
use crate::lab::{assert_has, eventually, is_alive, own_user, until};

#[test]
fn an_outside_process_is_named_and_left_alone_and_the_card_returns_when_it_exits() {
    let (lab, driver) = lab_with(&cards(1));
    let outsider = driver.run_outside(
        "/opt/env/bin/python --key secret src/train.py",
        0,
        9216,
        'C',
    );
    await_states(&lab, "outside");
    let id = lab.submit("--gpus 1", "true");
    let who = format!("{} (pid {}, python, 9G)", own_user(), outsider.pid());
    for said in [
        lab.await_reason(&id, "outside labq"),
        lab.labq("nodes").ok(),
        lab.labq("gpus").ok(),
    ] {
        assert_has(said, &who);
    }
    assert!(!lab.get("gpus").to_string().contains("secret"));
    assert!(is_alive(&outsider.pid().to_string()));
    drop(outsider);
    assert_eq!(lab.await_state(&id, "COMPLETED")["starts"], 1);
}

#[test]
fn an_outside_process_leaves_the_rest_of_its_card_to_slices() {
    let (lab, driver) = lab_with(&cards(1));
    let outsider = driver.run_outside("python", 0, 16384, 'C');
    await_states(&lab, "outside");
    lab.output_of("--gpu-mem 8G", "true");
    let larger = lab.submit("--gpu-mem 9G", "true");
    lab.await_reason(&larger, &outsider.pid().to_string());
    drop(outsider);
    lab.await_state(&larger, "COMPLETED");
}

#[test]
fn desktops_and_daemons_block_no_card() {
    let (lab, driver) = lab_with(&cards(1));
    let residents = [
        ("/usr/lib/xorg/Xorg", 'G'),
        ("firefox", 'G'),
        ("nvidia-cuda-mps-server", 'C'),
        ("dcgm-exporter", 'C'),
    ];
    let _residents = residents.map(|(command, kind)| driver.run_outside(command, 0, 600, kind));
    eventually("all are seen", || {
        gpus(&lab)[0]["outsiders"].get(3).cloned()
    });
    await_states(&lab, "free");
    lab.output_of("--gpus 1", "true");
}

#[test]
fn a_process_is_judged_by_what_it_takes_and_not_by_the_drivers_lists() {
    let (lab, driver) = lab_with(&cards(5));
    // The mock has each that computes work at 90%, unless it is told otherwise.
    let _windows = [("ptyxis", 60, 'C'), ("nautilus", 104, 'B')]
        .map(|(name, mib, lists)| driver.run_outside(name, 0, mib, lists));
    let _renderer = driver.run_outside("blender", 1, 20_000, 'G');
    let small_but_busy = driver.run_outside("python", 2, 500, 'C');
    let _many = [(); 7].map(|()| driver.run_outside("viewer", 3, 1000, 'G'));
    let _leaking = driver.run_outside("gnome-shell", 4, 12_000, 'B');
    let cards = await_states(&lab, "free outside outside outside outside");
    assert_eq!(cards[0]["outsiders"].as_array().unwrap().len(), 2);
    driver.set_load(&small_but_busy, 0);
    await_states(&lab, "free outside free outside outside");
}

#[test]
fn memory_that_no_process_accounts_for_blocks_a_card() {
    let mut all = cards(2);
    all[0].unseen_mib = 10240;
    all[1].unseen_mib = 500;
    let (lab, _driver) = lab_with(&all);
    assert_has(
        &await_states(&lab, "outside free")[0]["reason"],
        "an unseen process (10G)",
    );
}

#[test]
fn a_card_is_seen_to_be_empty_just_before_a_job_starts_on_it() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    let mut worker = lab.worker_command("n1", "--allow-root --cpus 4 --mem 4G");
    driver.use_in(&mut worker);
    // So rarely that the head goes by a stale view.
    worker.env("LABQ_PROBE_INTERVAL_MS", "60000");
    lab.add_daemon("n1", worker);
    await_states(&lab, "free");
    let _outsider = driver.run_outside("python", 0, -1, 'C');
    let id = lab.submit("--gpus 1 --no-requeue", "touch ran");
    lab.await_reason(&id, "outside labq");
    assert!(lab.job(&id)["state"] == "PENDING" && !lab.path("ran").exists());
}

#[test]
fn what_a_job_starts_outside_itself_is_shown_on_it_and_blocks_the_card_afterwards() {
    let (lab, driver) = lab_with(&cards(1));
    let script = format!(
        "(setsid bash -c '{}; exec sleep 600' &); {}",
        driver.allocate(1000),
        wait_for("done")
    );
    let id = lab.submit("--gpus 1", &script);
    let next = lab.submit("--gpus 1", "touch ran");
    let own = |gpu: &serde_json::Value| gpu["jobs"][0]["used_memory_mib"] == 1000;
    let card = eventually("the job's daemon is seen", || gpus(&lab).pop().filter(own));
    assert!(
        card["outsiders"][0].is_null() && card["utilization"] == 90,
        "{card}"
    );

    let container = driver.run_outside("python serve.py", 0, 4096, 'C');
    lab.await_reason(&id, "python, 4G");
    lab.write("done", "");
    lab.await_state(&id, "COMPLETED");
    lab.await_reason(&next, "python, 4G");
    assert!(!lab.path("ran").exists());
    drop(container);
    lab.await_state(&next, "COMPLETED");
}

#[test]
#[ignore = "needs the VM"]
fn memory_used_outside_jobs_is_not_handed_out() {
    use crate::vm::guest::{Init, in_vm};
    in_vm(Init::Bare, || {
        let lab = head();
        lab.add_worker("n1", "");
        let offered = lab.get("nodes/n1")["memory_mib"].as_u64().unwrap();
        let hog = "/dev/shm/hog";
        lab.shell(&format!("fallocate -l 900M {hog}")).ok();
        await_nodes_saying(&lab, "processes outside labq take");
        let id = lab.submit(&format!("--mem {}M", offered - 128), "true");
        lab.await_reason(&id, "processes outside labq take");
        std::fs::remove_file(hog).unwrap();
        lab.await_state(&id, "COMPLETED");
    });
}

#[test]
fn small_processes_block_a_card_together_or_in_an_exclusive_mode() {
    let (lab, driver) = lab_with(&cards(4));
    let start = |card, mib, load| {
        let process = driver.run_outside("python", card, mib, 'C');
        driver.set_load(&process, load);
        process
    };
    driver.set_value(1, "compute_mode", 3);
    let _idle = [start(0, 400, 0), start(1, 400, 0)];
    let _holding = [(); 3].map(|()| start(2, 1000, 0));
    let _working = [(); 2].map(|()| start(3, 500, 20));
    await_states(&lab, "free outside outside outside");
}

#[test]
#[ignore = "needs root"]
fn a_process_in_a_docker_container_is_shown_with_that_and_its_job() {
    use std::io::{BufRead, BufReader, Write};
    let lab = head();
    let daemon = std::os::unix::net::UnixListener::bind(lab.path("docker.sock")).unwrap();
    let id = "0123456789abcdef".repeat(4);
    let expected = format!("GET /containers/{id}/json ");
    std::thread::spawn(move || {
        for mut stream in daemon.incoming().flatten() {
            let request = BufReader::new(&stream).lines().next().unwrap().unwrap();
            let inspection =
                r#"{"Name": "/trainer", "Config": {"Image": "torch", "Env": null, "Labels": {}}}"#;
            if request.starts_with(&expected) {
                write!(stream, "HTTP/1.0 200 OK\r\n\r\n{inspection}").unwrap();
            }
        }
    });
    let driver = Driver::install(&lab, "n1", &cards(1));
    // The process seems to be in a container's cgroup, and the client is still attached.
    lab.write("cgroup", format!("0::/system.slice/docker-{id}.scope\n"));
    lab.shell("cp /bin/sh docker; mkfifo run").ok();
    let _client =
        lab.background("env SUDO_USER=ada SLURM_JOB_ID=12 ./docker run --name trainer torch");
    until("the client runs", || {
        lab.shell("pgrep -f '^./docker run --name trainer'").status == 0
    });
    let outsider = driver.run_outside("python", 0, 9216, 'C');
    let mounts = format!(
        "mount --bind cgroup /proc/{}/cgroup; export DOCKER_HOST=unix://$PWD/docker.sock",
        outsider.pid()
    );
    driver.start_worker_with_mounts(&lab, "n1", &mounts);
    await_states(&lab, "outside");
    assert_has(
        lab.labq("gpus").ok(),
        "the container trainer of job 12 of ada (pid ",
    );
}
