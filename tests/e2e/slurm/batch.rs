//! sbatch, and what its jobs see.

use super::lab;
use crate::lab::{Lab, assert_has, is_alive, until};

#[test]
fn arguments_beat_variables_which_beat_directives() {
    let lab = lab();
    lab.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -J script -t 1 -p main # a note\n#SBATCH --mem=1.5G -c2\ntrue\n",
    );
    lab.assert_prints(
        "SBATCH_JOB_NAME=variable SBATCH_TIMELIMIT=2 sbatch -H --job=argument job.sh",
        "Submitted batch job 1\n",
    );
    lab.assert_prints(
        "sbatch --parsable -H -p debug --mem-per-cpu=1G --time=0:20 <job.sh",
        "2\n",
    );
    lab.assert_prints(
        "squeue -h -S i -o '%j %l %L %P %m %C'",
        "argument 2:00 2:00 main 1.50G 2\nscript 1:00 0:20 short 1G 2\n",
    );
}

#[test]
fn a_misspelt_directive_draws_a_notice_and_one_that_is_switched_off_does_not() {
    let lab = lab();
    let notice = |line: &str| {
        lab.write("job.sh", format!("#!/bin/sh\n{line}\ntrue\n"));
        lab.shell("sbatch -H job.sh").stderr
    };
    for marker in ["#SBACTH", "#sbatch", "#SBATH", "#BATCH", "#SBAATCH"] {
        assert_has(
            notice(&format!("{marker} -c 2")),
            "line 2: this directive is ignored: spell it #SBATCH",
        );
    }
    assert_has(notice("#labq --gpu-mem 1G"), "spell it #LABQ");
    for line in [
        "##SBATCH -c 2",
        "# SBATCH -c 2",
        "#xSBATCH -c 2",
        "#sbatch job.sh",
        "#batch size",
        "#lab - notes",
    ] {
        assert_eq!(notice(line), "", "{line}");
    }
}

#[test]
fn harmless_options_draw_a_notice_and_impossible_ones_a_reason() {
    let lab = lab();
    let ran = lab.shell(
        "printf 'true\\n#SBATCH -c2\\n' | sbatch -H --hint=nomultithread -A site --qos=long",
    );
    assert_has(&ran.stderr, "--hint has no effect");
    assert_has(&ran.stderr, "line 2: this directive is ignored");
    assert_eq!(ran.ok(), "Submitted batch job 1\n");
    lab.assert_prints("squeue -h -o '%a %q %C'", "site long 1\n");
    lab.shell("sbatch --licenses=x --wrap true")
        .fails(255, "labq does not count licences");
    lab.shell("sbatch --gres=gpu:3 --wrap true")
        .fails(1, "Requested node configuration is not available");
    lab.shell("sbatch --test-only -N2 --wrap true")
        .fails(0, "using 2 processors on nodes n[1-2] in partition main");
    lab.assert_prints("sacct -nP -o JobID", "1\n");
}

#[test]
fn a_waiting_job_shows_the_fewest_nodes_that_can_hold_it() {
    let lab = lab();
    lab.shell("sbatch -H --nodes=-4 -n6 --wrap true; sbatch -H -n3 --wrap true")
        .ok();
    lab.assert_prints("squeue -h -O NumNodes:2,MaxNodes:", "2 4\n1 1\n");
}

/// The job's `SLURM_*` variables, each on a line, without that prefix.
fn variables(lab: &Lab, options: &str) -> String {
    lab.shell(&format!(
        "sbatch -QW -o out {options} --wrap 'echo; env | sed -n s/^SLURM_//p'"
    ))
    .ok();
    lab.read("out")
}

#[test]
fn a_job_on_two_nodes_runs_its_script_once_and_is_told_its_layout() {
    let lab = lab();
    let seen = variables(&lab, "-N2 -n3 --mem=1G --open-mode=append");
    for line in [
        "JOB_NODELIST=n[1-2]",
        "NTASKS=3",
        "TASKS_PER_NODE=2,1",
        "CPUS_ON_NODE=2",
        "MEM_PER_NODE=1024",
    ] {
        assert_eq!(
            seen.matches(&format!("\n{line}\n")).count(),
            1,
            "{line} in {seen}"
        );
    }
    assert_has(
        variables(&lab, "-N2 --ntasks-per-node=2 -c2"),
        "\nJOB_CPUS_PER_NODE=4(x2)\n",
    );
}

#[test]
fn variables_that_were_not_asked_for_are_absent_even_inside_another_job() {
    let lab = lab();
    let inner = "sbatch -QW -o out --gres=gpu:1 --wrap \"echo; env\"";
    lab.shell(&format!(
        "SLURM_MINE=kept sbatch -QW -w n2 -a 7 -n2 -c1 --mem=1G --wrap '{inner}'"
    ))
    .ok();
    let seen = lab.read("out");
    for name in [
        "NTASKS",
        "CPUS_PER_TASK",
        "ARRAY_TASK_ID",
        "MEM_PER_NODE",
        "GPUS_PER_NODE",
        "RESTART_COUNT",
    ] {
        assert!(
            !seen.contains(&format!("\nSLURM_{name}=")),
            "{name} in {seen}"
        );
    }
    for line in [
        "MINE=kept",
        "JOB_ID=2",
        "GPUS_ON_NODE=1",
        "TASKS_PER_NODE=1",
    ] {
        assert_has(&seen, &format!("\nSLURM_{line}\n"));
    }
}

#[test]
fn losing_a_second_node_ends_the_script_on_the_first() {
    let lab = lab();
    lab.shell("sbatch -N2 --no-requeue --wrap 'echo $$ >pid; exec sleep 600'")
        .ok();
    let pid = lab.read_when_written("pid");
    lab.shell("scontrol update NodeName=n2 State=DOWN Reason=smoke")
        .ok();
    lab.await_output("sacct -nXP -j 1 -o State,NodeList", "NODE_FAIL|n[1-2]\n");
    until("the script is gone", || !is_alive(&pid));
    lab.assert_prints(
        "sinfo -h -p main -o '%N %t %C'",
        "n1 idle 0/4/0/4\nn2 down 0/0/4/4\n",
    );
}

#[test]
fn a_warned_job_requeues_itself_and_its_exit_status_does_not_fail_it() {
    let lab = lab();
    let script = "#!/bin/bash
#SBATCH --time=0:30 --signal=B:USR1@27
echo run ${SLURM_RESTART_COUNT:-first}
[[ $SLURM_RESTART_COUNT ]] && exit
trap '' TERM
trap 'scontrol requeue $SLURM_JOB_ID; exit 255' USR1
while sleep 0.1; do :; done";
    lab.write("job.sh", script);
    lab.shell("sbatch --wait job.sh").ok();
    assert_eq!(
        lab.read("slurm-1.out")
            .lines()
            .filter(|line| line.starts_with("run"))
            .collect::<Vec<_>>(),
        ["run first", "run 1"]
    );
    lab.assert_prints("sacct -nXP -o State,ExitCode", "COMPLETED|0:0\n");
    lab.assert_prints(
        "sacct -DnXP -o State,ExitCode",
        "REQUEUED|0:0\nCOMPLETED|0:0\n",
    );
}

#[test]
fn a_limit_of_seconds_is_not_rounded_up_to_a_minute() {
    let lab = lab();
    lab.shell("sbatch -W -t 0:01 --wrap 'sleep 50'")
        .fails(1, "");
    lab.assert_prints(
        "sacct -nP -o State,ExitCode",
        "TIMEOUT|0:0\nCANCELLED|0:15\n",
    );
}
