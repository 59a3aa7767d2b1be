//! scancel, and the changes that scontrol makes.

use super::{CONFIG, lab, lab_with};
use crate::as_root::Person;

#[test]
fn scancel_takes_ids_and_filters_and_is_silent_about_jobs_that_are_gone() {
    let lab = lab();
    lab.shell("sbatch -J keep -w n2 --wrap 'sleep 600'; sbatch -H -J drop --wrap true; sbatch -H -a 0-9 --wrap true")
        .ok();
    lab.await_output("squeue -h -t R -o %i", "1\n");
    lab.shell("scancel")
        .fails(1, "No job identification provided");
    lab.shell("scancel -u ''").fails(1, "the name is empty");
    lab.shell(
        "scancel --name ''; scancel -p ''; scancel -t pd 1; scancel -w n1; echo n | scancel -i 1",
    )
    .ok();
    lab.assert_prints(
        "scancel --name drop; scancel 3_0 '3_[5-9]' 2 99 2>&1; squeue -h -S i -o %i",
        "1\n3_[1-4]\n",
    );
    lab.shell("scancel 2 --signal USR1")
        .fails(1, "Kill job error on job id 2: Invalid job id specified");
    lab.assert_prints("scancel --state=PENDING --me; squeue -h -o %i", "1\n");
    lab.shell("scancel -s KILL 1").ok();
    lab.await_output("squeue -h -t CA -j 1 -o %i", "1\n");
}

#[test]
fn a_signal_reaches_the_script_only_with_batch_or_full() {
    let lab = lab();
    lab.write(
        "job.sh",
        "trap 'echo usr1 >>got' USR1; trap 'echo usr2 >>got' USR2; echo >ready; while :; do sleep 0.1; done",
    );
    lab.shell("sbatch job.sh").ok();
    lab.read_when_written("ready");
    lab.shell("scancel -s USR1 1 && scancel -b -s USR2 1").ok();
    assert_eq!(lab.read_when_written("got"), "usr2\n");
    lab.shell("scancel --full --signal=SIGUSR1 1").ok();
    lab.await_output("cat got", "usr2\nusr1\n");
}

#[test]
fn scontrol_holds_updates_and_releases() {
    let lab = lab();
    lab.shell("sbatch -b now+1day -J first --wrap 'echo $SLURM_JOB_NAME $SLURM_MEM_PER_NODE $SLURMD_NODENAME'").ok();
    lab.assert_prints("scontrol hold name=first; squeue -h -o %r", "JobHeldUser\n");
    lab.shell(
        "scontrol update job 1 JobName=second MinMemoryNode=300 ReqNodeList=n1 StartTime=now; scontrol release 1",
    )
    .ok();
    assert_eq!(lab.read_when_written("slurm-1.out"), "second 300 n1\n");
    lab.await_output("squeue -h", "");
    lab.shell("scontrol hold 1")
        .fails(1, "Job has already finished for job 1");
    lab.shell("scontrol update JobId=1 Colour=red")
        .fails(1, "not supported: Colour; use TimeLimit");
    lab.assert_prints(
        "scontrol requeuehold 1; squeue -h -O State:8,RestartCnt:",
        "PENDING 1\n",
    );
}

#[test]
fn a_running_job_can_be_extended_up_to_its_partitions_maximum() {
    let lab = lab();
    lab.shell("sbatch -p short -t 2 --wrap 'sleep 600'").ok();
    lab.await_output("squeue -h -o %T", "RUNNING\n");
    lab.assert_prints(
        "scontrol update JobId=1 TimeLimit+=3; scontrol update JobId=1 TimeLimit=+5; squeue -h -o %l",
        "10:00\n",
    );
    lab.shell("scontrol update JobId=1 TimeLimit=11")
        .fails(1, "allows at most 10m");
    lab.shell("scontrol update JobId=1 TimeLimit=-10")
        .fails(1, "no time would be left");
    lab.shell("scontrol update JobId=1 NumNodes=2")
        .fails(1, "Job is no longer pending execution for job 1");
    lab.shell("scontrol update JobId=1 EndTime=now+1").ok();
    lab.await_output("sacct -nXP -o State", "TIMEOUT\n");
}

#[test]
#[ignore = "needs root"]
fn people_see_each_others_jobs_and_control_only_their_own() {
    let lab = lab();
    let ada = Person::new(&lab, "ada");
    let bob = Person::new(&lab, "bob");
    lab.shell("rm ../bin/s*; labq slurm-links ../bin").ok();
    for person in [&ada, &bob] {
        person.shell(&lab, "sbatch -H -J same --wrap true").ok();
    }
    bob.shell(&lab, "scancel 1")
        .fails(1, "Access/permission denied");
    bob.shell(&lab, "scontrol release 1")
        .fails(1, "Access/permission denied for job 1");
    bob.shell(&lab, "scontrol write batch_script 1 -")
        .fails(1, "only they or an admin");
    assert_eq!(
        bob.shell(&lab, "sacct -nP -o JobID; sacct -anP -o JobID")
            .ok(),
        "2\n1\n2\n"
    );
    assert_eq!(
        bob.shell(&lab, "scancel --name same && squeue -h -o '%i %U'")
            .ok(),
        format!("1 {}\n", ada.0.uid)
    );
}

/// Each command names its own job a hundred times, so that the signal comes while it is still at work.
#[test]
fn a_command_outlives_the_signal_that_it_brings_on_its_own_job() {
    let lab = lab_with(&CONFIG.replace("kill_grace = '1s'", "kill_grace = '5m'"));
    let cases = [
        ("scontrol requeue", "$SLURM_JOB_ID"),
        (
            "scontrol requeuehold",
            "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID",
        ),
        ("scancel", "$SLURM_JOB_ID"),
        ("scancel --signal USR1", "$SLURM_JOB_ID"),
        ("scancel", "$SLURM_JOB_ID.0"),
        ("scancel --signal USR1", "$SLURM_JOB_ID.0"),
        ("labq requeue", "$LABQ_JOB_ID"),
        ("labq cancel", "$LABQ_ARRAY_JOB_ID"),
        ("labq signal USR1", "$LABQ_JOB_ID"),
    ];
    let status_of = |(number, (command, id))| {
        // A signal that the script ignored would be ignored by the command too.
        let script = format!(
            "[[ $SLURM_RESTART_COUNT || $SLURM_ARRAY_TASK_ID = 1 ]] && exit
            trap : TERM USR1
            ids=$(yes {id} | head -100)
            {command} $ids
            echo $? >status{number}"
        );
        lab.write(&format!("case{number}"), script);
        // The first of two tasks has an id that is not the array's.
        lab.shell(&format!(
            "sbatch -a 0-1 --wrap 'exec srun bash case{number}'"
        ))
        .ok();
        format!(
            "{command} {id}: {}",
            lab.read_when_written(&format!("status{number}")).trim()
        )
    };
    let statuses: Vec<String> = cases.into_iter().enumerate().map(status_of).collect();
    assert_eq!(
        statuses,
        cases.map(|(command, id)| format!("{command} {id}: 0"))
    );
}

#[test]
fn a_command_in_a_job_that_acts_on_another_can_still_be_ended() {
    let lab = lab();
    lab.shell("sbatch -H --wrap true").ok();
    lab.kill("head");
    let cancel = "LABQ_JOB_ID=2 timeout --preserve-status 0.5 labq cancel 1";
    assert_eq!(lab.shell(cancel).status, 128 + 15);
    lab.start("head");
}
