//! `scontrol listpids`, `sbcast`, `sreport` and `scrontab`.

use super::lab;
use crate::lab::assert_has;

#[test]
fn listpids_names_a_jobs_processes_with_their_steps() {
    let lab = lab();
    let script = "echo $$; srun sh -c 'echo $$; scontrol listpids $SLURM_JOB_ID' | tr -s ' '";
    let output = lab.in_job("", script);
    let pids: Vec<&str> = output.lines().take(2).collect();
    assert_has(&output, &format!("\n{} 1 batch 0 0", pids[0]));
    assert_has(&output, &format!("\n{} 1 0 0 0", pids[1]));
    lab.shell("scontrol listpids 999999")
        .fails(1, "no steps of job 999999");
}

#[test]
fn sbcast_copies_a_file_to_each_node_and_replaces_one_only_if_told_to() {
    let lab = lab();
    lab.shell("head -c 3M /dev/urandom > '100% data'; chmod 750 100*; echo other > other")
        .ok();
    let script = "sbcast 100* $TMPDIR/copy; sbcast 100* shared
        srun sh -c 'cmp 100* $TMPDIR/copy && stat -c %a $TMPDIR/copy'
        sbcast other $TMPDIR/copy 2>&1 | grep -c 'add --force' || true
        sbcast -f other $TMPDIR/copy; srun sh -c 'cat $TMPDIR/*'; cmp 100* shared";
    assert_eq!(lab.in_job("-N2", script), "750\n750\n2\nother\nother\n");
    lab.shell("sbcast other /tmp/x").fails(1, "give --jobid");
}

#[test]
fn sreport_has_each_users_use_and_scrontab_names_what_to_use() {
    let lab = lab();
    lab.output_of("-c4 -G2", "sleep 1");
    let report = "sreport -nP -t seconds -T cpu,gres/gpu cluster AccountUtilizationByUser start=yesterday end=now+1day";
    let output = lab
        .shell(&format!("{report} format=Login,TresName,Used"))
        .ok();
    let cells: Vec<&str> = output.split(['|', '\n']).collect();
    assert_eq!(
        [cells[0], cells[1], cells[4]],
        [&crate::lab::own_user(), "cpu", "gres/gpu"]
    );
    let [cpu, gpu] = [2, 5].map(|at| cells[at].parse::<i64>().unwrap());
    assert!(cpu >= 4 && (cpu - 2 * gpu).abs() <= 1, "{output}");
    assert_has(
        lab.shell("sreport user top").ok(),
        "Usage reported in CPU Minutes",
    );
    lab.shell("scrontab -e").fails(1, "crontab -e");
}
