use crate::sim::{Sim, control_command, machine};
use labq::{
    cluster::Action,
    model::{Change, Code},
};

fn sim() -> Sim {
    Sim::new(&[machine(32, "", 0)])
}

#[test]
fn each_kind_follows_the_other_jobs_fate_whether_submitted_before_or_after_it() {
    for (code, expected) in [(0, "R R PD R"), (1, "R PD R R")] {
        let mut sim = sim();
        sim.submit("--hold");
        let kinds = ["after", "afterok", "afternotok", "afterany"];
        for kind in kinds.iter() {
            sim.submit(&format!("-d {kind}:1"));
        }
        assert_eq!(sim.states("2 3 4 5"), "PD PD PD PD");
        sim.act("ada", "1", Action::Release).unwrap();
        assert_eq!(sim.states("2 3 4 5"), "R PD PD PD");
        sim.restart_head();
        sim.exit("1", code);
        for kind in kinds.iter() {
            sim.submit(&format!("-d {kind}:1"));
        }
        assert_eq!(
            [sim.states("2 3 4 5"), sim.states("6 7 8 9")],
            [expected; 2]
        );
        assert_eq!(
            sim.reason(if code == 0 { "4" } else { "3" }).code,
            "DependencyNeverSatisfied"
        );
    }
}

#[test]
fn requeueing_the_failed_job_revives_those_that_wait_for_it() {
    let mut sim = sim();
    sim.submit("");
    sim.submit("-d afterok:1");
    sim.submit("-d afterok:1 --kill-on-invalid-dep yes");
    sim.exit("1", 1);
    assert_eq!(sim.states("2 3"), "PD CA");
    sim.act(
        "ada",
        "1",
        Action::Requeue {
            hold: false,
            from: None,
        },
    )
    .unwrap();
    assert_eq!(sim.reason("2").code, "Dependency");
    sim.exit("1", 0);
    assert_eq!(sim.states("2"), "R");
}

#[test]
fn commas_need_all_and_question_marks_any() {
    let mut sim = sim();
    for options in ["", "", "-d afterok:1,afterok:2", "-d afterok:1?afterok:2"] {
        sim.submit(options);
    }
    sim.exit("2", 0);
    assert_eq!(sim.states("3 4"), "PD R");
    sim.exit("1", 0);
    assert_eq!(sim.states("3"), "R");
}

#[test]
fn aftercorr_pairs_the_indices_of_two_arrays() {
    let mut sim = sim();
    sim.submit("--array 0-2");
    sim.exit("1_0", 0);
    let next = sim.submit("--array 0-2 -d aftercorr:1");
    let all = format!("{next}_0 {next}_1 {next}_2");
    assert_eq!(sim.states(&all), "R PD PD");
    sim.exit("1_2", 0);
    sim.exit("1_1", 1);
    assert_eq!(sim.states(&all), "R PD R");
    assert_eq!(
        sim.reason(&format!("{next}_1")).code,
        "DependencyNeverSatisfied"
    );
    assert_eq!(
        sim.try_submit("ada", "--array 0-3 -d aftercorr:1")
            .unwrap_err()
            .code,
        Code::BadDependency
    );
}

#[test]
fn a_singleton_waits_for_its_users_earlier_jobs_of_that_name() {
    let mut sim = sim();
    for (user, name) in [
        ("ada", "a"),
        ("ada", "a"),
        ("ada", "a"),
        ("bob", "a"),
        ("ada", "b"),
    ] {
        sim.try_submit(user, &format!("-J {name} -d singleton"))
            .unwrap();
    }
    assert_eq!(sim.states("1 2 3 4 5"), "R PD PD R R");
    sim.exit("1", 1);
    assert_eq!(sim.states("2 3"), "R PD");
}

#[test]
fn times_hold_to_the_second() {
    let mut sim = sim();
    for options in [
        "",
        "-d after:1+2",
        "--begin now+120",
        "--hold --time 1 --deadline now+180",
    ] {
        sim.submit(options);
    }
    sim.pass(119);
    assert_eq!(sim.states("2 3 4"), "PD PD PD");
    sim.pass(1);
    assert_eq!(sim.states("2 3 4"), "R R DL");
}

#[test]
fn only_an_admin_releases_an_admins_hold() {
    let mut sim = sim();
    sim.submit("--begin now+60");
    sim.act("admin", "1", Action::Hold { for_owner: false })
        .unwrap();
    sim.pass(60);
    assert_eq!(
        sim.act("ada", "1", Action::Release).unwrap_err().code,
        Code::Forbidden
    );
    sim.act("admin", "1", Action::Release).unwrap();
    assert_eq!(sim.states("1"), "R");
}

#[test]
fn the_end_of_one_of_many_awaited_jobs_writes_only_its_term() {
    let mut sim = sim();
    let ids = Vec::from_iter((0..5).map(|_| sim.submit("--hold")));
    let waiting = sim.submit(&format!("-d afterany:{}", ids.join(":")));
    sim.apply(control_command(
        "ada",
        ids[1].parse().unwrap(),
        Action::Cancel,
    ))
    .unwrap();
    let changes = sim.cluster.take_changes();
    let is_its_row = |change: &Change| matches!(change, Change::Task { task, .. } if task.id.to_string() == waiting);
    assert!(!changes.iter().any(is_its_row), "{changes:?}");
    sim.store.write(&changes).unwrap();

    sim.restart_head();
    assert_eq!(
        sim.reason(&waiting).text,
        "waiting for job 1 to end and job 3 to end and job 4 to end and 1 more"
    );
    for id in ["1", "3", "4", "5"] {
        sim.act("ada", id, Action::Cancel).unwrap();
    }
    assert_eq!(sim.states(&waiting), "R");
}
