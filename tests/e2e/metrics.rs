//! `/metrics`.

use crate::{
    gpus::mock::{await_states, cards, lab_with},
    lab::{Lab, Reply},
};
use std::collections::BTreeMap;

fn scrape(lab: &Lab) -> BTreeMap<String, f64> {
    let token = lab.labq("token create --user prometheus").ok();
    let mut curl = lab.command("curl");
    let reply = Reply::of(
        curl.args([
            "--oauth2-bearer",
            token.trim(),
            &format!("{}/metrics", lab.http()),
        ]),
        b"",
    );
    assert!(
        reply.status == 200 && reply.body.ends_with("# EOF\n"),
        "{reply:?}"
    );
    let samples = reply
        .body
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(series, value)| (series.replace('"', ""), value.parse().unwrap()))
        .collect()
}

#[test]
fn figures_follow_the_queue_and_jobs_add_no_series() {
    let lab = Lab::new();
    let before = scrape(&lab);
    lab.await_state(
        &lab.submit("--array 1-5", "(( SLURM_ARRAY_TASK_ID > 2 ))"),
        "FAILED",
    );
    lab.labq(&format!(
        "cancel {}",
        lab.submit("--hold --array 1-1000", "true")
    ))
    .ok();
    lab.submit("--hold --array 1-70", "true");
    lab.await_state(&lab.submit("-c 3 --mem 1G", "sleep 600"), "RUNNING");
    let after = scrape(&lab);
    assert!(before.keys().eq(after.keys()), "{before:#?}{after:#?}");
    for (series, value) in [
        ("labq_tasks{state=pending}", 70),
        ("labq_tasks{state=running}", 1),
        ("labq_tasks_ended_total{state=completed}", 3),
        ("labq_tasks_ended_total{state=failed}", 2),
        ("labq_tasks_ended_total{state=cancelled}", 1000),
        ("labq_wait_seconds_count", 6),
        ("labq_node_cpus{node=n1}", 4),
        ("labq_node_booked_cpus{node=n1}", 3),
        ("labq_node_booked_memory_bytes{node=n1}", 1 << 30),
        ("labq_node_state{node=n1,state=mixed}", 1),
        ("labq_node_state{node=n1,state=idle}", 0),
    ] {
        assert_eq!(
            after.get(series),
            Some(&f64::from(value)),
            "{series} in {after:#?}"
        );
    }
}

#[test]
fn cards_have_figures_only_while_they_are_measured() {
    let all = cards(2);
    let (lab, _driver) = lab_with(&all);
    lab.submit("--gpus 1", "sleep 600");
    let kind = await_states(&lab, "held free")[0]["type"]
        .as_str()
        .unwrap()
        .to_string();
    let of_first = |name: &str, more: &str| {
        scrape(&lab).remove(&format!("{name}{{node=n1,gpu=0,type={kind}{more}}}"))
    };
    assert_eq!(of_first("labq_gpu_state", ",state=held"), Some(1.0));
    assert_eq!(
        of_first("labq_gpu_memory_bytes", ""),
        Some(f64::from(all[0].memory_mib) * 1024.0 * 1024.0)
    );
    assert!(of_first("labq_gpu_utilization_ratio", "").is_some());
    lab.kill("n1");
    lab.await_node("n1", |node| node["state"] == "unreachable");
    assert_eq!(of_first("labq_gpu_utilization_ratio", ""), None);
}

#[test]
fn the_manual_names_every_metric() {
    let (lab, _driver) = lab_with(&cards(1));
    lab.write(
        "../labq.toml",
        "[mail]\nsendmail = '/bin/true'\ndomain = 'lab.test'",
    );
    lab.labq("reload").ok();
    let named = include_str!("../../docs/notifications.md")
        .split('`')
        .filter(|word| word.starts_with("labq_"));
    let mut named: Vec<&str> = named.collect();
    let scraped = scrape(&lab);
    let names = scraped
        .keys()
        .map(|series| series.split('{').next().unwrap());
    let names = names.filter(|name| !name.ends_with("_count") && !name.ends_with("_sum"));
    let mut served: Vec<&str> = names.map(|name| name.trim_end_matches("_bucket")).collect();
    for list in [&mut named, &mut served] {
        list.sort_unstable();
        list.dedup();
    }
    assert_eq!(named, served);
}
