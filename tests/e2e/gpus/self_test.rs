//! `labq doctor --gpu-test`, on a mock of libcuda.

use super::mock::*;
use crate::lab::assert_has;

#[test]
fn each_free_card_is_tried_whole_and_in_a_slice_and_nothing_is_left_behind() {
    let mut all = cards(3);
    all[1].model = "NVIDIA A100-SXM4-80GB";
    all[1].memory_mib = 81920;
    let (lab, driver) = lab_with(&all);
    lab.labq("node drain n1 --gpu 2").ok();
    let ran = driver.gpu_test(&lab);
    let report: Vec<&str> = ran.stdout.split_whitespace().collect();
    let report = report.join(" ");
    for card in [0, 1] {
        for finding in [
            "computes, and its results are right",
            "its job sees no other card",
            "its job is measured with 257M and 90% load",
            "a job that goes over its slice is ended",
        ] {
            assert_has(&report, &format!("ok GPU {card} {finding}"));
        }
    }
    assert_has(&report, "CUDA driver 12.8");
    assert_has(&report, "FIX GPU 2 was not tested, since it is drained");
    assert_eq!(ran.status, 1);
    assert_eq!(lab.labq("queue --json").json(), serde_json::json!([]));
    assert_eq!(lab.shell("ls -A").ok(), "");
}

#[test]
fn what_is_wrong_with_a_card_is_named() {
    let (lab, driver) = lab_with(&cards(1));
    for (file, finding) in [
        (
            "unfiltered",
            "its job sees 1 with its variables, and 2 without them",
        ),
        ("miscounts", "1 of 262144 results were wrong"),
        ("no_device", "cuInit failed with 100 (CUDA_ERROR_NO_DEVICE)"),
    ] {
        driver.put(file, "");
        let ran = driver.gpu_test(&lab);
        assert_has(&ran.stdout, finding);
        assert_eq!(ran.status, 1);
    }
}
