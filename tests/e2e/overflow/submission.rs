//! What happens in the lab before anything reaches the other cluster, whose port here is closed.

use crate::lab::{Lab, assert_has};

const CONFIG: &str = "[clusters.campus]\nssh = \"ssh://127.0.0.1:1\"\nmax_jobs = 2\n";

fn lab() -> Lab {
    let lab = Lab::with_head(CONFIG);
    lab.add_worker("n1", "--cpus 1 --mem 2G");
    lab
}

#[test]
fn nothing_leaves_the_lab_unless_its_owner_asks() {
    let lab = lab();
    for options in [
        "",
        "-M all",
        "-M campus,labq",
        "--overflow campus",
        "--sbatch-arg=--hint=x",
    ] {
        assert_eq!(
            lab.output_of(options, "echo $SLURM_JOB_NODELIST"),
            "n1\n",
            "{options}"
        );
    }
    assert_ne!(lab.labq("submit -c 64 --wrap true").status, 0);
}

#[test]
fn what_cannot_be_honoured_there_is_refused() {
    let lab = lab();
    for (options, message) in [
        ("-M kampus", "jobs can also go to campus"),
        ("--overflow kampus", "there is no cluster \"kampus\""),
        ("-M campus,other", "one other cluster"),
        ("-M campus --gpu-mem 4G", "--gpu-mem cannot go to campus"),
        (
            "-M campus --container-image alpine",
            "--container-image cannot go",
        ),
        ("--overflow campus -w n1", "--nodelist cannot go"),
        (
            "-M campus --sbatch-arg=--arr=1-5",
            "give it as an option of the job",
        ),
    ] {
        lab.labq(&format!("submit {options} --wrap true"))
            .fails(2, message);
    }
    assert_has(
        lab.labq("run -M campus true").stderr,
        "an interactive job cannot go to campus",
    );
}

#[test]
fn a_job_for_an_unreachable_cluster_waits_says_so_and_can_be_cancelled() {
    let lab = lab();
    let busy = lab.submit("", "sleep 600");
    lab.assert_prints(
        "labq sbatch --parsable -M campus -p theirs -a 1-3 --gpus 8 --wrap true",
        "2;campus\n",
    );
    lab.await_reason("2_1", "campus is unreachable from n1");
    lab.await_reason("2_3", "fewer than 2 jobs there");
    lab.assert_prints(
        "labq squeue -M campus -h -j 2_1 -o '%t %P' | tail -1",
        "PD campus\n",
    );
    lab.assert_prints(
        "labq squeue -h -w n1 -o %i; labq squeue -h -r -p campus -o %i | sort",
        "1\n2_1\n2_2\n2_3\n",
    );
    lab.labq("hold 2_1").fails(1, "has gone to campus");
    lab.labq("update 2_1 time=5").fails(1, "has gone to campus");
    assert_eq!(
        lab.get("nodes")["nodes"][0]["jobs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    lab.labq("cancel 2").ok();
    assert!(lab.await_state("2", "CANCELLED")["exit_code"].is_null());
    assert!(lab.job("2_1")["started_at"].is_null());
    assert_eq!(lab.job(&busy)["state"], "RUNNING");
}

#[test]
fn with_overflow_a_job_waits_here_unless_it_could_never_run_here() {
    let lab = lab();
    lab.submit("", "sleep 600");
    let patient = lab.submit("--overflow campus", "true");
    lab.await_reason(&patient, "unless it starts here, it goes to campus in");
    let large = lab.labq("submit --overflow campus --gpus 8 --wrap true");
    assert_has(large.stderr, "could never run in the lab");
    lab.await_reason("3", "campus is unreachable");
    lab.labq(&format!("update {patient} overflow-after=1s"))
        .ok();
    lab.await_reason(&patient, "campus is unreachable");
}

#[test]
fn a_wrong_cluster_table_is_named_with_its_line() {
    let lab = Lab::with_head("");
    for (table, message) in [
        (
            "[clusters.all]\nssh = \"x\"",
            "line 1: all already means this lab",
        ),
        (
            "[clusters.c]\nssh = \"-oProxyCommand=x\"",
            "ssh must be one host",
        ),
        (
            "[clusters.c]\nssh = \"x\"\nsbatch_args = [\"--wait\"]",
            "sbatch_args",
        ),
    ] {
        lab.write("../labq.toml", table);
        lab.labq("reload").fails(2, message);
    }
}
