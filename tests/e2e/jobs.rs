//! What a job gets, and how it ends.

use crate::lab::{Lab, Ran, assert_has, is_alive, own_user, until};
use serde_json::json;

#[test]
fn a_job_has_its_submitters_folder_variables_arguments_and_umask() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "printf '%s|' \"$PWD\" \"$COLOUR\" \"${LABQ_TOKEN-none}\" \"$(umask)\" \"$@\"; cat",
    );
    lab.write("input", "fed");
    let token = lab.labq("token create").ok();
    let submit =
        "labq submit --wait -i input -o deep/er/%x-%j.log job.sh 'two words' --flag '$HOME'";
    lab.shell(&format!(
        "umask 027; COLOUR='dark red' LABQ_TOKEN={} {submit}",
        token.trim()
    ))
    .ok();
    let expected = format!(
        "{}|dark red|none|0027|two words|--flag|$HOME|fed",
        lab.path("").display()
    );
    assert_eq!(lab.read("deep/er/job.sh-1.log"), expected);
    assert_eq!(lab.get("jobs/1/environment").get("LABQ_TOKEN"), None);
}

#[test]
fn a_bare_script_runs_at_home_with_the_login_environment() {
    let lab = Lab::new();
    lab.write(".profile", "export FROM_PROFILE=yes");
    lab.call("POST", "jobs", "echo $USER $PWD $HOME $FROM_PROFILE")
        .json();
    lab.await_state("1", "COMPLETED");
    assert_eq!(
        lab.read("slurm-1.out"),
        format!(
            "{} {home} {home} yes\n",
            own_user(),
            home = lab.path("").display()
        )
    );
}

#[test]
fn an_array_runs_the_login_profile_once_and_the_next_job_runs_it_again() {
    let lab = Lab::new();
    let profile = |value| format!("echo $PWD >>~/runs; export FROM_PROFILE='{value}'");
    lab.write(".profile", profile("two\nlines=2"));
    let script = "echo \"$FROM_PROFILE $SLURM_ARRAY_TASK_ID\"";
    lab.call("POST", "jobs?array=1-20&chdir=/&output=~/%25A-%25a", script)
        .json();
    lab.await_state("1", "COMPLETED");
    for index in 1..=20 {
        assert_eq!(
            lab.read(&format!("1-{index}")),
            format!("two\nlines=2 {index}\n")
        );
    }
    let home = lab.path("").components().collect::<std::path::PathBuf>();
    assert_eq!(lab.read("runs"), format!("{}\n", home.display()));

    lab.write(".profile", profile("mended"));
    lab.labq("requeue 1_3").ok();
    until("the task has run again", || {
        lab.read("1-3").ends_with("mended 3\n")
    });
    let next = lab
        .call("POST", "jobs?array=1-2&output=next-%25a", script)
        .json();
    lab.await_state(&next["id"].to_string(), "COMPLETED");
    assert_eq!(lab.read("next-2"), "mended 2\n");
    assert_eq!(lab.read("runs").lines().count(), 3);
    until("the spool has no login environment", || {
        lab.shell("find . -name 'login-*'").ok().is_empty()
    });
}

#[test]
fn a_job_that_waits_for_a_slow_profile_says_so() {
    let lab = Lab::new();
    lab.write(".profile", "until [ -e ~/go ]; do sleep 0.05; done");
    lab.call("POST", "jobs", "echo >began; sleep 600").json();
    lab.await_reason("1", "waits for the login profile");
    lab.write("go", "");
    lab.read_when_written("began");
    lab.await_job("1", |job| {
        job["state"] == "RUNNING" && job["reason"].is_null()
    });
}

#[test]
fn directives_fields_and_parameters_are_one_table_in_which_the_last_wins() {
    let lab = Lab::new();
    let script = "#!/bin/sh\n#SBATCH -c 4 --mem=1G -J first --hold\n#LABQ --time 2h\ntrue\n";
    let body = json!({ "script": script, "cpus_per_task": 3, "name": "second" }).to_string();
    let job = lab.call("POST", "jobs?cpus-per-task=2", body).json();
    let seen = ["cpus", "memory_mib", "name", "time_limit"].map(|field| job[field].clone());
    assert_eq!(seen, [json!(2), json!(1024), json!("second"), json!(7200)]);
    let id = lab.submit("--mem-per-cpu 100M", script);
    assert_eq!(lab.job(&id)["memory_mib"], 400);
}

#[test]
fn a_job_that_names_no_memory_gets_its_proportional_share() {
    let lab = Lab::new();
    assert_eq!(lab.output_of("-c 3", "echo $LABQ_JOB_MEMORY_MIB"), "3072\n");
}

#[test]
fn wait_returns_the_exit_status_and_a_signal_counts_as_in_a_shell() {
    let lab = Lab::new();
    lab.labq("submit --wait -- sh -c 'exit 42'")
        .fails(42, "FAILED: it exited with status 42");
    lab.labq("submit --wait --wrap 'kill -ABRT $$'")
        .fails(134, "SIGABRT");
    assert_has(
        lab.labq("submit --wait -- true").stderr,
        "After Ctrl-C it goes on",
    );
    assert_eq!(
        (&lab.job("2")["exit_code"], &lab.job("2")["signal"]),
        (&json!(134), &json!(6))
    );
}

#[test]
fn a_launch_error_names_the_path_and_the_cause() {
    let lab = Lab::new();
    lab.write("file", "");
    for (options, script, path, cause) in [
        (
            "--chdir /no/such",
            "true",
            "/no/such",
            "a copy of it with --snapshot",
        ),
        ("-o file/log", "true", "file/log", "exists"),
        ("-i absent", "true", "absent", "No such file"),
        ("", "#!/no/python\n1", "/no/python", "No such file"),
    ] {
        let job = lab.await_state(&lab.submit(options, script), "FAILED");
        assert_has(&job["reason"]["text"], path);
        assert_has(&job["reason"]["text"], cause);
    }
}

#[test]
fn a_job_is_warned_and_then_ended_at_its_time_limit() {
    let lab = Lab::new();
    let id = lab.submit(
        "--time 4s --signal B:USR1@1",
        "trap 'echo warned' USR1; while :; do sleep 600 & wait; done",
    );
    assert_has(
        &lab.await_state(&id, "TIMEOUT")["reason"]["text"],
        "time limit of 4s",
    );
    assert_has(lab.read("slurm-1.out"), "warned");
}

#[test]
fn cancelling_ends_a_setsid_child_that_ignores_term() {
    let lab = Lab::new();
    let script = "trap 'echo term >saw; exit' TERM
        (setsid bash -c 'trap \"\" TERM; echo $$ >pid; exec sleep 600' &)
        sleep 600 & wait";
    let id = lab.submit("", script);
    let pid = lab.read_when_written("pid");
    assert!(is_alive(&pid));
    lab.labq(&format!("cancel {id}")).ok();
    assert_eq!(lab.await_state(&id, "CANCELLED")["ended_by"], own_user());
    assert!(!is_alive(&pid));
    assert_eq!(lab.read("saw"), "term\n");
    lab.labq(&format!("cancel {id}")).fails(1, "already ended");
}

#[test]
fn cancelling_by_name_or_all_at_once_takes_only_ones_own_jobs() {
    let lab = Lab::with_head("");
    let token = lab.labq("token create --user ada").ok();
    let mut as_ada = lab.labq_command("submit --parsable --hold -J sweep -- true");
    let hers = Ran::of(as_ada.env("LABQ_TOKEN", token.trim())).ok();
    lab.add_worker("n1", "--cpus 1 --mem 1G");
    let running = lab.submit("-J sweep", "sleep 600");
    lab.await_state(&running, "RUNNING");
    let array = lab.submit("--array 1-3 -J sweep", "true");
    let other = lab.submit("--hold -J other", "true");

    lab.labq("cancel").fails(2, "required");
    lab.labq("cancel --name ''").fails(2, "give a job's name");
    lab.labq("cancel --mine 1").fails(2, "cannot be used with");
    assert_has(
        lab.labq("cancel --name swep").ok(),
        "No waiting or running job of yours matches",
    );
    assert_eq!(
        lab.labq("cancel --name sweep").ok(),
        format!("Cancelled job {array} (3 tasks)\nCancelled job {running}\n")
    );
    lab.await_state(&running, "CANCELLED");
    assert_eq!(
        lab.labq("cancel --mine --state running --json").json(),
        json!([])
    );
    assert_eq!(
        lab.labq("cancel --mine").ok(),
        format!("Cancelled job {other}\n")
    );
    assert_eq!(lab.job(hers.trim())["state"], "PENDING");
}

#[test]
fn cancelling_all_ones_jobs_passes_over_one_that_ends_meanwhile() {
    let lab = Lab::new();
    let older = lab.submit("--hold --kill-on-invalid-dep yes", "true");
    let younger = lab.submit("--hold", "true");
    lab.labq(&format!("update {older} dependency=afterok:{younger}"))
        .ok();
    assert_eq!(
        lab.labq("cancel --mine").ok(),
        format!("Cancelled job {younger}\n")
    );
    assert_eq!(lab.job(&older)["state"], "CANCELLED");
}

#[test]
fn what_a_script_leaves_running_is_ended_with_it() {
    let lab = Lab::new();
    lab.output_of("", "setsid sleep 600 & echo $! >pid");
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn signals_reach_the_script_and_a_requeue_keeps_earlier_output() {
    let lab = Lab::new();
    let id = lab.submit(
        "-o out",
        "trap 'echo USR2' USR2; echo try $LABQ_JOB_ATTEMPT; while :; do sleep 600 & wait; done",
    );
    lab.read_when_written("out");
    lab.labq(&format!("signal --batch USR2 {id}")).ok();
    until("the signal arrives", || lab.read("out").contains("USR2"));
    lab.labq(&format!("requeue {id}")).ok();
    until("it has started again", || lab.read("out").contains("try 2"));
    assert!(lab.read("out").starts_with("try 1\nUSR2\n"));
    let events = lab.job(&id)["events"].clone();
    let kinds: Vec<_> = events
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["kind"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds,
        [
            "submitted",
            "started",
            "signalled",
            "stopping",
            "requeued",
            "started"
        ]
    );
}

#[test]
fn holds_and_dependencies_say_why_a_job_waits() {
    let lab = Lab::new();
    let first = lab.submit("--hold", "exit 1");
    let [ok, not_ok] =
        ["afterok", "afternotok"].map(|kind| lab.submit(&format!("-d {kind}:{first}"), "true"));
    assert_has(lab.labq("queue").ok(), "`labq release 1` lets it start");
    assert_eq!(
        lab.job(&ok)["reason"]["text"],
        "waiting for job 1 to succeed"
    );
    lab.labq(&format!("release {first}")).ok();
    lab.await_state(&not_ok, "COMPLETED");
    assert_has(
        lab.labq(&format!("show {ok}")).ok(),
        "can never be met: job 1 did not succeed",
    );
}

#[test]
fn a_job_can_submit_another() {
    let lab = Lab::new();
    let output = lab.output_of(
        "--array 5",
        "labq submit -Q --wait -o inner --wrap 'echo $LABQ_JOB_ID ${LABQ_ARRAY_INDEX-no}'",
    );
    assert_eq!(
        (output.as_str(), lab.read("inner").as_str()),
        ("", "2 no\n")
    );
}

#[test]
fn a_repeated_submission_with_a_key_is_stored_once() {
    let lab = Lab::with_head("");
    let send = |script: &str| {
        let mut curl = lab.command("curl");
        curl.args([
            "--unix-socket",
            &lab.socket("head"),
            "-H",
            "Idempotency-Key: k",
            "--data-binary",
            script,
        ]);
        crate::lab::Reply::of(curl.arg("http://labq/api/v1/jobs"), b"")
    };
    assert_eq!(send("echo a").json()["id"], 1);
    lab.kill("head");
    lab.start("head");
    assert_eq!(send("echo a").json()["id"], 1);
    send("echo b").refused(409, "another job, 1");
    assert_eq!(lab.get("jobs")["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn listings_filter_and_page() {
    let lab = Lab::with_head("");
    for name in ["a", "b", "a", "a"].iter() {
        lab.submit(&format!("-J {name}"), "true");
    }
    lab.labq("cancel 3").ok();
    let ids = |page: &serde_json::Value| {
        page["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].clone())
            .collect::<Vec<_>>()
    };
    let first = lab.get("jobs?name=a&limit=2");
    let second = lab.get(&format!(
        "jobs?name=a&limit=2&after={}",
        first["next"].as_str().unwrap()
    ));
    assert_eq!([ids(&first), ids(&second)], [vec![4, 3], vec![1]]);
    assert!(second["next"].is_null());
    assert_eq!(ids(&lab.get("jobs?state=finished")), [3]);
    assert!(ids(&lab.get("jobs?user=x'%20OR%201=1--")).is_empty());
}

#[test]
fn logs_are_read_by_offset_and_followed_through_a_restart_of_the_head() {
    let lab = Lab::new();
    let id = lab.submit(
        "-e errors",
        "echo one; echo oops >&2; until [ -e go ]; do sleep 0.05; done; echo two; printf three",
    );
    let followed = std::thread::scope(|scope| {
        let mut follow = lab.command("bash");
        let follower =
            scope.spawn(move || Ran::of(follow.args(["-c", "labq logs -f 1 | tee seen"])).ok());
        assert_eq!(lab.read_when_written("seen"), "one\n");
        lab.kill("head");
        lab.write("go", "");
        lab.start("head");
        follower.join().unwrap()
    });
    assert_eq!(followed, "one\ntwo\nthree");
    for (query, expected) in [
        ("offset=4&limit=3", "two"),
        ("offset=-5", "three"),
        ("offset=99", ""),
        ("stderr=true", "oops\n"),
    ] {
        assert_eq!(
            lab.call("GET", &format!("jobs/{id}/log?{query}"), "").body,
            expected
        );
    }
    assert_eq!(lab.labq(&format!("logs -n 2 {id}")).ok(), "two\nthree");
}

#[test]
fn a_log_that_is_no_regular_file_is_refused() {
    let lab = Lab::new();
    lab.await_state(&lab.submit("-o out", "rm out; mkfifo out"), "COMPLETED");
    lab.labq("logs 1").fails(1, "not a regular file");
}
