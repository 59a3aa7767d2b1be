//! Sizes, times, index sets, node lists and directives.

use crate::{random_days::seeded, sim::START};
use labq::{
    model::{Constraint, IndexSet, hostlist, units},
    options::{Draft, Origin, Setting, TABLE, script, when},
};
use proptest::{collection, prelude::*};
use std::collections::BTreeSet;

#[test]
fn sizes_and_times_mean_what_they_do_in_slurm_or_in_speech() {
    for (text, mib) in [
        ("600", 600),
        ("8G", 8192),
        ("1.5gb", 1536),
        ("1025K", 2),
        ("1T", 1 << 20),
    ] {
        assert_eq!(units::parse_size(text), Ok(mib), "{text}");
    }
    for (text, seconds) in [
        ("30", 1800),
        ("1:30", 90),
        ("2:00:00", 7200),
        ("1-2", 93_600),
        ("1-0:1", 86_460),
        ("1h30m", 5400),
    ] {
        assert_eq!(units::parse_duration(text), Ok(seconds), "{text}");
    }
    for text in ["", "-1", "1,5G", "1e9", "G", "1:2:3:4"] {
        assert!(
            units::parse_size(text).is_err() && units::parse_duration(text).is_err(),
            "{text}"
        );
    }
}

#[test]
fn moments_are_read_in_the_local_zone() {
    let now = START.in_zone(&jiff::tz::TimeZone::fixed(jiff::tz::offset(2)));
    assert_eq!(START.to_string(), "2030-03-17T17:46:40.000Z");
    for (text, expected) in [
        ("now+1hour", "03-17T18:46:40"),
        ("20:00", "03-17T18:00:00"),
        ("4pm", "03-18T14:00:00"),
        ("tomorrow", "03-17T22:00:00"),
        ("2030-04-01T12:30", "04-01T10:30:00"),
    ] {
        assert_eq!(
            when::parse(text, &now, when::Looking::Ahead)
                .unwrap()
                .to_string(),
            format!("2030-{expected}.000Z")
        );
    }
}

#[test]
fn features_combine() {
    let has = ["a".to_string(), "b".to_string()];
    for (text, met) in [
        ("a&b", true),
        ("a&c", false),
        ("c|b", true),
        ("(c|a)&b", true),
        ("c&(a|b)", false),
    ] {
        assert_eq!(
            text.parse::<Constraint>().unwrap().is_met_by(&has),
            met,
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn index_sets_behave_as_plain_sets(a in collection::btree_set(0..60u32, 1..40), b in collection::btree_set(0..60u32, 1..4)) {
        let mut set: IndexSet = a.iter().copied().collect();
        let other: IndexSet = b.iter().copied().collect();
        prop_assert_eq!(&set.to_string().parse::<IndexSet>().unwrap(), &set);
        prop_assert_eq!(set.intersection(&other).iter().collect::<BTreeSet<_>>(), &a & &b);
        set.remove_all(&other);
        prop_assert_eq!(set.iter().collect::<BTreeSet<_>>(), &a - &b);
    }

    #[test]
    fn node_lists_come_back_as_they_went_in(names in collection::vec("(n|gpu-|a1b)[0-2]{0,3}", 0..12)) {
        prop_assert_eq!(hostlist::expand(&hostlist::compress(&names)).unwrap(), names);
    }

    #[test]
    fn a_refused_value_is_blamed_on_its_option(value in "([0-9]{1,22}|[-:,%@+.\\[\\]_/ ]|now|gpu|afterok|[GTdé]){0,6}") {
        for option in TABLE {
            let setting = Setting { option, value: value.clone(), origin: Origin::Argument };
            if let Err(refusal) = Draft::new(START, || jiff::tz::TimeZone::UTC).apply_all([&setting]) {
                prop_assert!(refusal.detail.contains(option.long), "{}", refusal);
            }
        }
    }

    #[test]
    fn a_refused_directive_is_blamed_on_its_line(text in "(--?[a-zN]{0,3}|[ =\"'\\\\#é–]|[0-9]){0,8}") {
        if let Err(refusal) = script::directives(format!("#!/bin/sh\n#SBATCH {text}\n").as_bytes()) {
            prop_assert!(refusal.detail.starts_with("line 2: "), "{}", refusal);
        }
    }
}
