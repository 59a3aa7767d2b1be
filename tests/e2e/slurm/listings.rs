//! squeue, sinfo, sacct and `scontrol show`. The expected spellings are those of Slurm 22.05.

use super::lab;
use crate::lab::{assert_has, own_user};

#[test]
fn squeue_lists_filters_and_sorts() {
    let lab = lab();
    lab.shell("sbatch -W -J failing -w n2 --wrap 'exit 3'")
        .fails(3, "");
    lab.shell(
        "sbatch -J a-long-name -N2 -t 1-2 --wrap 'sleep 600'; sbatch -d afterok:2 -p short -a 0-20:2%3 --wrap true",
    )
    .ok();
    lab.await_output(
        "squeue -h -o '%i %t %R %E'",
        "2 R n[1-2] (null)\n3_[0-20:2%3] PD (Dependency) afterok:2(unfulfilled)\n",
    );
    lab.assert_prints(
        "squeue | head -1",
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)\n",
    );
    lab.assert_prints(
        "squeue -j 2 -o '%4j|%.9l|%.3D'",
        "NAME|TIME_LIMI|NOD\na-lo|1-02:00:00|  2\n",
    );
    lab.assert_prints(
        "squeue -h -j 2 -O 'JobID:.3|,State,BatchHost:'",
        "  2|RUNNING             n1\n",
    );
    for (filter, ids) in [
        ("-t all -S -i", "3_[0-20:2%3] 2 1"),
        ("-t f,s", "1"),
        ("-t s", ""),
        ("-j 1", ""),
        ("-j 3_4,2", "2 3_4"),
        ("-j 98,99", ""),
        ("-p debug -r | head -2", "3_0 3_2"),
        ("-w n2 --me", "2"),
        ("-u nobody", ""),
        ("--name=a-long-name", "2"),
        ("--steps", "2.batch"),
    ] {
        lab.assert_prints(
            &format!("squeue -h -o %i {filter} | xargs"),
            &format!("{ids}\n"),
        );
    }
    assert_eq!(
        lab.shell("squeue -j 99").stderr,
        "slurm_load_jobs error: Invalid job id specified\n"
    );
    lab.shell("squeue -t asleep").fails(1, "use one of PENDING");
    lab.shell("squeue -S @").fails(1, "not a field");
}

#[test]
fn sinfo_groups_nodes_by_the_fields_that_it_shows() {
    let lab = lab();
    lab.shell("sbatch -c1 --gpus=1 --wrap 'sleep 600'").ok();
    let usual = "\
PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
main*        up   infinite      1    mix n1
main*        up   infinite      1   idle n2
short        up      10:00      1    mix n1
short        up      10:00      1   idle n2
";
    lab.await_output("sinfo", usual);
    lab.assert_prints("sinfo -h -o '%D %N %C'", "2 n[1-2] 1/7/0/8\n");
    lab.assert_prints(
        "sinfo -h -O NodeList:3,Gres:11,GresUsed:",
        "n1 gpu:a100:2 gpu:a100:1(IDX:0)\nn2 (null)     gpu:0\n",
    );
    lab.add_worker("n10", "--cpus 16 --mem 4G");
    lab.assert_prints(
        "sinfo -h -t idle -o '%N %c'; sinfo -he -t idle -o '%N %c'",
        "n[2,10] 4+\nn2 4\nn10 16\n",
    );
    lab.kill("n2");
    lab.await_output("sinfo -hR -o '%N %t %E'", "n2 idle* Not responding\n");
    assert_has(
        lab.shell("scontrol show node n2").ok(),
        " State=IDLE+NOT_RESPONDING ",
    );
}

#[test]
fn sacct_knows_a_job_at_once_and_keeps_it() {
    let lab = lab();
    lab.assert_prints(
        "sbatch -QH -a 1-3 --mem=2G --wrap true; sacct -nP -o JobID,State,ReqMem,NodeList",
        "1_[1-3]|PENDING|2G|None assigned\n",
    );
    lab.shell("sbatch -W -J a-very-long-name --wrap 'exit 3'")
        .fails(3, "");
    let usual = "\
JobID           JobName  Partition    Account  AllocCPUS      State ExitCode \n\
------------ ---------- ---------- ---------- ---------- ---------- -------- \n\
2            a-very-lo+       main                     1     FAILED      3:0 \n\
2.batch           batch                                1     FAILED      3:0 \n";
    lab.assert_prints("sacct -j 2", usual);
    lab.shell("scancel 1").ok();
    lab.assert_prints(
        "sacct -nP -j 1_2 -o State",
        &format!("CANCELLED by {}\n", nix::unistd::getuid()),
    );
    lab.assert_prints(
        "sacct -Xp --delimiter=';' -j 2 -j 99 -o jobid,exit",
        "JobID;ExitCode;\n2;3:0;\n",
    );
    for (filter, ids) in [
        ("-j 2.batch", "2.batch"),
        ("-j 2.0", ""),
        ("--name=a-very-long-name", "2 2.batch"),
        ("-X -s failed -S now-1hour -E now", "2"),
        ("-S now+1hour", ""),
        ("-X -j $(seq -s, 2 15000)", "2"),
    ] {
        lab.assert_prints(
            &format!("sacct -nP -o JobID {filter} | xargs"),
            &format!("{ids}\n"),
        );
    }
    assert_has(lab.shell("sacct -B -j 2").ok(), "\nexit 3\n");
    lab.shell("sacct -o JobNmae")
        .fails(1, "did you mean JobName?");
    // Snakemake passes these words without a shell, and would take any output for an account's name.
    lab.shell("sacct -nu me -o Account%256 '|' tail -1")
        .fails(1, "invalid option");
}

#[test]
fn the_checks_of_an_account_list_none_so_that_any_is_accepted() {
    let lab = lab();
    lab.assert_prints(
        &format!("sacctmgr -n -s list user {} format=account%256", own_user()),
        "",
    );
    lab.assert_prints("sshare -U --format Account%256 --noheader", "");
    lab.assert_prints(
        "sacctmgr -nP show assoc format=cluster,user,qos",
        &format!("labq|{}|normal\n", own_user()),
    );
    lab.shell("sacctmgr add account lab")
        .fails(1, "use show or list");
}

#[test]
fn an_outage_reads_as_in_slurm_and_host_lists_need_no_head() {
    let lab = lab();
    lab.assert_prints(
        "scontrol show config | grep -E '^(MinJobAge|KillWait) ' | tr -s ' '",
        "KillWait = 1 sec\nMinJobAge = 300 sec\n",
    );
    lab.kill("head");
    lab.shell("squeue -h -j 1").fails(
        1,
        "\nslurm_load_jobs error: Unable to contact slurm controller",
    );
    lab.assert_prints(
        "scontrol show hostnames 'n[09-10]'; scontrol show hostlistsorted b2,b1,a",
        "n09\nn10\na,b[1-2]\n",
    );
}

#[test]
fn no_text_or_format_can_steer_the_terminal_or_crash_a_listing() {
    let lab = lab();
    lab.shell("sbatch -H -J 'naïve\u{202e}' --wrap true").ok();
    for listing in ["squeue -o %j", "sacct -P -o JobName", "scontrol show job"] {
        assert_has(lab.shell(listing).ok(), "naïve\\u{202e}");
    }
    lab.assert_prints(
        "squeue -h -o '%3j|%é|%'; sacct -n -o JobName%4",
        "naï|%é|\nnaï+ \n",
    );
    lab.assert_prints(
        "squeue -h -o %99999999999999999999i | wc -c; sacct -n -o JobID%-99999999999 | wc -c",
        "10001\n10002\n",
    );
}
