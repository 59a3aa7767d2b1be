//! What tools that are too large to install here ask of Slurm, replayed as their source has it.

use super::lab;
use crate::lab::{Lab, Ran, assert_has, until};
use std::collections::BTreeMap;

fn sbatch(lab: &Lab, options: &[&str], script: &str) -> String {
    Ran::with_input(lab.command("sbatch").args(options), script.as_bytes()).ok()
}

/// The variables of each rank of a step, in the order of the ranks.
fn environments(lab: &Lab, ranks: u32) -> Vec<BTreeMap<String, String>> {
    let pairs = |text: String| {
        text.lines()
            .filter_map(|line| line.split_once('='))
            .map(|(a, b)| (a.into(), b.into()))
            .collect()
    };
    (0..ranks)
        .map(|rank| pairs(lab.read(&format!("env{rank}"))))
        .collect()
}

#[test]
fn nextflow_submits_polls_and_kills_and_its_wrapper_gets_to_write_the_exit_code() {
    let lab = lab();
    let wrapper = |more: &str| {
        format!(
            "#!/bin/bash\n#SBATCH -J nf-align_(1)\n#SBATCH -o .command.log\n#SBATCH --no-requeue\n#SBATCH -c 2\n\
             #SBATCH -p main\n#SBATCH -A lab\n{more}\nset -e\ntrap 'echo $? >.exitcode$SLURM_JOB_ID' EXIT\n\
             trap 'kill $pid 2>/dev/null || true' TERM USR2\nsleep 1000 & pid=$!\necho out; echo err >&2; echo >began$SLURM_JOB_ID\nwait $pid\n"
        )
    };
    lab.write(
        ".command.run",
        wrapper("#SBATCH --signal B:USR2@30\n#SBATCH -t 00:00:33\n#SBATCH --mem 1024M"),
    );
    lab.assert_prints("sbatch .command.run", "Submitted batch job 1\n");
    assert_eq!(
        lab.read_when_written(".exitcode1"),
        "140\n",
        "the warning goes to the wrapper, before the limit"
    );
    assert_eq!(lab.read(".command.log"), "out\nerr\n");

    let array = wrapper("#SBATCH --array 0-2\n#SBATCH --mem-per-cpu 100M\n#SBATCH -w n1");
    assert_eq!(sbatch(&lab, &[], &array), "Submitted batch job 2\n");
    let poll = "squeue --noheader -o '%i %t' -t all -p main -u $(id -un) 2>&1 | sort";
    lab.await_output(poll, "1 F\n2_0 R\n2_1 R\n2_[2] PD\n");
    lab.await_output("ls | grep -c began", "3\n");
    lab.assert_prints("scancel 2_2 && scancel 2_0 2_1 $(seq 100 196)", "");
    lab.await_output(
        "squeue --noheader -o '%i %t' -t all --only-job-state 2>&1 | sort",
        "1 F\n2_0 CA\n2_1 CA\n2_[2] CA\n",
    );
    lab.assert_prints("cat .exitcode3 .exitcode4", "143\n143\n");
}

#[test]
fn lightning_finds_its_ranks_and_requeues_itself_on_the_warning() {
    let lab = lab();
    lab.assert_prints(
        "sbatch -QW -o alone --wrap env; grep -c SLURM_NTASKS alone; srun --pty bash -c 'printf $SLURM_JOB_NAME'",
        "0\nbash",
    );
    lab.write(
        "train",
        "env >env$SLURM_PROCID; [ -n \"$SLURM_RESTART_COUNT\" ] && exit
        trap 'echo >checkpoint$SLURM_PROCID; [ $SLURM_PROCID = 0 ] && scontrol requeue $SLURM_JOB_ID' USR1
        trap '' TERM; while :; do sleep 0.02; done",
    );
    let options = [
        "--parsable",
        "--nodes=2",
        "--ntasks-per-node=2",
        "--signal=SIGUSR1@90",
        "--time=00:01:34",
    ];
    let id = sbatch(&lab, &options, "#!/bin/bash\nsrun bash train");
    assert_eq!(lab.await_state(id.trim(), "COMPLETED")["starts"], 2);
    lab.assert_prints("ls checkpoint* | wc -l", "4\n");
    for (rank, env) in environments(&lab, 4).iter().enumerate() {
        let names = [
            "PROCID",
            "LOCALID",
            "NODEID",
            "NTASKS",
            "NTASKS_PER_NODE",
            "NNODES",
            "NODELIST",
            "JOB_ID",
        ];
        let values = names
            .map(|name| env[&format!("SLURM_{name}")].as_str())
            .join(" ");
        assert_eq!(
            values,
            format!("{rank} {} {} 4 2 2 n[1-2] 3", rank % 2, rank / 2)
        );
        assert_eq!(env["SLURMD_NODENAME"], ["n1", "n2"][rank / 2]);
        assert_eq!(
            env["MASTER_ADDR"], "127.0.0.11",
            "it is used in place of a name that may not resolve"
        );
    }
}

#[test]
fn jax_finds_its_coordinator_first_in_a_list_that_it_can_parse() {
    let lab = lab();
    lab.shell("salloc --no-shell -N2 -n4").ok();
    for (options, ranks, list, first) in [("", 4, "n[1-2]", "n1"), ("-N1 -n2 -w n2", 2, "n2", "n2")]
    {
        lab.shell(&format!("srun --jobid=1 {options} -o env%t env"))
            .ok();
        let environments = environments(&lab, ranks);
        assert_eq!(environments[0]["SLURMD_NODENAME"], first);
        for (rank, env) in environments.iter().enumerate() {
            let values = ["JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID", "LOCALID"]
                .map(|name| env[&format!("SLURM_{name}")].as_str());
            assert_eq!(
                values.join(" "),
                format!("1 {list} {ranks} {rank} {}", rank % 2)
            );
        }
    }
}

#[test]
fn batchspawner_starts_a_server_finds_its_host_and_tells_an_outage_from_a_death() {
    let lab = lab();
    let script = "#!/bin/bash\n#SBATCH --output=spawner_%j.log\n#SBATCH --job-name=spawner-jupyterhub\n#SBATCH --chdir=.\n\
        #SBATCH --export=PATH,JUPYTERHUB_API_TOKEN\n#SBATCH --get-user-env=L\n#SBATCH --partition=main\n#SBATCH --time=10\n\
        #SBATCH --mem=200M\n#SBATCH --gres=gpu:1\n#SBATCH --cpus-per-task=2\nset -euo pipefail\n\
        trap 'echo SIGTERM received' TERM\n\
        srun sh -c 'echo $JUPYTERHUB_API_TOKEN ${PRIVATE:-unset} $CUDA_VISIBLE_DEVICES; exec sleep 1000'\n";
    let mut command = lab.command("sbatch");
    command
        .arg("--parsable")
        .envs([("JUPYTERHUB_API_TOKEN", "hub"), ("PRIVATE", "leaked")]);
    assert_eq!(Ran::with_input(&mut command, script.as_bytes()).ok(), "1\n");
    assert_eq!(lab.read_when_written("spawner_1.log"), "hub unset 0\n");
    let poll = "squeue -h -j 1 -o '%T %B'";
    lab.assert_prints(poll, "RUNNING n1\n");
    lab.kill("head");
    lab.shell(poll).fails(
        1,
        "slurm_load_jobs error: Unable to contact slurm controller",
    );
    lab.start("head");
    lab.assert_prints(poll, "RUNNING n1\n");
    lab.shell("scancel 1").ok();
    until("the server is gone", || lab.shell(poll).ok().is_empty());
    assert_has(lab.read("spawner_1.log"), "SIGTERM received");
}
