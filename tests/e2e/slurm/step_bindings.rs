//! What a step's tasks see and get: their GPUs, their order on the nodes, and their resource limits.

use super::lab;
use crate::lab::assert_has;

#[test]
fn gpu_bind_chooses_each_tasks_cards() {
    let lab = lab();
    let seen = |job: &str, step: &str| {
        let script =
            format!("srun {step} sh -c 'echo $SLURM_PROCID:$CUDA_VISIBLE_DEVICES' | sort | xargs");
        lab.in_job(job, &script)
    };
    assert_eq!(seen("-n2 --gpus-per-task 1", ""), "0:0 1:1\n");
    assert_eq!(
        seen("-n2 --gpus-per-task 1 --gpu-bind none", ""),
        "0:0,1 1:0,1\n"
    );
    assert_eq!(
        seen(
            "-n2 --gpus-per-task 1 --gpu-bind none",
            "--gpu-bind=map_gpu:1,0"
        ),
        "0:1 1:0\n"
    );
    for (binding, expected) in [
        ("--gpu-bind=closest", "0:0,1 1:0,1 2:0,1 3:0,1"),
        ("--gpu-bind=verbose,single:2", "0:0 1:0 2:1 3:1"),
        ("--gpu-bind=per_task:1", "0:0 1:1 2:0 3:1"),
        ("'--gpu-bind=map_gpu:1*2,0'", "0:1 1:1 2:0 3:1"),
        ("--tres-bind=gres/gpu:mask:0x3,2", "0:0,1 1:1 2:0,1 3:1"),
    ] {
        assert_eq!(seen("-n4 -N1 --gpus 2", binding).trim(), expected);
    }
    lab.shell("srun -G1 --gpu-bind=map_gpu:1 true")
        .fails(1, "a task would see none");
}

#[test]
fn distributions_and_host_files_place_the_ranks() {
    let lab = lab();
    lab.write("hosts", "\u{feff}# by rank\r\nn2*2\r\nn1\r\n\r\nn2");
    let show = "sh -c 'echo $SLURM_PROCID $SLURMD_NODENAME' | sort | cut -c4 | xargs";
    let placed = |job: &str, srun: &str| lab.in_job(job, &format!("{srun} {show}"));
    let both = "-N2 --ntasks-per-node 3";
    assert_eq!(
        placed(&format!("{both} -m cyclic"), "srun"),
        "1 2 1 2 1 2\n"
    );
    assert_eq!(
        placed(&format!("{both} -m cyclic"), "srun -m block"),
        "1 1 1 2 2 2\n"
    );
    assert_eq!(
        placed(&format!("{both} -m plane=2"), "srun"),
        "1 1 2 2 1 2\n"
    );
    assert_eq!(placed(both, "srun -m arbitrary -w n2,n1,n2"), "2 1 2\n");
    assert_eq!(placed(both, "SLURM_HOSTFILE=hosts srun -n3"), "2 2 1\n");
    assert_eq!(placed(both, "srun -m arbitrary -w ./hosts"), "2 2 1 2\n");
    assert_eq!(placed(both, "srun -N1 -n1 -w n2,n1"), "1\n");
    assert_eq!(placed("-m arbitrary -w ./hosts", "srun"), "2 2 1 2\n");
    lab.assert_prints(&format!("srun -m arbitrary -w ./hosts {show}"), "2 2 1 2\n");
    lab.shell("srun -n5 -m arbitrary -w ./hosts true")
        .fails(255, "a node for each of the 5 tasks");
    lab.call("POST", "jobs?nodelist=/etc/hosts", "true")
        .refused(400, "cannot read a file of nodes");
}

#[test]
fn ulimits_reach_the_job_and_its_steps_and_the_raised_ones_are_lowered_only_by_name() {
    let lab = lab();
    let in_job = |shell: &str, options: &str, script: &str| {
        let line = format!("{shell}; sbatch -Q --wait -o out {options} --wrap '{script}'; cat out");
        lab.shell(&line).ok()
    };
    let lowered = "ulimit -Ss 4096; ulimit -Sn 200";
    let script =
        "ulimit -s; ulimit -Ss 2048; srun sh -c \"ulimit -s; env | grep -c RLIMIT || true\"";
    assert_eq!(
        in_job(
            lowered,
            "--export=NONE",
            &format!("PATH={}:$PATH; {script}", lab.dir("bin").display())
        ),
        "4096\n2048\n0\n"
    );
    let usual = in_job("true", "--propagate=NONE", "ulimit -s; ulimit -n");
    let (stack, files) = usual.split_once('\n').unwrap();
    assert_eq!(in_job(lowered, "", "ulimit -n"), files);
    assert_eq!(
        in_job(lowered, "--propagate=nofile", "ulimit -s; ulimit -n"),
        format!("{stack}\n200\n")
    );
    assert_has(
        lab.shell("sbatch --propagate=HEAP --wrap true").stderr,
        "is not a limit",
    );
}
