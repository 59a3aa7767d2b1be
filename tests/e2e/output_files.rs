//! The files and folders that a job names.

use crate::lab::{Lab, assert_has};

#[test]
fn tasks_that_name_one_file_all_keep_their_lines() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "i=$LABQ_ARRAY_INDEX; echo $i; echo e$i >&2; labq srun -o steps.out echo s$i",
    );
    let submitted = lab.labq("submit --wait --array 1-3%1 -o all.out -e %A.err job.sh");
    assert_has(&submitted.stderr, "every task appends to all.out");
    submitted.ok();
    assert_eq!(
        lab.shell("cat all.out 1.err steps.out | xargs").ok(),
        "1 2 3 e1 e2 e3 s1 s2 s3\n"
    );
}

#[test]
fn a_file_of_one_task_is_still_emptied_first() {
    let lab = Lab::new();
    lab.write("2.out", "stale\n");
    lab.labq("submit --wait --array 1-2 -o %a.out -- echo fresh")
        .ok();
    assert_eq!(lab.read("2.out"), "fresh\n");
}

#[test]
fn variables_and_tildes_in_folders_are_expanded() {
    let lab = Lab::new();
    lab.shell("mkdir project").ok();
    for (line, file) in [
        ("--output=$HOME/logs/a.out", "logs/a.out"),
        ("--output=~/logs/b.out", "logs/b.out"),
        ("--output=runs/${RUN}/c.out", "project/runs/50%/c.out"),
        ("--chdir=$HOME/logs --output=d.out", "logs/d.out"),
        ("--chdir=~/logs --output=e.out", "logs/e.out"),
    ] {
        lab.write(
            "project/job.sh",
            format!("#!/bin/sh\n#SBATCH {line}\necho hello"),
        );
        lab.shell("cd project; RUN=50% labq sbatch --wait job.sh")
            .ok();
        assert_eq!(lab.read(file), "hello\n", "{line}");
    }
    lab.shell("cd project; labq srun -o '$HOME/logs/f.out' echo hello")
        .ok();
    lab.call("POST", "jobs?output=$HOME/logs/g.out", "echo hello")
        .json();
    assert_eq!(
        [lab.read("logs/f.out"), lab.read_when_written("logs/g.out")],
        ["hello\n"; 2]
    );
    assert_eq!(lab.shell("find . -name '*[$~]*'").ok(), "");
}

#[test]
fn a_folder_that_cannot_be_expanded_is_refused() {
    let lab = Lab::new();
    for (folder, saying) in [
        ("$NOWHERE", "$NOWHERE is not set"),
        ("$SLURM_JOB_ID", "write %j"),
        ("$(pwd)", "only $NAME and ${NAME}"),
        ("logs/~", "no shell will expand"),
    ] {
        lab.labq(&format!("submit -o '{folder}/out' -- true"))
            .fails(2, saying);
    }
    let held = lab.submit("--hold", "true");
    lab.labq(&format!("update {held} 'output=$NOWHERE/out'"))
        .fails(2, "$NOWHERE is not set");
    lab.labq("slurm-links '~/bin'")
        .fails(2, "no shell has expanded");
    assert_eq!(lab.shell("ls -A").ok(), "");
}
