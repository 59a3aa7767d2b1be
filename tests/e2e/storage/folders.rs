//! Folders, accounts and logs that only some nodes have.

use super::{QUICK_KILL, add_isolated_worker, add_worker};
use crate::{
    as_root::Person,
    lab::{Lab, assert_has},
};

#[test]
#[ignore = "needs root"]
fn a_job_goes_where_its_folder_and_account_are_or_says_that_there_is_no_such_node() {
    let lab = Lab::with_head(QUICK_KILL);
    let ada = Person::new(&lab, "ada");
    let name = &ada.0.name;
    let home = ada.0.dir.display();
    add_isolated_worker(&lab, "n1", &format!("mount -t tmpfs none {home}"), "");
    // A mount on the file alone would fall off when another test adds an account.
    let accounts = format!(
        "mkdir etc; cp /etc/group etc; grep -v ^{name} /etc/passwd > etc/passwd; mount --bind etc /etc"
    );
    add_isolated_worker(&lab, "n2", &accounts, "");
    add_isolated_worker(&lab, "n3", "true", "");
    ada.shell(
        &lab,
        "chmod 700 .; mkdir -m 700 code; echo stale > code/out",
    )
    .ok();
    let as_ada = |line: &str| ada.shell(&lab, &format!("cd code; {line}"));

    as_ada("labq submit --wait -o out --wrap 'echo $SLURMD_NODENAME $SLURM_RESTART_COUNT'").ok();
    assert_eq!(lab.job("1")["starts"], 3);
    assert_eq!(
        as_ada(&format!("LABQ_URL=unix:{} labq logs 1", lab.socket("n1"))).ok(),
        "n3\n"
    );
    assert_eq!(as_ada("labq run printenv SLURMD_NODENAME").ok(), "n3\n");
    as_ada("labq submit --wait -x n3,n2 --wrap true")
        .fails(1, "make it, or send a copy of it with --snapshot");
    as_ada("labq submit --wait -w n2 --wrap true").fails(1, &format!("it has no user {name}"));
    as_ada("labq submit --wait -w n1 --snapshot -- grep n3 out").ok();
}

#[test]
fn the_end_of_a_log_stays_readable_while_its_node_is_off() {
    let lab = Lab::with_head(QUICK_KILL);
    add_worker(&lab, "n1", "");
    lab.write("secret", "secret\n");
    let whole = lab.output_of("-e errors", "seq 100000; echo oops >&2");
    let swapped = lab.submit("-o swapped", "ln -sf secret swapped");
    lab.await_state(&swapped, "COMPLETED");
    lab.labq("logs 2").fails(1, "it is a link");
    lab.kill("n1");
    lab.kill("head");
    lab.start("head");

    let end = lab.labq("logs 1");
    assert_has(&end.stderr, "only the end of its output");
    assert_eq!(end.ok(), whole[whole.len() - (16 << 10)..]);
    assert_eq!(lab.labq("logs -n 2 1").ok(), "99999\n100000\n");
    assert_eq!(lab.labq("logs --stderr 1").ok(), "oops\n");
    assert_eq!(
        lab.call("GET", "jobs/1/log?offset=-7&limit=3", "").body,
        "100"
    );
    lab.call("GET", "jobs/1/log?offset=0&limit=3", "")
        .refused(503, "unreachable");
    lab.labq("logs 2").fails(5, "unreachable");
}
