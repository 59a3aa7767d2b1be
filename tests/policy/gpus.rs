//! Placing by what the cards are, and by what workers see on their boxes.

use crate::sim::{Sim, machine};
use labq::{
    cluster::NodeEvent,
    gpu::short_name,
    model::{Ending, Inventory, Observation, Outcome, Readings, Settings},
};

fn with_cards(cpus: u32, sizes_gib: &[u64]) -> Inventory {
    let mut inventory = machine(cpus, "a100", sizes_gib.len() as u32);
    for (gpu, gib) in inventory.gpus.iter_mut().zip(sizes_gib) {
        gpu.memory_mib = Some(gib << 10);
    }
    inventory
}

fn card_of(sim: &mut Sim, options: &str) -> Vec<u32> {
    let id = sim.submit(options);
    sim.shares(&id)[0].gpus.clone()
}

#[test]
fn models_get_the_names_that_people_use() {
    for (model, name) in [
        ("NVIDIA A100-SXM4-80GB", "a100"),
        ("NVIDIA A100 80GB PCIe", "a100"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA GeForce RTX 4090", "rtx4090"),
        ("NVIDIA GeForce RTX 3080 Ti", "rtx3080ti"),
        ("GeForce GTX 1080 Ti", "gtx1080ti"),
        ("NVIDIA RTX A6000", "a6000"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000ada"),
        ("Tesla V100-PCIE-32GB", "v100"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA TITAN RTX", "titanrtx"),
        ("AMD Instinct MI210", "mi210"),
        ("AMD Radeon RX 7900 XTX", "rx7900xtx"),
        ("AMD gfx90a", "gfx90a"),
        ("", "gpu"),
    ] {
        assert_eq!(short_name(model), name);
    }
}

#[test]
fn slices_fill_a_shared_card_before_they_break_into_an_empty_one() {
    let mut sim = Sim::new(&[with_cards(32, &[24, 24, 24])]);
    let cards = ["16G", "10G", "8G", "10G", "4G"]
        .map(|size| card_of(&mut sim, &format!("--gpu-mem {size}")));
    assert_eq!(cards, [[0], [1], [0], [1], [1]]);
    assert_eq!(card_of(&mut sim, "--gpus 1"), [2]);
}

#[test]
fn a_slice_joins_a_shared_card_on_another_node_rather_than_take_an_empty_one() {
    let mut sim = Sim::new(&[with_cards(8, &[24]), with_cards(8, &[24])]);
    sim.submit("--gpu-mem 6G -w n2");
    let second = sim.submit("--gpu-mem 6G");
    assert_eq!(sim.shares(&second)[0].node, "n2");
}

#[test]
fn whole_cards_are_the_smallest_that_will_do() {
    let mut sim = Sim::new(&[with_cards(32, &[80, 40, 24])]);
    assert_eq!(card_of(&mut sim, "--gpus 1 --gpu-mem 30G"), [1]);
    assert_eq!(card_of(&mut sim, "--gpus 1"), [2]);
    assert!(
        sim.try_submit("ann", "--gpu-mem 81G")
            .unwrap_err()
            .to_string()
            .contains("80G")
    );
}

#[test]
fn jobs_without_gpus_go_to_boxes_without_them_and_leave_idle_cards_their_cores() {
    let settings = Settings {
        kept_cpus_per_gpu: 2,
        kept_memory_per_gpu_mib: 4096,
        ..Settings::default()
    };
    let mut sim = Sim::with_settings(settings, &[with_cards(8, &[24, 24]), machine(4, "", 0)]);
    let ids = [(); 3].map(|()| sim.submit("-c 4"));
    assert_eq!(
        [&sim.shares(&ids[0])[0].node, &sim.shares(&ids[1])[0].node],
        ["n2", "n1"]
    );
    let [one, two] = [(); 2].map(|()| sim.submit("--gpus 1 -c 2 --mem 4G"));
    assert_eq!(sim.states(&format!("{} {one} {two}", ids[2])), "PD R R");
}

#[test]
fn memory_used_outside_jobs_is_subtracted() {
    let mut sim = Sim::new(&[machine(4, "", 0)]);
    let outside = |mib| Observation {
        readings: Readings {
            outside_memory_mib: mib,
            ..Readings::default()
        },
        ..Observation::default()
    };
    sim.hear("n1", NodeEvent::Observation(outside(10 << 10)));
    let fits = sim.submit("--mem 6G");
    let waits = sim.submit("--mem 1G");
    assert_eq!(sim.states(&format!("{fits} {waits}")), "R PD");
    assert!(
        sim.reason(&waits).text.contains("outside labq take 10G"),
        "{:?}",
        sim.reason(&waits)
    );
    sim.hear("n1", NodeEvent::Observation(outside(0)));
    sim.settle();
    assert_eq!(sim.states(&waits), "R");
}

#[test]
fn a_node_that_fails_launches_is_tried_again_after_longer_and_longer_pauses() {
    let mut sim = Sim::new(&[machine(1, "", 0)]);
    let [.., id] = [(); 9].map(|()| sim.submit(""));
    let fail_one = |sim: &mut Sim| {
        let attempt = sim
            .cluster
            .node("n1")
            .unwrap()
            .shares
            .keys()
            .next()
            .copied();
        attempt
            .map(|attempt| {
                sim.report(
                    "n1",
                    Outcome::unmeasured(attempt, Ending::BadNode("disk full".into())),
                )
            })
            .is_some()
    };
    assert_eq!(
        [(); 4].map(|()| fail_one(&mut sim)),
        [true, true, true, false]
    );
    assert!(
        sim.reason(&id).text.contains("disk full"),
        "{:?}",
        sim.reason(&id)
    );
    let mut tried_after = |seconds| {
        sim.pass(seconds);
        fail_one(&mut sim)
    };
    assert_eq!(
        [59, 1, 119, 1].map(&mut tried_after),
        [false, true, false, true]
    );
}

#[test]
fn each_card_comes_with_the_same_part_of_its_box_whatever_else_runs_there() {
    for neighbour in ["--hold", "", "-c 4"] {
        let mut sim = Sim::new(&[machine(32, "a100", 4)]);
        sim.submit(neighbour);
        for _ in 0..4 {
            let id = sim.submit("--gpus 1");
            let share = &sim.shares(&id)[0];
            assert_eq!(
                (share.cpus, share.memory_mib),
                (7, 28 << 10),
                "beside {neighbour:?}"
            );
        }
    }
}

#[test]
fn a_card_is_as_large_as_it_is_sold_and_no_larger() {
    for (model, mib, sold_gib) in [
        ("L40S", 46068, 48),
        ("L4", 23034, 24),
        ("A10", 23028, 24),
        ("T4", 15360, 16),
        ("T4 on driver 470", 15109, 16),
        ("RTX 2080 Ti", 11264, 11),
        ("RTX 4090", 24564, 24),
        ("A100", 40960, 40),
        ("H100", 81559, 80),
        ("H100 NVL", 95830, 94),
    ] {
        let mut inventory = machine(8, "gpu", 1);
        inventory.gpus[0].memory_mib = Some(mib);
        inventory.gpus[0].reserved_memory_mib = Some(300);
        let mut sim = Sim::new(&[inventory]);
        for count in ["--gpus 1", ""] {
            let mut ask = |gib| sim.try_submit("ada", &format!("{count} --gpu-mem {gib}G"));
            assert!(ask(sold_gib + 1).is_err(), "{model}");
            let id = ask(sold_gib).expect(model);
            assert_eq!(
                sim.shares(&id)[0].gpu_memory_mib,
                None,
                "{model} is given whole"
            );
            sim.exit(&id, 0);
        }
    }
}

#[test]
fn unified_memory_is_booked_once_from_the_ram() {
    let mut spark = machine(20, "gb10", 1);
    spark.memory_mib = 114 << 10;
    spark.gpus[0].unified_memory = true;
    spark.gpus[0].memory_mib = Some(120 << 10);
    spark.gpus[0].reserved_memory_mib = Some(6 << 10);
    let mut sim = Sim::new(&[spark]);
    for (options, booked_gib) in [
        ("--gpu-mem 57G", 57),
        ("--gpu-mem 40G --mem 8G", 48),
        ("--gpus 1 --gpu-mem 40G --mem 8G", 48),
        ("--gpu-mem 128G", 114),
    ] {
        let id = sim.submit(options);
        assert_eq!(sim.shares(&id)[0].memory_mib, booked_gib << 10, "{options}");
        sim.exit(&id, 0);
    }
    assert!(sim.try_submit("ada", "--gpu-mem 80G --mem 80G").is_err());
}

#[test]
fn a_job_for_any_gpu_takes_a_mig_instance_last() {
    let mut split = with_cards(16, &[10, 10]);
    for gpu in &mut split.gpus {
        gpu.parent_uuid = Some("GPU-0".into());
    }
    let mut sim = Sim::new(&[split, with_cards(16, &[80])]);
    for node in ["n2", "n1"] {
        let id = sim.submit("--gpus 1");
        assert_eq!(sim.shares(&id)[0].node, node);
    }
    assert!(sim.try_submit("ada", "--gpus 2").is_err());
}

#[test]
fn outside_memory_does_not_keep_a_job_for_all_cards_waiting() {
    let mut sim = Sim::new(&[machine(2, "a100", 2)]);
    let whole_mib = sim.cluster.node("n1").unwrap().node.inventory.memory_mib;
    let mut observation = labq::model::Observation::default();
    observation.readings.outside_memory_mib = whole_mib / 4;
    sim.hear("n1", labq::cluster::NodeEvent::Observation(observation));
    let id = sim.submit("--gpus 2");
    let share = &sim.task(&id).attempt.expect("it has started").allocation[0];
    assert_eq!(share.memory_mib, whole_mib - whole_mib / 4);
}
