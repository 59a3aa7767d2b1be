//! Tests on real NVIDIA cards, of what the mock stands in for.

use super::mock::{await_states, gpus, head, wait_for};
use crate::lab::{assert_has, eventually};

/// Takes 1G of the first card that CUDA shows, and keeps it until `done` exists.
const ALLOCATE: &str = r#"
import ctypes, os, time
cuda = ctypes.CDLL("libcuda.so.1")
context, pointer, count = ctypes.c_void_p(), ctypes.c_ulonglong(), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value == 1
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0 and cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(1 << 30)) == 0
while not os.path.exists("done"):
    time.sleep(0.05)
"#;

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn real_gpu_is_found_lent_and_watched() {
    let lab = head();
    lab.add_worker("n1", "");
    lab.write("allocate.py", ALLOCATE);
    let listed = lab
        .shell("nvidia-smi --query-gpu=uuid --format=csv,noheader")
        .ok();
    let idle = vec!["free"; listed.lines().count()].join(" ");
    let found = await_states(&lab, &idle);
    assert!(
        found
            .iter()
            .map(|gpu| gpu["uuid"].as_str().unwrap())
            .eq(listed.lines()),
        "{found:?}"
    );

    let id = lab.submit(
        "--gpus 1",
        &format!("python3 allocate.py && {}", wait_for("done")),
    );
    let in_use = |gpu: &serde_json::Value| gpu["used_memory_mib"].as_u64() >= Some(1024);
    let card = eventually("the job's memory is seen", || {
        gpus(&lab).into_iter().find(in_use)
    });
    assert_eq!(card["jobs"][0]["label"], id.as_str());
    lab.write("done", "");
    lab.await_state(&id, "COMPLETED");
    await_states(&lab, &idle);

    // With the filter, not even a job that forgets the variable gets at a card.
    let is_filtered = lab.get("nodes/n1")["enforcement"]["limits"]
        .to_string()
        .contains("gpus");
    let forget = if is_filtered {
        "unset CUDA_VISIBLE_DEVICES;"
    } else {
        ""
    };
    assert_has(
        lab.output_of("", &format!("{forget} python3 allocate.py 2>&1 || true")),
        "AssertionError",
    );

    std::fs::remove_file(lab.path("done")).unwrap();
    let mut outsider = lab
        .command("python3")
        .arg("allocate.py")
        .env("CUDA_VISIBLE_DEVICES", "0")
        .spawn()
        .unwrap();
    eventually("the outside process is seen", || {
        gpus(&lab).into_iter().find(|gpu| gpu["state"] == "outside")
    });
    lab.write("done", "");
    assert!(outsider.wait().unwrap().success());
    await_states(&lab, &idle);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn real_gpu_passes_the_doctors_test() {
    let lab = head();
    lab.add_worker("n1", "");
    let report = lab.labq("doctor n1 --gpu-test").stdout;
    for finding in [
        "its results are right",
        "over its slice|more than its slice",
    ] {
        let is_ok = |line: &str| {
            line.starts_with("ok") && finding.split('|').any(|part| line.contains(part))
        };
        assert!(
            report
                .lines()
                .skip_while(|line| !line.contains("GPU test"))
                .any(is_ok),
            "{report}"
        );
    }
}
