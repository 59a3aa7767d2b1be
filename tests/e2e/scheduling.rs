//! The scheduler's commands. Its rules are tested on a virtual clock.

use crate::{
    gpus::mock::await_states,
    lab::{Lab, assert_has, own_user},
};

const FOR_EVER: &str = "sleep 1000";

#[test]
fn why_and_slurms_commands_tell_the_same_story() {
    let lab = Lab::new();
    let holder = lab.submit("-c 3 -t 2:00:00", FOR_EVER);
    lab.await_state(&holder, "RUNNING");
    let later = lab.submit("-c 4 -t 10 --nice=5", FOR_EVER);
    let first = lab.submit("-c 2 -t 30", FOR_EVER);

    let text = lab.labq(&format!("why {later}")).ok();
    for part in [
        "n1 has 1 of the 4 CPUs and 1G of the 4G of memory free",
        "for up to 2h more",
        "a lower --nice",
        "2h30m",
    ] {
        assert_has(&text, part);
    }
    assert_has(lab.labq(&format!("why {first}")).ok(), "--cpus-per-task 1");
    assert_eq!(
        lab.labq("sprio -h -S -y -o %i:%Y:%N").ok(),
        format!("{first}:10000:0\n{later}:9999:5\n")
    );
    assert_eq!(
        lab.labq("squeue -h --start -o %i:%Y:%r").ok(),
        format!("{first}:n1:Resources\n{later}:n1:Priority\n")
    );
    assert_eq!(
        lab.labq(&format!("squeue -hj {first} -o %S")).ok(),
        lab.labq(&format!("squeue -hj {holder} -o %e")).ok()
    );
    assert_eq!(
        lab.labq("sshare -nP -o RawShares,NormUsage,FairShare").ok(),
        "1|1.000000|1.000000\n"
    );
    assert_eq!(
        lab.labq("share --json").json()["users"][0]["running_cpus"],
        3.0
    );

    lab.labq(&format!("boost {later}")).ok();
    assert_eq!(
        lab.labq("sprio -h -S -y -o %i:%S").ok(),
        format!("{later}:1\n{first}:0\n")
    );
    assert_has(lab.labq(&format!("why {holder}")).ok(), "RUNNING");
    lab.labq("why 999").fails(3, "999");
}

#[test]
fn a_reload_takes_effect_and_a_bad_file_changes_nothing() {
    let lab = Lab::with_head("[users.'*']\nmax.jobs = 1");
    lab.add_worker("n1", "--cpus 4 --mem 4G");
    let [_, second, third] = [(); 3].map(|()| lab.submit("", FOR_EVER));
    lab.await_reason(&second, "may have 1 job at once");
    for (text, fault) in [
        ("[users.'*']\nmax.jobs = 9\nmax.gpu = 1", "gpu"),
        ("[users.'*']\nmax.jobs = 9\nweight = 0", "weight"),
        (
            "[users.'*']\nmax.jobs = 9\n[users.ada.king]\nweight = 2",
            "a name with a dot needs quotes",
        ),
        (
            "[users.'*']\nmax.jobs = 9\n[partitions.a]\ngroups = ['nobody']",
            "nobody",
        ),
        (
            "[users.'*']\nmax.jobs = 9\n[scheduling]\nhalf_life = 'soon'",
            "half_life",
        ),
    ] {
        lab.write("../labq.toml", text);
        lab.labq("reload").fails(2, fault);
        assert_eq!(lab.job(&second)["state"], "PENDING");
    }
    lab.write(
        "../labq.toml",
        "cluster_name = 'other'\n[users.'*']\nmax.jobs = 2",
    );
    let reloaded = lab.labq("reload --json").json();
    assert_eq!(reloaded["needs_restart"][0], "cluster_name");
    lab.await_state(&second, "RUNNING");
    lab.await_reason(&third, "may have 2 jobs at once");
}

#[test]
fn a_reload_points_out_nodes_that_have_not_joined() {
    let lab = Lab::new();
    lab.write(
        "../labq.toml",
        "[partitions.main]\ndefault = true\nnodes = 'n[1-3]'\n[partitions.one]\nnodes = 'n1'",
    );
    let notices = lab.labq("reload").stderr;
    assert_has(
        &notices,
        "partition main names nodes that have not joined: n[2-3];",
    );
    assert_eq!(notices.lines().count(), 1, "{notices}");
}

#[test]
fn a_preempted_job_is_warned_and_runs_again() {
    let lab = Lab::with_head("");
    lab.add_worker("n1", "--cpus 2 --mem 2G");
    let script = "[ -e saved ] && exec cat saved\n\
                  trap 'echo checkpoint >saved; exit 1' USR1; trap '' TERM; echo >ready; while :; do sleep 0.1; done";
    let guest = lab.submit("-c 2 --preemptible --signal B:USR1@10", script);
    lab.read_when_written("ready");
    let owner = lab.submit("", "cat saved >seen");
    lab.await_state(&owner, "COMPLETED");
    lab.await_state(&guest, "COMPLETED");
    assert_eq!(lab.read("seen"), "checkpoint\n");
    assert_has(
        lab.labq(&format!("show {guest}")).ok(),
        &format!("preempted for job {owner}"),
    );
}

#[test]
fn a_reservation_keeps_jobs_out_until_it_is_removed() {
    let lab = Lab::new();
    lab.labq("reservation add fans --nodes n1 --maintenance --for 2h")
        .ok();
    lab.labq("reservation add paper --nodes n1 --user ada --for 1h")
        .fails(1, "fans");
    lab.labq("reservation add paper --nodes n9 --user ada --for 1h")
        .fails(3, "n9");
    let id = lab.submit("", "true");
    lab.await_reason(&id, "reserved for maintenance");
    assert_has(lab.labq("reservation list").ok(), "fans");
    assert_has(lab.labq("sinfo -T").ok(), "fans         ACTIVE");
    assert_has(
        lab.labq("scontrol show reservation fans").ok(),
        "Nodes=n1 NodeCnt=1",
    );
    lab.labq("reservation remove fans").ok();
    lab.await_state(&id, "COMPLETED");
}

#[test]
fn the_quick_listing_of_a_long_queue_equals_the_full_one() {
    let lab = Lab::new();
    lab.await_state(&lab.submit("-c 4", FOR_EVER), "RUNNING");
    let kinds = [
        "--hold",
        "-c 2",
        "-c 2 --nice=5",
        "-d afterok:1",
        "-c 3 -t 5",
        "--begin now+1hour",
    ];
    for number in 0..40 {
        lab.submit(
            &format!("-J n{number} {}", kinds[number % kinds.len()]),
            "true",
        );
    }
    lab.submit("--array 1-9", "true");
    assert!(
        lab.get("outline").as_array().unwrap().len() < 21,
        "too few are alike for the quick way"
    );
    // The running job's time may tick between the two.
    let [quick, full] = ["", "--sort P,t,-p"].map(|options| {
        lab.shell(&format!(
            "labq squeue {options} | sed -E 's/ R +[0-9:]+/ R/'"
        ))
        .ok()
    });
    assert_eq!(quick.lines().count(), 43);
    assert_eq!(quick, full);
}

#[test]
fn the_answer_to_a_submission_gives_the_reason_that_holds_now() {
    let lab = Lab::new();
    let reason = || lab.call("POST", "jobs?exclusive=true", "sleep 1000").json()["reason"].clone();
    assert_eq!(reason(), serde_json::Value::Null);
    assert_eq!(reason()["code"], "Resources");
    crate::lab::assert_has(&reason()["text"], "behind job 2");
    lab.labq("node drain n1").ok();
    assert_eq!(reason()["code"], "ReqNodeNotAvail");
}

#[test]
fn an_admins_rules_for_a_deadline_show_survive_a_restart_and_can_be_undone() {
    let lab = Lab::with_head("defaults.kill_grace = '1s'");
    lab.add_worker("n1", "--cpus 8 --mem 8G --gpus a100:4");
    let me = own_user();
    lab.labq(&format!("limit {me} gpus=1"))
        .fails(2, "--until or --for");
    lab.labq(&format!("limit {me} gpu=1 --for 1h"))
        .fails(2, "gpus=2");
    assert_eq!(lab.labq(&format!("limit {me} gpus=1 --for 1h")).stderr, "");
    for line in [
        "boost --user adda --until 2090-01-01",
        "reservation add paper --gpus 2 --user adda --for 3d",
    ] {
        let ran = lab.labq(line);
        assert_has(&ran.stderr, "no box knows a user \"adda\"");
        ran.ok();
    }
    lab.kill("head");
    lab.start("head");
    let shares = lab.labq("share").ok();
    for part in [
        "adda is boosted",
        "is limited to 1 GPU at once until",
        "2 GPUs are reserved for adda",
    ] {
        assert_has(&shares, part);
    }

    let sweep = lab.submit("--gpus 1 --array 1-4", "sleep 600");
    lab.await_reason(&format!("{sweep}_2"), "may have 1 GPU at once for another");
    lab.labq(&format!("limit {me} --undo")).ok();
    lab.await_reason(&format!("{sweep}_3"), "is reserved for adda (paper)");
    await_states(&lab, "held held reserved reserved");
    lab.labq("boost --user adda --undo").ok();
    lab.labq("boost --user adda --undo").fails(3, "no boost");
    assert_eq!(lab.get("shares")["rules"], serde_json::json!([]));

    lab.write(
        "../labq.toml",
        format!("groups.vision.members = ['{me}', 'bobb']"),
    );
    assert_eq!(
        lab.labq("reload --json").json()["notices"],
        serde_json::json!(["no box knows a user \"bobb\"; check the spelling"])
    );
    assert_has(
        lab.labq("config check ../labq.toml").stderr,
        "no user \"bobb\"",
    );
}

#[test]
fn why_says_how_sure_the_start_is() {
    let lab = Lab::new();
    let running = lab.submit("-c 4", "sleep 600");
    let waiting = lab.submit("", "true");
    let why = || lab.labq(&format!("why {waiting}")).ok();
    assert_has(why(), "Its start is unknown, because job 1 has no limit.");
    lab.labq(&format!("update {running} time=1h")).ok();
    assert_has(why(), "It starts by ");
    assert_has(
        lab.labq("submit --test-only -c 1 --mem 1M -- true").ok(),
        "It starts by ",
    );
}
