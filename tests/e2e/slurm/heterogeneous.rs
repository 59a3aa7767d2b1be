//! Jobs of several parts, and steps of several commands.

use super::lab;
use crate::lab::assert_has;

const PARTS: &str = "#!/bin/bash
#SBATCH -J server -o out -w n2 -n1 --mem 300M
#SBATCH hetjob
#SBATCH -J trainer -o ignored -n2 -c1 --gpus-per-task=1
#SBATCH hetjob
#SBATCH -J helper -w n1 -c2
";

#[test]
fn each_part_has_its_own_resources_and_one_srun_runs_a_command_in_each() {
    let lab = lab();
    let script = r#"set -e
        echo $SLURMD_NODENAME $SLURM_HET_SIZE $SLURM_JOB_NODELIST $SLURM_JOB_NODELIST_HET_GROUP_1 $SLURM_NTASKS_HET_GROUP_1
        say='echo $0 $SLURM_PROCID/$SLURM_NTASKS $SLURMD_NODENAME gpu=$CUDA_VISIBLE_DEVICES $ROLE'
        srun --export=ALL,ROLE=x sh -c "$say" a : --export=ALL,ROLE=y sh -c "$say" b : -o third sh -c "$say" c | sort
        cat third
        srun sh -c "$say" first; srun --het-group=0,2 sh -c "$say" some | sort
        srun --het-group=3 true 2>&1 || true
        srun -K true : sleep 600 : false 2>/dev/null || echo failed"#;
    lab.write("job.sh", format!("{PARTS}{script}"));
    lab.shell("sbatch -Q --wait job.sh").ok();
    let output = lab.read("out");
    let expected = "n2 3 n2 n1 2
a 0/4 n2 gpu= x\nb 1/4 n1 gpu=0 y\nb 2/4 n1 gpu=1 y\nc 3/4 n1 gpu= y
first 0/1 n2 gpu=\nsome 0/2 n2 gpu=\nsome 1/2 n1 gpu=\n";
    assert!(
        output.starts_with(expected) && output.ends_with("failed\n"),
        "{output}"
    );
    assert_has(&output, "the job has 3 parts, so there is no part 3");

    lab.assert_prints(
        "sacct -nPX -j 1 -o JobID,JobName,NodeList,AllocCPUS,State",
        "1+0|server|n2|1|COMPLETED\n1+1|trainer|n1|2|COMPLETED\n1+2|helper|n1|2|COMPLETED\n",
    );
    lab.assert_prints("squeue -h -t all -j 1+1 -o '%i %j'", "1+1 trainer\n");
    assert_has(
        lab.shell("scontrol show job 1").ok(),
        "JobId=1 HetJobId=1 HetJobOffset=2 JobName=helper",
    );
}

#[test]
fn all_parts_start_together_or_the_job_waits_or_is_refused() {
    let lab = lab();
    let blocker = lab.submit("-w n1 -c3", "sleep 600");
    lab.await_state(&blocker, "RUNNING");
    lab.shell(
        "sbatch -c4 : -c2 --wrap 'srun printenv SLURMD_NODENAME : printenv SLURMD_NODENAME | sort'",
    )
    .ok();
    lab.await_reason("2", "");
    lab.assert_prints("squeue -h -j 2 -o '%i %t %C'", "2+0 PD 4\n2+1 PD 2\n");
    lab.shell("scancel 2+1").fails(1, "end together");
    lab.labq("update 2 cpus-per-task=1")
        .fails(2, "those of its parts");
    lab.labq(&format!("cancel {blocker}")).ok();
    lab.await_state("2", "COMPLETED");
    assert_eq!(lab.read("slurm-2.out"), "n1\nn2\n");

    lab.shell("sbatch -n1 : -c9 --wrap true")
        .fails(1, "asks for 9 CPUs");
    lab.shell("sbatch -c4 : -c4 : -c4 --wrap true")
        .fails(1, "cannot give all of that together");
    lab.shell("sbatch -a 1-2 : -n1 --wrap true")
        .fails(1, "cannot be an array");
    lab.assert_prints(
        "srun -l -w n2 echo a : -n2 -w n1 echo b | sort",
        "0: a\n1: b\n2: b\n",
    );
    lab.assert_prints(
        "salloc -Q -w n2 : -w n1 printenv SLURM_JOB_NODELIST_HET_GROUP_1",
        "n1\n",
    );
    assert_eq!(
        lab.in_job("-n3", "srun -l -n1 echo a : -n2 echo b | sort"),
        "0: a\n1: b\n2: b\n"
    );
}
