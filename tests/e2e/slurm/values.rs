//! Values as people and scripts write them, and newer options.

use super::lab;
use serde_json::json;

#[test]
fn what_slurm_takes_means_the_same() {
    let lab = lab();
    lab.shell("sbatch -H -a 1-3 --wrap true").ok();
    for (options, field, expected) in [
        ("-a 3,8,", "/array", json!("3,8")),
        ("-a 1-3%", "/throttle", json!(null)),
        ("-a ,1,,2%1", "/throttle", json!(1)),
        (
            "-d afterok:1_[1-2]:",
            "/dependency",
            json!("afterok:1_1,afterok:1_2"),
        ),
        (
            "-d 'afterok: 1(unfulfilled),'",
            "/dependency",
            json!("afterok:1"),
        ),
        (
            "-d afterok:1+5,after:1+5?afterburstbuffer:1",
            "/dependency",
            json!("afterok:1?after:1+5?afterany:1"),
        ),
        (
            "--gres=gpu:0 --cpus-per-gpu=2",
            "/resources/cpus_per_gpu",
            json!(null),
        ),
        ("--gres=gpu:1,tmpfs:1M", "/resources/tmp_mib", json!(1)),
        (
            "--tres-per-task=cpu=2,gres/gpu:a100=1",
            "/resources/gpus_per_rank/type",
            json!("a100"),
        ),
        (
            "-N1 -n4 --ntasks-per-node=2",
            "/resources/ranks_per_node",
            json!(null),
        ),
        ("-N 1,2", "/resources/nodes/max", json!(1)),
        ("-N1 -w n[1-2]", "/resources/among", json!(["n1", "n2"])),
        ("-t 1-", "/resources/time_limit", json!(86_400)),
        ("--signal=RTMIN+1@", "/warning/signal", json!(35)),
    ] {
        let submitted = lab
            .shell(&format!("set -f; sbatch -H --json {options} --wrap true"))
            .json();
        let job = lab.job(&submitted["id"].to_string());
        assert_eq!(
            job["request"].pointer(field).cloned().unwrap_or_default(),
            expected,
            "{options}"
        );
    }
    lab.shell("sbatch --gres=shard:1 --wrap true")
        .fails(255, "--gpu-mem");
    lab.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --gpus=1 --cpus-per-gpu=3\necho $SLURM_CPUS_ON_NODE",
    );
    lab.assert_prints("sbatch -Q --wait -o out -c2 job.sh; cat out", "2\n");
}

#[test]
fn a_date_without_a_year_is_the_next_one() {
    let lab = lab();
    for (typed, meant) in [
        (
            "$(date -d '2 days ago' +%m/%d)",
            "$(date -d '2 days ago' +%F) +1 year",
        ),
        ("10:00-$(date -d '+3 days' +%m%d)", "+3 days 10:00"),
        ("'noon tomorrow'", "tomorrow 12:00"),
        ("uts4000000000", "@4000000000"),
    ] {
        let start = lab
            .shell(&format!(
                "squeue -h -o %S -j $(sbatch --parsable -b {typed} --wrap true)"
            ))
            .ok();
        assert_eq!(
            start,
            lab.shell(&format!("date -d \"{meant}\" +%FT%T")).ok()
        );
    }
}

#[test]
fn constraints_count_nodes_and_choose_one_feature_for_all() {
    let lab = lab();
    lab.add_worker("n3", "--cpus 4 --mem 4G --features rack2,big");
    lab.add_worker("n4", "--cpus 4 --mem 4G --features rack1");
    lab.add_worker("n5", "--cpus 4 --mem 4G --features rack2");
    let nodes = |options: &str| {
        lab.shell(&format!(
            "srun -Q {options} printenv SLURM_JOB_NODELIST | uniq"
        ))
        .ok()
    };
    assert_eq!(nodes("-N2 -C '[rack1|rack2]'"), "n[3,5]\n");
    assert_eq!(nodes("-C '[rack1*1&big*2]'"), "n[1,3-4]\n");
    assert_eq!(nodes("-N2 -x n1,n3,n5 -C 'rack1*1'"), "n[2,4]\n");
    assert_eq!(nodes("-C '[(rack1|rack2)*3]'"), "n[3-5]\n");
    lab.shell("sbatch -C 'rack1*2' --wrap true")
        .fails(1, "no node has the features");
}

#[test]
fn a_job_knows_its_times() {
    let script = "echo $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME)) $SLURM_TRES_PER_TASK; srun printenv SLURM_LAUNCH_NODE_IPADDR";
    assert_eq!(
        lab().in_job("-t 10 -c2 -w n2", script),
        "600 cpu=2\n127.0.0.12\n"
    );
}

#[test]
#[ignore = "needs root"]
fn exclusive_to_a_user_keeps_only_other_people_off() {
    let lab = crate::lab::Lab::with_head("");
    lab.add_worker("n1", "--cpus 4 --mem 4G");
    let ada = crate::as_root::Person::new(&lab, "ada");
    ada.shell(&lab, "labq submit --wrap 'sleep 600'").ok();
    lab.await_state("1", "RUNNING");
    let own = lab.submit("--exclusive=user", "sleep 600");
    lab.await_reason(&own, "");
    assert_eq!(lab.job(&own)["state"], "PENDING");
    lab.labq("cancel 1").ok();
    assert_eq!(lab.await_state(&own, "RUNNING")["cpus"], 1);
    lab.output_of("", "true");
    ada.shell(&lab, "labq submit --wrap true").ok();
    lab.await_reason("4", "");
    lab.assert_prints("labq squeue -h --notme -o '%i %t'", "4 PD\n");
    lab.labq(&format!("cancel {own}")).ok();
    lab.await_state("4", "COMPLETED");
}
