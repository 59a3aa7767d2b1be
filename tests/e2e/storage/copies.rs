//! What becomes of a task's copy: after its end, after a requeue, and in the jobs that depend on it.

use super::{QUICK_KILL, add_isolated_worker, add_worker, on_node};
use crate::lab::{Lab, assert_has, until};

fn two_nodes() -> Lab {
    let lab = Lab::with_head(QUICK_KILL);
    for name in ["n1", "n2"] {
        add_worker(&lab, name, "");
    }
    lab.shell(
        "mkdir -p code/{lib,todo}; cd code; echo 1 > lib/a; echo 2 > lib/b; touch todo/{x,y} run",
    )
    .ok();
    lab
}

/// Runs the finished job again on that node, and returns its whole log.
fn rerun_on(lab: &Lab, id: &str, node: &str) -> String {
    let starts = lab.job(id)["starts"].as_u64().unwrap();
    lab.shell(&format!(
        "labq requeue --hold {id} && labq update {id} nodelist={node} && labq release {id}"
    ))
    .ok();
    lab.await_job(id, |job| {
        job["starts"] == starts + 1 && job["state"] == "COMPLETED"
    });
    lab.labq(&format!("logs {id}")).ok()
}

#[test]
fn only_changes_are_kept_and_a_requeue_finds_the_copy_as_it_was_on_any_node() {
    let lab = two_nodes();
    // The first attempt makes changes that leave a file's length and date as they were.
    let script = "if [ ! -e count ]; then cp -p lib/b lib/a; chmod +x run; rm todo/x; mkdir empty; ln -s lib link; fi
        echo -n . >> count; test -x run && echo $(cat count link/*) todo/* empt*";
    let id = lab.submit("--snapshot -D code -w n1", script);
    lab.await_state(&id, "COMPLETED");
    let kept = |node: &str| {
        lab.shell(&format!(
            "cd ../{node}/tmp-*/copies/1/files; find * | sort | xargs"
        ))
        .ok()
    };
    let results = "count empty lib lib/a link run slurm-1.out\n";
    assert_eq!(kept("n1"), results);

    assert!(rerun_on(&lab, &id, "n1").ends_with("\n..2 2 todo/y empty\n"));
    assert_eq!(kept("n1"), results);
    let moved = rerun_on(&lab, &id, "n2");
    assert!(moved.starts_with(".2 2 todo/y empty\n"), "{moved}");
    assert_has(
        &moved,
        "labq: the files of attempt 2 were brought along from n1",
    );
    assert!(moved.ends_with("\n...2 2 todo/y empty\n"), "{moved}");
    assert!(rerun_on(&lab, &id, "n1").ends_with("\n....2 2 todo/y empty\n"));

    lab.kill("n1");
    lab.labq("node down n1").ok();
    let older = rerun_on(&lab, &id, "n2");
    assert_has(
        &older,
        "the files of attempt 4 are not here, and stay on n1: n1 is down",
    );
    assert!(older.ends_with("\n....2 2 todo/y empty\n"), "{older}");
}

#[test]
fn a_task_waits_for_a_worker_that_restarts_with_its_files() {
    let lab = two_nodes();
    lab.output_of("--snapshot -D code -w n1", "echo -n . >> count; cat count");
    lab.kill("n1");
    lab.shell("labq requeue --hold 1 && labq update 1 nodelist=n2 && labq release 1")
        .ok();
    lab.await_state("1", "RUNNING");
    lab.start("n1");
    lab.await_state("1", "COMPLETED");
    assert!(lab.labq("logs 1").ok().ends_with("\n.."));
}

#[test]
fn a_dependent_job_of_the_same_code_has_the_others_files() {
    let lab = two_nodes();
    let after = |dependency: &str, script: &str| {
        lab.output_of(&format!("--snapshot -D code -d {dependency}"), script)
    };
    let prepare = lab.submit("--snapshot -D code -w n1", "echo prepared > data");
    let train = lab.submit(
        &format!("--snapshot -D code -w n2 -a 1-3 -d afterok:{prepare}"),
        "cat data > model-$LABQ_ARRAY_INDEX",
    );
    assert_eq!(
        after(
            &format!("afterok:{train}"),
            "echo model-*; cat data model-3"
        ),
        "model-1 model-2 model-3\nprepared\nprepared\n"
    );
    let each = lab.submit(
        &format!("--snapshot -D code -a 2-3 -d aftercorr:{train}"),
        "test \"$(echo model-*)\" = model-$LABQ_ARRAY_INDEX",
    );
    lab.await_state(&each, "COMPLETED");
    for expected in [".", ".."] {
        assert_eq!(
            after("singleton -J chain", "echo -n . >> count; cat count"),
            expected
        );
    }

    lab.kill("n1");
    lab.labq("node down n1").ok();
    assert_has(after(&format!("afterany:{prepare}"), "true"), "n1 is down");
    let needy = lab.submit(&format!("--snapshot -D code -d afterok:{prepare}"), "true");
    assert_has(
        &lab.await_state(&needy, "FAILED")["reason"]["text"],
        "the files of job 1 cannot be fetched: n1 is down",
    );
    lab.write("code/run", "edited");
    assert_has(
        after(&format!("afterok:{train}"), "test ! -e data"),
        "ran other code, so its files are not here",
    );
}

#[test]
fn a_job_can_submit_its_successor_from_its_copy() {
    let lab = two_nodes();
    let next = "labq sbatch -Q -d afterok:$SLURM_JOB_ID --wrap 'cat lib/a late'";
    for (options, successor) in [("--snapshot -w n2", "2"), ("-w n1", "4")] {
        lab.output_of(
            "--snapshot -D code -w n1",
            &format!("{next} {options}; echo late > late"),
        );
        lab.await_state(successor, "COMPLETED");
        assert_eq!(lab.labq(&format!("logs {successor}")).ok(), "1\nlate\n");
    }
}

#[test]
#[ignore = "needs root, and a kernel with XFS and loop devices"]
fn running_tasks_share_the_blocks_of_their_code() {
    let lab = Lab::with_head(QUICK_KILL);
    lab.shell("mkdir code disk; head -c 40M /dev/urandom > code/weights; truncate -s 500M image; mkfs.xfs -q image")
        .ok();
    add_isolated_worker(&lab, "n1", "mount -o loop image disk", "--scratch disk");
    let used_mib = || -> u64 {
        let line = on_node(
            &lab,
            "n1",
            "sync -f disk; df -m --output=used disk | tail -1",
        );
        lab.shell(&line).ok().trim().parse().unwrap()
    };
    let before = used_mib();
    let ready = lab.path("ready").display().to_string();
    let script = format!("echo -n . >> {ready}; sleep 600");
    lab.submit("--snapshot -D code -a 1-2", &script);
    until("both tasks run", || {
        std::fs::read(&ready).is_ok_and(|dots| dots.len() == 2)
    });
    // The archive, and one set of blocks.
    assert!(used_mib() - before < 100, "{} MiB", used_mib() - before);
}
