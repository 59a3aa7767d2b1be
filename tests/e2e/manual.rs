//! The commands of the README and the recipes, as they are printed, and the links between the pages.

use crate::{
    gpus::mock::{Driver, cards},
    lab::{Lab, assert_has, until},
};
use std::{fs, path::Path};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    text.split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_string())
        .collect()
}

fn paste(lab: &Lab, block: &str) -> String {
    lab.shell(&format!("set -e; export PATH=$PWD/bin:$PATH\n{block}"))
        .ok()
}

/// Other people's programs are stood in for by ones that note how they were called.
fn lab_with_programs(names: &[&str]) -> Lab {
    let lab = Lab::with_head("");
    lab.shell("mkdir bin").ok();
    lab.labq("slurm-links bin").ok();
    for name in names {
        lab.write(
            &format!("bin/{name}"),
            format!("#!/bin/sh\necho {name} \"$@\" >>calls"),
        );
        lab.shell(&format!("chmod +x bin/{name}")).ok();
    }
    for node in ["n1", "n2"] {
        Driver::install(&lab, node, &cards(2)).start_worker(&lab, node, "--cpus 4 --mem 8G");
    }
    lab
}

#[test]
fn the_readmes_first_job_runs() {
    let lab = lab_with_programs(&[]);
    let block = blocks("README.md")
        .into_iter()
        .find(|block| block.starts_with("labq submit"))
        .unwrap();
    assert_has(paste(&lab, &block), "\nhello\n");
}

#[test]
fn the_tutorials_job_and_sweep_run() {
    let lab = lab_with_programs(&["python3"]);
    let tutorial = blocks("docs/tutorial.md");
    let block = |words| tutorial.iter().find(|block| block.contains(words)).unwrap();
    assert_has(paste(&lab, block("--name first")), "COMPLETED");
    paste(&lab, block("--name sweep"));
    assert_eq!(lab.read("calls").lines().count(), 7);
    assert_has(lab.read("calls"), "python3 train.py 0.01 3\n");
}

#[test]
fn the_recipes_call_their_programs_rightly() {
    let lab = lab_with_programs(&[
        "python3",
        "torchrun",
        "docker",
        "snakemake",
        "conda",
        "uv",
        "ray",
    ]);
    for block in blocks("docs/recipes.md").iter() {
        paste(&lab, block);
    }
    until("all have ended", || lab.labq("squeue -h").ok().is_empty());
    assert_eq!(
        lab.labq("sacct -nPX -o State").ok(),
        "COMPLETED\n".repeat(12)
    );
    for call in [
        "python3 train.py --lr 1e-3 --seed 1\n",
        "python3 train.py --lr 3e-4 --seed 3\n",
        "conda activate myenv\n",
        "uv run --no-sync train.py\n",
        "ray start --head --port=",
        "torchrun --nnodes=2 --nproc_per_node=2 --node_rank=0 --master_addr=",
        "torchrun --nnodes=2 --nproc_per_node=2 --node_rank=1 --master_addr=",
        "--gpus \"device=GPU-",
        "docker rm --force labq-",
    ] {
        assert_has(lab.read("calls"), call);
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let pages = fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages: Vec<_> = pages
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .collect();
    let readme = Path::new(ROOT).join("README.md");
    let anchor = |line: &str| {
        line.trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace([',', '\'', '`', ':', '?'], "")
    };
    for page in pages.iter().chain([&readme]) {
        let text = fs::read_to_string(page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_part = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(
                target.exists() && (part.is_empty() || has_part()),
                "{}: {link}",
                page.display()
            );
        }
    }
    for page in &pages {
        assert_has(
            fs::read_to_string(&readme).unwrap(),
            &format!("(docs/{})", page.file_name().unwrap().display()),
        );
    }
}

#[test]
fn curl_reaches_the_head_over_https_with_its_key_and_no_other() {
    let lab = Lab::with_head("");
    let other = Lab::with_head("");
    let block = blocks("docs/api.md")
        .into_iter()
        .find(|block| block.contains("--pinnedpubkey"))
        .unwrap();
    let run = |key_from: &Lab| {
        let block = block.replace("127.0.0.1:7443", &key_from.https()["https://".len()..]);
        let block = block.replace("https://gpu1:7443", &lab.https());
        lab.shell(&format!("LABQ_TOKEN=$(labq token create)\n{block}"))
    };
    assert_has(run(&lab).ok(), "\"jobs\"");
    run(&other).fails(90, "pinned");
}
