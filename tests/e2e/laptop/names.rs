//! `last`, and the names of one's own jobs, in place of ids.

use crate::lab::{Lab, Ran, assert_has};

#[test]
fn a_name_is_the_unfinished_job_or_else_the_latest() {
    let lab = Lab::new();
    lab.labq("show last").fails(3, "you have submitted no job");
    lab.output_of("-J train.py", "echo first");
    lab.output_of("-J train.py", "echo second");
    assert_eq!(lab.labq("logs train.py").ok(), "second\n");

    lab.submit("-J train.py --hold", "true");
    lab.output_of("-J train.py", "true");
    lab.submit("-J 1 --hold", "true");
    let ids = ["train.py", "last", "1"].map(|word| lab.job(word)["id"].clone());
    assert_eq!(ids, [3, 5, 1]);

    lab.submit("-J train.py --hold", "true");
    lab.labq("cancel train.py")
        .fails(1, "3 (PENDING), 6 (PENDING)");
    assert_eq!(lab.job("3")["state"], "PENDING");
    lab.labq("cancel missing")
        .fails(3, "not a job id or the name of a job of yours");
    lab.labq("scancel train.py").fails(1, "Invalid job id");
}

#[test]
fn a_command_that_changes_a_job_says_which_it_took() {
    let lab = Lab::new();
    lab.submit("-J prepare --hold", "true");
    lab.submit("-J 'a,b' --hold", "true");
    for (line, said) in [
        ("update prepare time=1h", "prepare is job 1"),
        (
            "submit -J train -d afterok:prepare -- true",
            "prepare is job 1",
        ),
        ("hold last", "last is job 3 (train)"),
        ("cancel a,b", "a,b is job 2"),
        ("release prepare,train", "train is job 3"),
    ] {
        let ran = lab.labq(line);
        assert_has(&ran.stderr, said);
        ran.ok();
    }
    assert_eq!(
        lab.await_state("train", "COMPLETED")["request"]["dependency"],
        "afterok:1"
    );
    assert_eq!(lab.labq("show train").stderr, "");
}

#[test]
fn nobody_elses_job_is_found_by_its_name() {
    let lab = Lab::new();
    lab.submit("-J dev --hold", "true");
    let token = lab.labq("token create --user ada").ok();
    for word in ["dev", "last"] {
        let mut show = lab.labq_command(&format!("show {word}"));
        show.env("LABQ_URL", lab.http())
            .env("LABQ_TOKEN", token.trim());
        assert_eq!(Ran::of(&mut show).status, 3);
    }
}
