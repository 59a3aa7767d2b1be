//! Where a step's ranks run, what they are told, and how steps share their job.

use super::lab;
use crate::lab::assert_has;

const PLACE: &str =
    r#"place() { srun "$@" bash -c 'echo $SLURM_PROCID:$SLURMD_NODENAME' | sort | xargs; }"#;

#[test]
fn ranks_lie_as_the_job_does_unless_the_step_says_otherwise() {
    let cases = [
        ("", "0:n1 1:n1 2:n2 3:n2"),
        ("-n1", "0:n1"),
        ("-n2", "0:n1 1:n2"),
        ("-n3", "0:n1 1:n1 2:n2"),
        ("-N1", "0:n1 1:n1"),
        ("-N1 -n2 -w n2", "0:n2 1:n2"),
        ("-N1 -n1 -x n1", "0:n2"),
        ("-N1 -n1 -r1", "0:n2"),
        ("--ntasks-per-node=1", "0:n1 1:n2"),
        ("-m cyclic", "0:n1 1:n2 2:n1 3:n2"),
        ("-n2 -c2", "0:n1 1:n2"),
        ("-N1 -n3 --overcommit", "0:n1 1:n1 2:n1"),
    ];
    let script: String = cases
        .iter()
        .map(|(options, _)| format!("place {options}\n"))
        .collect();
    let output = lab().in_job(
        "-N2 --ntasks-per-node=2",
        &format!("{PLACE}\n{script}SLURM_NTASKS=2 place"),
    );
    let wanted: Vec<&str> = cases
        .iter()
        .map(|(_, places)| *places)
        .chain(["0:n1 1:n2"])
        .collect();
    assert_eq!(output.lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn a_rank_is_told_of_its_step_and_a_job_that_it_submits_is_not() {
    let lab = lab();
    let names = "STEP_ID STEP_NODELIST STEP_NUM_NODES STEP_TASKS_PER_NODE NTASKS NNODES NODEID PROCID LOCALID GTIDS";
    lab.write(
        "tell",
        format!("for name in {names}; do printenv SLURM_$name; done | xargs"),
    );
    let output = lab.in_job(
        "-N2 -n3",
        "srun sh tell | sort; srun -n1 -w n2 sh tell; srun -E -n1 printenv SLURM_NTASKS",
    );
    let wanted =
        "0 n[1-2] 2 2,1 3 2 0 0 0 0,1\n0 n[1-2] 2 2,1 3 2 0 1 1 0,1\n0 n[1-2] 2 2,1 3 2 1 2 0 2\n";
    assert_eq!(output, format!("{wanted}1 n2 1 1 1 1 0 0 0 0\n3\n"));

    lab.shell("srun sbatch -W -o inner --wrap env").ok();
    assert!(
        !lab.read("inner").contains("STEP") && !lab.read("inner").contains("PMI_"),
        "{}",
        lab.read("inner")
    );
}

#[test]
fn gpus_are_divided_by_task_or_by_step_and_otherwise_all_are_seen() {
    let lab = lab();
    let cards =
        r#"cards() { srun -l "$@" bash -c 'echo "<$CUDA_VISIBLE_DEVICES>"' | sort | xargs; }"#;
    let steps = "cards; cards --gpus-per-task=1; cards -n1 --gpus=1; cards -n1 --gres=none; cards --ntasks-per-gpu=1";
    let wanted = "0: <0,1> 1: <0,1>\n0: <0> 1: <1>\n0: <0>\n0: <>\n0: <0> 1: <1>\n";
    assert_eq!(
        lab.in_job("-n2 --gpus=2", &format!("{cards}; {steps}")),
        wanted
    );
    let inherited = lab.in_job(
        "-n2 --gpus-per-task=1",
        &format!("{cards}; cards; cards -n1 --external-launcher"),
    );
    assert_eq!(inherited, "0: <0> 1: <1>\n0: <0,1>\n");
}

#[test]
fn steps_run_side_by_side_on_their_own_gpus_and_wait_for_each_other() {
    let lab = lab();
    lab.write(
        "hold",
        "echo $CUDA_VISIBLE_DEVICES >has-$1; until [ -e free-$1 ]; do sleep 0.02; done",
    );
    lab.shell("salloc --no-shell -n2 -c1 --gpus=2").ok();
    let start = |name: &str| {
        lab.background(&format!(
            "srun --jobid=1 -n1 --gpus=1 sh hold {name} 2>{name}.err"
        ))
    };
    let mut steps = vec![start("a")];
    assert_eq!(lab.read_when_written("has-a"), "0\n");
    steps.push(start("b"));
    assert_eq!(lab.read_when_written("has-b"), "1\n");
    steps.push(start("c"));
    assert_has(
        lab.read_when_written("c.err"),
        "other steps of job 1 hold what this one needs",
    );

    lab.assert_prints(
        "srun --jobid=1 --overlap -n2 echo beside",
        "beside\nbeside\n",
    );
    lab.shell("srun --jobid=1 --immediate -n1 true")
        .fails(1, "Requested nodes are busy");
    lab.assert_prints("squeue -hs -o '%i %j'", "1.0 sh\n1.1 sh\n");
    lab.write("free-b", "");
    assert_eq!(lab.read_when_written("has-c"), "1\n");
    lab.shell("touch free-a free-c").ok();
    assert!(steps.iter_mut().all(|step| step.status() == 0));
    lab.assert_prints(
        "sacct -nPj1 -o jobid,state,ntasks | xargs",
        "1|RUNNING| 1.0|COMPLETED|1 1.1|COMPLETED|1 1.2|COMPLETED|2 1.3|COMPLETED|1\n",
    );
}

#[test]
fn a_step_lends_what_it_holds_to_one_that_it_starts() {
    lab().assert_prints("srun -n1 srun -n1 printenv SLURM_STEP_ID", "1\n");
}

#[test]
fn each_job_has_a_meeting_place_unless_it_brings_one() {
    let lab = lab();
    let tell = "bash -c 'echo $MASTER_ADDR:$MASTER_PORT'";
    let output = lab.in_job(
        "-N2",
        &format!("{tell}; srun {tell}; MASTER_PORT=7 srun -n1 {tell}; sbatch -QW -w n2 -o inner --wrap env"),
    );
    assert_eq!(
        output,
        "127.0.0.11:25001\n127.0.0.11:25001\n127.0.0.11:25001\n127.0.0.11:7\n"
    );
    assert_has(lab.read("inner"), "MASTER_ADDR=127.0.0.12\n");
    assert_has(lab.read("inner"), "MASTER_PORT=25002\n");
    lab.assert_prints(
        &format!("MASTER_ADDR=mine srun {tell}; MASTER_PORT=7 salloc -w n2 {tell}"),
        "mine:25003\n127.0.0.12:7\n",
    );
}

#[test]
fn what_cannot_run_is_refused_with_the_reason() {
    let lab = lab();
    lab.shell("salloc --no-shell -n2 -w n2; sbatch -H --wrap true")
        .ok();
    let cases = [
        ("srun", 1, "No command given"),
        ("srun --mpi=pmix true", 255, "start the program with mpirun"),
        ("srun --multi-prog plan", 255, "SLURM_PROCID"),
        ("srun --array=1-2 true", 255, "unrecognized option"),
        ("srun --pty -o file true", 1, "keep one"),
        ("srun -n99 true", 1, "Unable to allocate resources"),
        (
            "srun -D /no/such/folder true",
            127,
            "cannot enter the folder /no/such/folder",
        ),
        ("srun no-such-program", 2, "cannot run no-such-program on n"),
        ("srun --jobid=1 -n3 true", 1, "where the job has 2 CPUs"),
        ("srun --jobid=1 --gpus=1 true", 1, "0 GPUs"),
        ("srun --jobid=1 --mem=1G true", 1, "200M on n2"),
        (
            "srun --jobid=1 -w n1 true",
            1,
            "n1 is not one of the job's nodes",
        ),
        ("srun --jobid=1 -i 5 true", 1, "there is no task 5"),
        (
            "srun --jobid=1 -i missing cat",
            1,
            "cannot read the input from",
        ),
        (
            "srun --jobid=1 -p short true",
            0,
            "--partition has no effect",
        ),
        ("srun --jobid=2 true", 1, "not running yet"),
        ("srun --jobid=999 true", 1, "Invalid job id specified"),
        ("salloc no-such-program", 1, "cannot run no-such-program"),
        ("scontrol requeue 1", 1, "is interactive"),
        ("sattach 1.batch", 1, "is not a step"),
        ("sattach 1.77", 1, "there is no step 1.77"),
    ];
    for (line, status, saying) in cases {
        lab.shell(line).fails(status, saying);
    }
    let start = |body: &str| lab.call("POST", "jobs/1/steps", body);
    start("{}").refused(400, "command: it is missing");
    start(r#"{"command": ["true"], "colour": 1}"#).refused(400, "colour");
    start(r#"{"command": ["true"], "resources": {"cpus_per_rank": 0}}"#)
        .refused(400, "out of range");
    start(r#"{"command": ["true"], "resources": {"ranks": 1000000, "cpus_per_rank": 1000000}}"#)
        .refused(422, "more than");
    start(r#"{"command": ["true"], "relative": 7}"#).refused(422, "leave none");
    lab.await_output("squeue -h -o %i", "2\n1\n");
}

#[test]
fn a_crowd_of_steps_takes_turns_without_ever_sharing_a_gpu() {
    let lab = lab();
    lab.write(
        "turn",
        "mkdir gpu$CUDA_VISIBLE_DEVICES && echo $1 && rmdir gpu$CUDA_VISIBLE_DEVICES",
    );
    let crowd = "for n in $(seq 60); do srun -Q -n1 --gpus=1 sh turn $n & done | sort -n";
    assert_eq!(
        lab.in_job("-n4 --gpus=2 --mem=3G", crowd),
        lab.shell("seq 60").ok()
    );
    lab.assert_prints(
        "sacct -nPj1 -o state | uniq -c | xargs; find ../n1 -name 'step-*'",
        "62 COMPLETED\n",
    );
}

#[test]
fn repeating_the_call_that_starts_a_step_starts_it_once() {
    let lab = lab();
    lab.shell("salloc --no-shell").ok();
    let body =
        r#"{"command": ["sh", "-c", "echo $SLURM_STEP_ID"], "output": "out", "append": true}"#;
    let call = format!(
        "curl -s --unix-socket {} -H 'Idempotency-Key: k' -d '{body}' labq/api/v1/jobs/1/steps",
        lab.socket("head")
    );
    for _ in 0..2 {
        assert_eq!(lab.shell(&call).json()["number"], 0);
        assert_eq!(lab.get("jobs/1/steps/0?wait=60")["state"], "COMPLETED");
    }
    assert_eq!(lab.read("out"), "0\n");
}
