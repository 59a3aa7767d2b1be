//! Whatever a job names or brings along, it has its owner's rights and no others.

use super::after;
use crate::{
    as_root::Person,
    lab::{Lab, assert_has},
};

/// A worker that is root, a person, and beside them `closed/secret` and `guarded`, which are root's.
fn lab_with_ada() -> (Lab, Person) {
    let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
    lab.shell(
        "mkdir -m 700 closed; echo hidden >closed/secret; echo hidden >guarded; chmod 640 guarded",
    )
    .ok();
    // A careless parent has left the worker descriptors for both.
    let worker = lab.worker_command("n1", "--cpus 4 --mem 4G");
    lab.add_daemon(
        "n1",
        after(
            &lab,
            "export OF_THE_WORKER=hidden; exec 77<closed/secret 78<closed 79>>guarded",
            &worker,
        ),
    );
    let ada = Person::new(&lab, "ada");
    (lab, ada)
}

#[test]
#[ignore = "needs root"]
fn the_paths_of_jobs_and_steps_are_opened_with_their_owners_rights() {
    let (lab, ada) = lab_with_ada();
    // With %t in its name a step's file is opened on the node, and not by the srun that the user runs.
    let uses = [
        (
            "-o link%t",
            &[
                "../guarded",
                "../closed/new",
                "/proc/self/fd/79",
                "/proc/self/fd/78/new",
            ][..],
        ),
        ("-e link%t --open-mode=append", &["../guarded"]),
        ("-o link%t/new/out", &["../closed"]),
        (
            "-i link%t",
            &[
                "../guarded",
                "../closed/secret",
                "/proc/self/fd/77",
                "/proc/self/environ",
            ],
        ),
        ("-D $PWD/link0", &["../closed", "/proc/self/fd/78"]),
    ];
    for (option, target) in uses
        .into_iter()
        .flat_map(|(option, targets)| targets.iter().map(move |to| (option, to)))
    {
        for command in [
            format!("submit --wait {option} --wrap cat"),
            format!("srun {option} cat"),
        ] {
            let ran = ada.shell(&lab, &format!("ln -sfn {target} link0; labq {command}"));
            let is_refused = ["Permission denied", "No such file", "there is no folder"]
                .iter()
                .any(|why| ran.stderr.contains(why));
            assert!(
                ran.status != 0 && is_refused && !ran.stdout.contains("hidden"),
                "{command}, {target}: {ran:?}"
            );
        }
    }
    assert_eq!(
        ada.shell(
            &lab,
            "echo own >own; ln -sfn own link0; labq srun -i link%t cat"
        )
        .ok(),
        "own\n"
    );
    assert_eq!(lab.shell("ls closed; cat guarded").ok(), "secret\nhidden\n");
}

#[test]
#[ignore = "needs root"]
fn a_log_is_read_with_its_owners_rights_whatever_it_has_become() {
    let (lab, ada) = lab_with_ada();
    ada.shell(&lab, "labq submit --wait -o out --wrap 'echo own'")
        .ok();
    assert_eq!(lab.labq("logs 1").ok(), "own\n");
    for target in [
        "../guarded",
        "../closed/secret",
        "/proc/self/fd/77",
        "/proc/self/fd/78/secret",
        "/proc/self/environ",
    ] {
        for ran in [
            ada.shell(&lab, &format!("ln -sf {target} out; labq logs 1")),
            lab.labq("logs 1"),
        ] {
            assert!(
                ran.status != 0 && ran.stdout.is_empty(),
                "{target}: {ran:?}"
            );
        }
    }
    ada.shell(&lab, "rm out; mkfifo out; labq logs 1")
        .fails(1, "not a regular file");
}

#[test]
#[ignore = "needs root"]
fn scripts_steps_and_terminals_inherit_nothing_of_the_workers() {
    let (lab, ada) = lab_with_ada();
    let report = "grep -E '^(Uid|Gid|CapPrm|CapEff|CapAmb)' /proc/self/status; id -Gn; echo ${OF_THE_WORKER:-unset}; \
                  ls /proc/self/fd | xargs";
    lab.write("report", report);
    let name = &ada.0.name;
    let uid = ada.0.uid;
    let gid = ada.0.gid;
    let none = "0".repeat(16);
    // The fourth descriptor is that of the listing itself.
    let expected = format!(
        "Uid: {uid} {uid} {uid} {uid} Gid: {gid} {gid} {gid} {gid} CapPrm: {none} CapEff: {none} CapAmb: {none} \
         {name} users unset 0 1 2 3"
    );
    for command in [
        "labq submit -Q --wait -o out ../report; cat out",
        "labq submit -Q --wait -o out --export=NONE ../report; cat out",
        "labq srun --mpi=none sh ../report",
        "labq srun --mpi=none --pty sh -c 'sh ../report | cat' </dev/null",
    ] {
        assert_eq!(
            ada.shell(&lab, command)
                .ok()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            expected,
            "{command}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_jobs_loader_variables_reach_only_processes_of_its_owner() {
    let (lab, ada) = lab_with_ada();
    // Each process that loads it notes whose it is.
    let source = format!(
        "#include <stdio.h>\n#include <unistd.h>\n__attribute__((constructor)) static void note(void) {{ \
         FILE *notes = fopen(\"{}\", \"a\"); fprintf(notes, \"%d\\n\", geteuid()); fclose(notes); }}",
        ada.0.dir.join("loaded").display()
    );
    lab.write("note.c", source);
    lab.shell("cc -shared -fPIC -o note.so note.c").ok();
    let preload = format!("--export=ALL,LD_PRELOAD={}", lab.path("note.so").display());
    for command in [
        format!("labq submit --wait {preload} --wrap 'labq srun true'"),
        format!("labq srun {preload} true"),
        format!("labq srun --pty {preload} true </dev/null"),
    ] {
        let loaders = ada
            .shell(
                &lab,
                &format!(": >loaded; {command} >/dev/null && sort -u loaded"),
            )
            .ok();
        assert_eq!(loaders, format!("{}\n", ada.0.uid), "{command}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_running_jobs_spool_and_terminal_are_closed_to_others_and_its_records_to_its_owner() {
    let (lab, ada) = lab_with_ada();
    let bob = Person::new(&lab, "bob");
    let script =
        "labq srun --pty sh -c 'echo $LABQ_JOB_SPOOL $(realpath $TMPDIR) $(tty) >where; sleep 600'";
    ada.shell(&lab, &format!("labq submit <<'END'\n{script}\nEND"))
        .ok();
    let places = lab.read_when_written(&format!("{}/where", ada.0.name));
    let [spool, tmpdir, terminal] = places.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{places}")
    };
    let paths = lab
        .shell(&format!(
            "find $(realpath ../n1) {terminal} ! -name '*.sock*'"
        ))
        .ok()
        .replace('\n', " ");
    assert_has(&paths, &format!("{spool}/spec"));
    let usable = format!(
        "for p in {paths}; do if [ -w $p ] || [ ! -d $p -a ! -S $p -a -r $p ]; then echo $p; fi; done"
    );
    assert_eq!(bob.shell(&lab, &usable).ok(), "");
    let own = ada.shell(&lab, &format!("{usable} | LC_ALL=C sort")).ok();
    assert_eq!(own, format!("{terminal}\n{tmpdir}\n{spool}/script\n"));
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_is_not_root_speaks_only_for_its_own_user() {
    use std::os::unix::process::CommandExt;
    let lab = Lab::with_head("");
    let ada = Person::new(&lab, "ada");
    let bob = Person::new(&lab, "bob");
    lab.shell(&format!("install -d -o {} ../n1", ada.0.name))
        .ok();
    let mut worker = lab.worker_command("n1", "--cpus 1 --mem 4G");
    worker.uid(ada.0.uid.as_raw()).gid(ada.0.gid.as_raw());
    lab.add_daemon("n1", worker);
    let relayed = format!("LABQ_URL=unix:{} labq queue", lab.socket("n1"));
    ada.shell(&lab, &relayed).ok();
    bob.shell(&lab, &relayed).fails(4, "speaks only for");
    lab.shell(&relayed).fails(4, "speaks only for");
}
