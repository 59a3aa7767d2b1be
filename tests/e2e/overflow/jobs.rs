//! Forwarded jobs as their owner sees them.

use super::campus::Campus;
use crate::lab::{assert_has, until};

#[test]
#[ignore = "needs root and Slurm"]
fn a_full_lab_overflows_a_sweep_and_its_results_come_home() {
    let campus = Campus::new(
        17410,
        "overflow_after = \"2s\"\nsetup = [\"export PLACE=campus\"]",
    );
    let lab = &campus.lab;
    campus
        .shell(
            r#"mkdir project && cd project && echo old >kept && echo old >changed && echo old >removed && echo one >first && echo two >second
            printf '#!/bin/sh\n#SBATCH -t 5\n[ "$PLACE" ] || exec sleep 600\nmkdir out; echo $1 >"out/a b"; echo new >changed; rm removed; mv first second
            echo "$PLACE $1 $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT $(cat kept)"\n' >train.sh
            labq submit --overflow campus --snapshot --grid lr=1,2,3 train.sh {lr}"#,
        )
        .ok();
    lab.await_state("1_0", "RUNNING");
    for task in ["1_1", "1_2"] {
        assert_eq!(
            lab.await_state(task, "COMPLETED")["remote"]["cluster"],
            "campus"
        );
    }
    assert!(lab.job("1_0")["remote"].is_null());
    assert_eq!(campus.shell("labq logs 1_2").ok(), "campus 3 2/3 old\n");
    let pulled =
        campus.shell("labq pull 1_1 >&2 && cd results-1/1 && grep -r . | grep -v slurm- | sort");
    assert_eq!(pulled.ok(), "changed:new\nout/a b:2\nsecond:one\n");

    let id = campus.remote_id("1_1");
    assert_has(
        lab.labq("show 1_1").ok(),
        &format!("campus as job {id}, followed from n1"),
    );
    assert_eq!(
        campus
            .slurm
            .shell(&format!("squeue -h -t all -j {id} -o %l"))
            .ok(),
        "5:00\n"
    );
    let report = lab.labq("report --json").json();
    assert_eq!(report["total"]["started"], 1);
    assert_eq!(report["other_clusters"][0]["key"], "campus");
    assert_eq!(
        lab.labq("report --json --cluster campus").json()["total"]["ended"],
        2
    );
    assert_eq!(campus.jobs_there(), 2);
}

#[test]
#[ignore = "needs root and Slurm"]
fn logs_exit_codes_cancels_and_dependencies_work() {
    let campus = Campus::new(17420, "gpu_types = { big = \"a100\" }");
    let lab = &campus.lab;
    let first = campus.submit(
        "-M campus --gpus big:2 --wrap 'echo one; until [ -e go ]; do sleep 0.1; done; echo two'",
    );
    let next = campus.submit(&format!("-d afterok:{first} --wrap true"));
    let _follower = lab.background(&format!(
        "sh -c 'labq logs -f {first} >followed; touch ended'"
    ));
    assert_eq!(lab.read_when_written("followed"), "one\n");
    let job = lab.await_state(&first, "RUNNING");
    assert_eq!(
        (&job["gpus"], &job["remote"]["nodes"]),
        (&2.into(), &"n1".into())
    );
    assert_has(lab.labq("queue").ok(), "on campus as job 1");
    assert_eq!(lab.get("nodes")["nodes"][0]["state"], "idle");
    assert_eq!(lab.job(&next)["state"], "PENDING");
    campus.shell_there("touch go");
    assert_eq!(lab.await_state(&next, "COMPLETED")["nodes"], "n1");
    until("the follower ends", || lab.path("ended").exists());
    assert_eq!(lab.read("followed"), "one\ntwo\n");

    let failing =
        campus.submit("-M campus -e errors --retries 1 --wrap 'seq 200000; echo bad >&2; exit 7'");
    let endless = campus.submit("-M campus --wrap 'sleep 600'");
    let held = campus.submit("-M campus --sbatch-arg=--hold --wrap true");
    assert_eq!(campus.shell(&format!("labq wait {failing}")).status, 7);
    assert_eq!(
        campus
            .shell(&format!("labq logs {failing} | grep -c '^[0-9]'"))
            .ok(),
        "400000\n"
    );
    assert_eq!(campus.shell("grep -c bad errors").ok(), "2\n");
    lab.await_reason(&held, "in the queue of campus, whose reason is JobHeld");
    assert_eq!(lab.job(&held)["state"], "PENDING");
    lab.await_state(&endless, "RUNNING");
    campus.shell(&format!("labq cancel {endless} {held}")).ok();
    for job in [endless, held] {
        lab.await_state(&job, "CANCELLED");
        campus.await_remote_state(&campus.remote_id(&job), "CANCELLED");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn text_stays_text_and_refusals_are_shown() {
    let campus = Campus::new(17430, "sbatch_args = [\"--partition=gpu\"]");
    let lab = &campus.lab;
    let odd = r#"a b'c"$(touch pwned)`id`\n!é;*"#;
    campus.lab.write("odd", odd);
    let odd_path = lab.path("odd").display().to_string();
    let read = format!("odd=$(cat {odd_path})");
    campus.shell_there(&format!("{read}; mkdir \"$odd\""));
    let submitted = campus.shell(&format!(
        r#"{read}; mkdir -p .config/labq && printf '[clusters.campus]\nsbatch_args = ["--account=mine"]\nsetup = ["export OWN=1"]' >.config/labq/clusters.toml
        echo 'printf "%s\n" "$1" "$2" "$SLURM_JOB_NAME" "${{PWD##*/}}" "$GIVEN" "$SECRET$OWN $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT"' >job.sh
        mkdir "$odd"; cd "$odd"; SECRET=x GIVEN=$odd labq submit -M campus -J "$odd" --export=ALL,GIVEN ../job.sh "$odd" $'1\n2'"#
    ));
    submitted.ok();
    lab.await_state("1", "COMPLETED");
    let expected = format!("{odd}\n1\n2\n{odd}\n{odd}\n{odd}\n1 gpu mine\n");
    assert_eq!(campus.shell("labq logs 1").ok(), expected);
    assert_eq!(campus.shell_there("find . -name pwned"), "");

    let refused = campus.submit("-M campus -p nowhere --wrap true");
    let reserved = campus.submit("-M campus --reservation none-such --wrap true");
    assert_has(
        &lab.await_state(&reserved, "FAILED")["reason"],
        "reservation is invalid",
    );
    let reason = lab.await_state(&refused, "FAILED")["reason"]["text"].to_string();
    assert_has(&reason, "invalid partition specified: nowhere");
    assert_has(&reason, "Batch job submission failed");
    let lost = campus.submit("-M campus -D /no/such --wrap true");
    assert_has(
        &lab.await_state(&lost, "FAILED")["reason"],
        "it has no folder /no/such",
    );

    // The lab need not have the folder.
    let folder = campus.shell_there("mkdir only-there && chmod 700 . && cd only-there && pwd");
    let far = campus.submit(&format!(
        "-M campus -D {0} -o {0}/log --wrap pwd",
        folder.trim()
    ));
    lab.await_state(&far, "COMPLETED");
    assert_eq!(campus.shell(&format!("labq logs {far}")).ok(), folder);
}

#[test]
#[ignore = "needs root and Slurm"]
fn without_a_login_a_job_waits_for_one() {
    let campus = Campus::new(17440, "");
    assert_eq!(
        campus
            .shell("labq cluster check campus")
            .ok()
            .matches("ok ")
            .count(),
        7
    );
    // As a second factor does, a passphrase needs a person.
    campus
        .shell("ssh-keygen -q -p -P '' -N secret -f .ssh/id_ed25519; printf '#!/bin/sh\\necho secret' >ask; chmod +x ask")
        .ok();
    let check = campus.shell("labq cluster check campus");
    assert_eq!(check.status, 1);
    assert_has(check.stdout, "run `labq cluster login campus`");
    let job = campus.submit("-M campus --wrap 'echo there'");
    campus
        .lab
        .await_reason(&job, "run `labq cluster login campus` on n1");
    assert_eq!(campus.lab.job(&job)["state"], "PENDING");
    campus
        .shell("SSH_ASKPASS=$PWD/ask SSH_ASKPASS_REQUIRE=force labq cluster login campus")
        .ok();
    campus.lab.await_state(&job, "COMPLETED");
    assert_eq!(campus.shell(&format!("labq logs {job}")).ok(), "there\n");
}
