use crate::sim::{Sim, machine};
use labq::model::Inventory;

fn mixed_lab() -> Sim {
    let big = Inventory {
        features: vec!["big".into()],
        ..machine(8, "a100", 4)
    };
    Sim::new(&[big, machine(8, "a2000", 2), machine(8, "", 0)])
}

#[test]
fn a_request_lands_where_it_says() {
    for (options, expected) in [
        ("", "n3:1"),
        ("--gpus a100:1 -c 1", "n1:1+1"),
        ("--gpus 2 -c 1", "n1:1+2"),
        ("--gpus 3 --cpus-per-gpu 2", "n1:6+3"),
        ("-C big", "n1:1"),
        ("-x n[2-3]", "n1:1"),
        ("-w n2 --exclusive", "n2:8+2"),
        ("-N 2 --ntasks-per-node 2 -c 3", "n2:6 n3:6"),
        ("-N 2 --gpus-per-node 2 -c 1", "n1:1+2 n2:1+2"),
        ("-N 2-9", "n1:1 n2:1 n3:1"),
        ("-n 24", "n1:8 n2:8 n3:8"),
        ("-n 6 --gpus-per-task 1 -c 1", "n1:4+4 n2:2+2"),
    ] {
        let mut sim = mixed_lab();
        let id = sim.submit(options);
        let shares = sim
            .shares(&id)
            .into_iter()
            .map(|share| match share.gpus.len() {
                0 => format!("{}:{}", share.node, share.cpus),
                gpus => format!("{}:{}+{gpus}", share.node, share.cpus),
            });
        assert_eq!(shares.collect::<Vec<_>>().join(" "), expected, "{options}");
    }
}

#[test]
fn a_large_job_is_not_overtaken_on_what_it_needs() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    for options in ["-c 2", "-c 4", "-c 1"] {
        sim.submit(options);
    }
    assert_eq!(sim.states("1 2 3"), "R PD PD");
    assert_eq!(
        [sim.reason("2").code, sim.reason("3").code],
        ["Resources", "Priority"]
    );
    sim.exit("1", 0);
    assert_eq!(sim.states("2 3"), "R PD");
}

#[test]
fn a_job_that_waits_for_gpus_does_not_hold_up_other_nodes() {
    let mut sim = mixed_lab();
    for options in ["--gpus a100:4", "--gpus a100:4", "-c 8"] {
        sim.submit(options);
    }
    assert_eq!(sim.states("1 2 3"), "R PD R");
}

#[test]
fn memory_is_booked_as_cpus_are() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    for options in ["--mem 10G", "--mem 6G", "--mem 1M"] {
        sim.submit(options);
    }
    assert_eq!(sim.states("1 2 3"), "R R PD");
}

#[test]
fn gpus_alone_wait_for_one_box_if_any_could_hold_them() {
    let mut sim = mixed_lab();
    sim.submit("--gpus 1 -w n1");
    sim.submit("--gpus 1 -w n2");
    sim.submit("--gpus 4 --span-nodes");
    sim.submit("--gpus 2 --span-nodes -w n2");
    assert_eq!(sim.states("3 4"), "PD PD");
    sim.exit("1", 0);
    sim.exit("2", 0);
    let nodes = |id| sim.task(id).attempt.unwrap().node_list();
    assert_eq!([nodes("3"), nodes("4")], ["n1", "n2"]);
}

#[test]
fn gpus_that_no_box_holds_are_split_with_a_notice_but_not_off_a_named_box() {
    let mut sim = mixed_lab();
    let id = sim.submit("--gpus 6 --span-nodes");
    assert_eq!(sim.shares(&id).len(), 2);
    let notice = labq::explain::split_notice(&sim.task(&id).request.resources).unwrap();
    assert!(
        notice.contains("6 GPUs will be on several nodes"),
        "{notice}"
    );
    let refusal = sim
        .try_submit("ada", "--gpus 3 --span-nodes -w n2")
        .unwrap_err();
    assert!(refusal.detail.contains("the most is 2, on n2"), "{refusal}");
}

#[test]
fn a_job_that_needs_a_capability_keeps_off_workers_that_lack_it() {
    let mut sim = Sim::new(&[machine(4, "", 0), machine(4, "", 0)]);
    sim.capabilities.clear();
    sim.connect("n1");
    let needs_it = "--array 0-1 -o own-%a -e shared";
    sim.submit(needs_it);
    assert_eq!(
        [&sim.shares("1_0")[0].node, &sim.shares("1_1")[0].node],
        ["n2", "n2"]
    );
    let plain = sim.submit("-w n1");
    let waiting = sim.submit(&format!("{needs_it} -w n1"));
    assert_eq!(sim.states(&format!("{plain} {waiting}")), "R PD");
    assert!(
        sim.reason(&waiting)
            .text
            .contains("the worker of n1 is too old"),
        "{:?}",
        sim.reason(&waiting)
    );

    sim.capabilities = labq::model::Capability::ALL.into();
    sim.connect("n1");
    assert_eq!(sim.states(&format!("{waiting}_0")), "R");
}
