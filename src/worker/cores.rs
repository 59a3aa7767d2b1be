//! Choosing a job's CPUs. It gets whole physical cores where it can, near its cards, and never a CPU of another job.

use crate::sys::places::sysfs;
use std::{collections::BTreeMap, fs};

/// Groups logical CPUs by the physical core that they are threads of.
pub fn by_core(cpus: &[usize]) -> Vec<Vec<usize>> {
    let mut cores: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for &cpu in cpus {
        let siblings = fs::read_to_string(sysfs(&format!(
            "devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        )));
        cores
            .entry(siblings.unwrap_or_else(|_| cpu.to_string()))
            .or_default()
            .push(cpu);
    }
    cores.into_values().collect()
}

/// `near` has the CPUs that are close to each of the job's cards. Empty if too few are free.
pub fn choose(
    cores: &[Vec<usize>],
    is_free: impl Fn(usize) -> bool,
    wanted: usize,
    near: &[&[usize]],
) -> Vec<usize> {
    let free_threads = |core: &Vec<usize>| {
        (
            core.iter().copied().filter(|&cpu| is_free(cpu)).collect(),
            core.len(),
        )
    };
    let mut free: Vec<(Vec<usize>, usize)> = cores.iter().map(free_threads).collect();
    let mut chosen = Vec::new();
    let mut cards_in_turn = near.iter().cycle();
    while chosen.len() < wanted {
        let missing = wanted - chosen.len();
        let card = cards_in_turn.next();
        let best = free
            .iter_mut()
            .filter(|(threads, _)| !threads.is_empty())
            .min_by_key(|(threads, size)| {
                let is_far = |cpus: &&[usize]| !cpus.contains(&threads[0]);
                // An odd thread comes from a core that is partly taken already.
                let is_poor_fit = (threads.len() == *size) != (missing >= *size);
                (
                    card.is_some_and(is_far),
                    near.iter().all(is_far),
                    is_poor_fit,
                    threads[0],
                )
            });
        let Some((threads, _)) = best else {
            return Vec::new();
        };
        chosen.extend(threads.drain(..missing.min(threads.len())));
    }
    chosen.sort_unstable();
    chosen
}

#[cfg(test)]
mod tests {
    use super::choose;

    const SOCKETS: [&[usize]; 2] = [&[0, 1, 2, 3, 8, 9, 10, 11], &[4, 5, 6, 7, 12, 13, 14, 15]];

    fn pick(taken: &[usize], wanted: usize, near: &[&[usize]]) -> Vec<usize> {
        let cores: Vec<Vec<usize>> = (0..8).map(|core| vec![core, core + 8]).collect();
        choose(&cores, |cpu| !taken.contains(&cpu), wanted, near)
    }

    #[test]
    fn siblings_stay_together_and_odd_threads_share_a_core() {
        assert_eq!(pick(&[], 4, &[]), [0, 1, 8, 9]);
        assert_eq!(pick(&[0], 2, &[]), [1, 9]);
        assert_eq!(pick(&[2], 1, &[]), [10]);
        assert_eq!(pick(&[2], 3, &[]), [0, 8, 10]);
    }

    #[test]
    fn cores_come_from_beside_each_card_while_there_are_any() {
        assert_eq!(pick(&[], 4, &SOCKETS[1..]), [4, 5, 12, 13]);
        assert_eq!(pick(&[], 4, &SOCKETS), [0, 4, 8, 12]);
        assert_eq!(
            pick(&[4, 5, 6, 12, 13, 14], 4, &SOCKETS[1..]),
            [0, 7, 8, 15]
        );
    }

    #[test]
    fn broken_cores_are_used_when_nothing_else_is_left() {
        assert_eq!(pick(&[0, 1, 2, 3, 4, 5, 6, 7], 3, &[]), [8, 9, 10]);
        assert!(pick(&[0], 16, &[]).is_empty());
    }
}
