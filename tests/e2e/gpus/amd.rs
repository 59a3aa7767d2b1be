//! AMD's cards, on a made-up sysfs in the form that the kernel's driver gives it.

use super::mock::*;
use crate::{
    lab::{Lab, Ran, assert_has, until},
    vm::guest::{Init, in_vm},
};
use serde_json::json;

const GIB: u64 = 1 << 30;

/// KFD's node `node` is on the bus `node`, and has the render minor `127 + node` and the id `1000 + node`.
fn add_gpu(sysfs: &Driver, node: u32, unique_id: u64, files: &[(&str, String)]) {
    let folder = format!("class/kfd/kfd/topology/nodes/{node}");
    let properties = format!(
        "cpu_cores_count 0\nsimd_count 416\ngfx_target_version 90010\ndevice_id 1\nlocation_id {}\ndomain 0\n\
         drm_render_minor {}\nunique_id {unique_id}\n",
        node << 8,
        127 + node
    );
    sysfs.put(&format!("{folder}/gpu_id"), &format!("{}\n", 1000 + node));
    for (name, text) in files {
        set_file(sysfs, node, name, text);
    }
    sysfs.put(&format!("{folder}/properties"), &properties);
    sysfs.plug_in(&format!("0000:{node:02x}:00.0"), "0x1002", "0x030000");
}

fn set_file(sysfs: &Driver, node: u32, name: &str, text: &str) {
    let path = format!("class/drm/renderD{}/device/{name}", 127 + node);
    sysfs.put(&path, &format!("{text}\n"));
}

fn add_card(sysfs: &Driver, node: u32, unique_id: u64, name: &str) {
    let files = [
        ("product_name", name.to_string()),
        ("mem_info_vram_total", (64 * GIB - (16 << 20)).to_string()),
        ("mem_info_vram_used", "0".to_string()),
        ("mem_info_vram_vendor", "hynix".to_string()),
        ("gpu_busy_percent", "0".to_string()),
        ("hwmon/hwmon4/power1_average", "40000000".to_string()),
    ];
    add_gpu(sysfs, node, unique_id, &files);
}

/// A CPU, the GPU of a Ryzen, and two cards.
fn amd_box(lab: &Lab) -> Driver {
    let sysfs = Driver::install(lab, "n1", &[]);
    sysfs.fail_with(DRIVER_NOT_LOADED);
    sysfs.put(
        "class/kfd/kfd/topology/nodes/0/properties",
        "cpu_cores_count 32\nsimd_count 0\n",
    );
    add_gpu(
        &sysfs,
        1,
        0,
        &[("mem_info_vram_total", (GIB / 2).to_string())],
    );
    add_card(&sysfs, 2, 0xabc, "AMD Instinct MI210");
    add_card(&sysfs, 3, 0, "");
    sysfs
}

#[test]
fn cards_are_found_handed_out_and_measured() {
    let lab = head();
    let sysfs = amd_box(&lab);
    sysfs.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    let facts = |gpu: &serde_json::Value| {
        json!([
            gpu["type"],
            gpu["uuid"],
            gpu["memory_mib"],
            gpu["pci_address"]
        ])
    };
    assert_eq!(
        Vec::from_iter(await_states(&lab, "free free").iter().map(facts)),
        [
            json!(["mi210", "GPU-0000000000000abc", 65520, "0000:02:00.0"]),
            json!(["gfx90a", "AMD-0000:03:00.0-0", 65520, "0000:03:00.0"]),
        ]
    );
    assert_eq!(lab.get("nodes/n1")["notes"], json!([]));

    let is_filtered = lab.get("nodes/n1")["enforcement"]["limits"]
        .to_string()
        .contains("gpus");
    let script =
        "echo $ROCR_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-unset} ${CUDA_VISIBLE_DEVICES-unset}";
    assert_eq!(
        lab.output_of(
            "--gpus 2 --gpu-mem 64G --export ALL,HIP_VISIBLE_DEVICES=3",
            script
        ),
        format!("{} unset unset\n", if is_filtered { "0,1" } else { "1,2" })
    );
    assert_eq!(
        lab.output_of("", "echo [${ROCR_VISIBLE_DEVICES-unset}]"),
        "[]\n"
    );

    let id = lab.submit("--gpus mi210:1", "echo $$ >pid; exec sleep 600");
    let process = format!("class/kfd/kfd/proc/{}", lab.read_when_written("pid").trim());
    sysfs.put(&format!("{process}/vram_1002"), &(3 * GIB).to_string());
    sysfs.put(&format!("{process}/vram_1003"), "0");
    set_file(&sysfs, 2, "gpu_busy_percent", "70");
    until("the job is measured", || {
        let card = &gpus(&lab)[0];
        card["jobs"][0]["used_memory_mib"] == 3072 && card["utilization"] == 70
    });
    lab.await_job(&id, |job| {
        job["usage"]["gpus"][0]["energy_millijoules"].as_u64() > Some(0)
    });
    assert_eq!(await_states(&lab, "held free")[1]["outsiders"], json!([]));
}

#[test]
fn outside_use_blocks_a_card_a_desktop_does_not_and_a_lost_card_is_missed() {
    let lab = head();
    let sysfs = amd_box(&lab);
    set_file(&sysfs, 3, "boot_vga", "1");
    set_file(&sysfs, 3, "mem_info_vram_used", &(5 * GIB).to_string());
    sysfs.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    let outsider = sysfs.run_outside("python", 0, 0, 'C');
    sysfs.put(
        &format!("class/kfd/kfd/proc/{}/vram_1002", outsider.pid()),
        &(9 * GIB).to_string(),
    );
    assert_has(
        &await_states(&lab, "outside free")[0]["reason"],
        "python, 9G",
    );
    set_file(&sysfs, 3, "mem_info_vram_used", &(40 * GIB).to_string());
    await_states(&lab, "outside outside");

    lab.shell("rm -r ../n1-driver/class/kfd/kfd/topology/nodes/[23]")
        .ok();
    await_states(&lab, "faulty faulty");
    lab.kill("n1");
    lab.start("n1");
    assert_eq!(
        lab.get("nodes/n1")["notes"],
        json!(["each of GPU 0,1 is missing"])
    );
}

#[test]
fn the_partitions_of_a_card_are_gpus_of_their_own() {
    let lab = head();
    let sysfs = Driver::install(&lab, "n1", &[]);
    sysfs.put(
        "bus/pci/devices/0000:05:00.0/product_name",
        "AMD Instinct MI300X\n",
    );
    for part in 0..2 {
        let folder = format!("class/kfd/kfd/topology/nodes/{part}");
        let properties = format!(
            "simd_count 152\nlocation_id {}\ndrm_render_minor {}\nunique_id 7\n",
            0x500 + part,
            128 + part
        );
        sysfs.put(&format!("{folder}/properties"), &properties);
        sysfs.put(
            &format!("{folder}/mem_banks/0/properties"),
            &format!("size_in_bytes {}\n", 24 * GIB),
        );
    }
    sysfs.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    assert_eq!(
        lab.output_of("--gpus mi300x:2 --gpu-mem 24G", "echo $LABQ_GPU_UUIDS"),
        "AMD-0000:05:00.0-0,AMD-0000:05:00.0-1\n"
    );
}

#[test]
fn beside_nvidias_cards_an_integrated_gpu_is_ignored_and_a_card_is_no_fault() {
    let lab = head();
    let driver = Driver::install(&lab, "n1", &cards(1));
    // Each shows one of the signs of an integrated GPU.
    let four_gib = ("mem_info_vram_total", (4 * GIB).to_string());
    add_gpu(
        &driver,
        1,
        0,
        &[("mem_info_vram_total", (GIB / 2).to_string())],
    );
    add_gpu(
        &driver,
        2,
        0,
        &[four_gib.clone(), ("hwmon/hwmon2/in1_label", "vddnb".into())],
    );
    add_gpu(&driver, 3, 0, &[four_gib]);
    driver.put(
        "class/kfd/kfd/topology/nodes/3/mem_banks/0/properties",
        &format!("size_in_bytes {}\n", 30 * GIB),
    );
    driver.start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    assert_eq!(await_states(&lab, "free")[0]["type"], "rtx4090");
    assert_eq!(lab.get("nodes/n1")["notes"], json!([]));

    driver.plug_in("0000:1a:00.0", "0x10de", "0x030000");
    add_card(&driver, 4, 0, "AMD Radeon RX 7600");
    await_nodes_saying(&lab, "the AMD card at 0000:04:00.0 is not used");
    assert_eq!(lab.get("nodes/n1")["gpu_problems"], json!([]));
    await_states(&lab, "free");
}

#[test]
fn a_slice_is_limited_through_the_kernels_dmem_controller() {
    let lab = Lab::empty();
    let sysfs = amd_box(&lab);
    let capacities = "drm/0000:02:00.0/vram 68702699520\ndrm/0000:03:00.0/vram 68702699520\n";
    sysfs.put("fs/cgroup/dmem.capacity", capacities);
    // The VM's kernel is too old, so a folder stands in for the job's cgroup.
    lab.write("dmem.max", "");
    let limit = json!({ "vendor": "AMD", "gpu": { "index": 1, "type": "gfx90a", "pci_address": "0000:03:00.0" }, "mib": 1024 });
    let mut helper = lab.labq_command(&format!("__limit-gpu '{limit}' ."));
    sysfs.use_in(&mut helper);
    Ran::of(&mut helper).ok();
    assert_eq!(lab.read("dmem.max"), "drm/0000:03:00.0/vram 1073741824");
}

fn a_job_opens_only_its_own_card() {
    let lab = head();
    amd_box(&lab).start_worker(&lab, "n1", "--cpus 8 --mem 8G");
    let files = DeviceFiles::make(&lab, "226:1 226:128 226:129 226:130 238:0");
    assert_eq!(
        lab.output_of("--gpus gfx90a:1", &files.try_each()),
        "226:130 238:0 \n"
    );
    assert_eq!(lab.output_of("", &files.try_each()), "238:0 \n");
}

#[test]
#[ignore = "needs root"]
fn on_this_kernel_a_job_opens_only_its_own_card() {
    a_job_opens_only_its_own_card();
}

#[test]
#[ignore = "needs the VM"]
fn on_cgroup_v2_a_job_opens_only_its_own_card() {
    in_vm(Init::Bare, a_job_opens_only_its_own_card);
}
