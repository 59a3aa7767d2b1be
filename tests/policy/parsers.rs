//! Our own parsers on generated text: none panics, what they take is within the limits, and it reads back the same.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another run.

use crate::{random_days::seeded, sim::START};
use labq::{
    model::{
        Constraint, Dependency, IndexSet, Request, Selector, Time, hostlist, limits, output::Names,
        signals, units,
    },
    options::{self, Draft, Launcher, Origin, TABLE, environment::Export, script, when},
    wire::tokens::Ticket,
};
use proptest::{collection::vec, prelude::*, sample::select};
use std::{collections::BTreeSet, fmt::Debug, str::FromStr};

const EDGES: &str = "0|00|255|65536|2147483647|2147483648|4294967295|4294967296|9223372036854775807|18446744073709551615";

/// Mostly the notation's own pieces, with numbers at the edges of their types, and now and then any character.
fn text_of(pieces: &str) -> impl Strategy<Value = String> + use<> {
    let pattern = |pattern: &str| proptest::string::string_regex(pattern).unwrap();
    let piece = prop_oneof![8 => pattern(pieces), 8 => pattern("[0-9]{1,2}"), 1 => pattern(EDGES), 1 => pattern("(?s).")];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

fn option_word() -> impl Strategy<Value = String> {
    let own = [Launcher::Srun, Launcher::Salloc]
        .into_iter()
        .flat_map(Launcher::options);
    let names: Vec<&str> = TABLE.iter().chain(own).map(|option| option.long).collect();
    let value = || text_of("[-:,%@=+./ ]|gpu|G|none|all|B|USR1");
    prop_oneof![
        6 => (select(names.clone()), value()).prop_map(|(name, value)| format!("--{name}={value}")),
        2 => (select(names), 1..30usize).prop_map(|(name, length)| format!("--{name:.length$}")),
        2 => ("-[a-zA-Z]{0,2}", value()).prop_map(|(letters, value)| letters + &value),
        1 => value(),
    ]
}

fn reads_back<T: FromStr + ToString + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(
        value.to_string().parse::<T>().ok().as_ref(),
        Some(&value),
        "{text:?}"
    );
    Some(value)
}

fn config() -> ProptestConfig {
    if std::env::var_os("PROPTEST_CASES").is_some() {
        ProptestConfig {
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    } else {
        seeded(2000)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn node_lists(text in text_of("n|gpu-|[,\\[\\]-]|\\[[0-9]{1,2}-[0-9]{1,3}(,[0-9])?\\]")) {
        if let Ok(names) = hostlist::expand(&text) {
            prop_assert!(names.len() <= limits::HOSTLIST_NAMES);
            prop_assert_eq!(hostlist::expand(&hostlist::compress(&names)), Ok(names));
        }
    }

    #[test]
    fn arrays_hold_the_indices_that_were_written(runs in vec((0..300u32, 0..60u32, 1..9usize), 1..6)) {
        let text: Vec<_> = runs.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
        let written: BTreeSet<u32> = runs.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step)).collect();
        let set = reads_back::<IndexSet>(&text.join(",")).unwrap();
        prop_assert_eq!(set.iter().collect::<Vec<_>>(), Vec::from_iter(written));
    }

    #[test]
    fn arrays_and_ids(text in text_of("[-,:]|[-,:]|[%*]|[0-9]_\\[?|\\]")) {
        if let Some(set) = reads_back::<IndexSet>(&text) {
            prop_assert!((1..=limits::ARRAY_TASKS).contains(&set.len()) && set.last() <= Some(limits::ARRAY_INDEX));
            prop_assert!(set.iter().is_sorted_by(|a, b| a < b));
        }
        if let Some(selector) = reads_back::<Selector>(&text) {
            prop_assert!(i64::try_from(selector.id).is_ok());
        }
    }

    #[test]
    fn dependencies_and_constraints(text in text_of("after(ok|any|corr|notok)?:|singleton|[:,?+_]|[ab&|()]")) {
        reads_back::<Dependency>(&text);
        reads_back::<Constraint>(&text);
    }

    #[test]
    fn sizes_durations_and_signals(text in text_of("[-:. ]|[kmgtKMGT](i?[bB])?|[smhdw]|min|SIG|TERM")) {
        if let Ok(mib) = units::parse_size(&text) {
            prop_assert!(mib <= limits::MEMORY_MIB);
            prop_assert_eq!(units::parse_size(&units::exact_size(mib)), Ok(mib));
        }
        if let Ok(seconds) = units::parse_duration(&text) {
            prop_assert!(seconds <= limits::SECONDS);
            let shown = units::parse_duration(&units::duration(seconds)).unwrap();
            prop_assert!(shown <= seconds && seconds - shown <= seconds / 24);
        }
        if let Ok(signal) = signals::parse(&text) {
            prop_assert!((1..=64).contains(&signal));
        }
    }

    #[test]
    fn moments(
        text in text_of("now[-+]|[-:/.T ]|[ap]m|tomorrow|noon|(0000|1969|2030|9999)-(01-01|12-30|12-31)(T23:59:59Z?)?"),
        zone in -12..=14i8,
    ) {
        let now = START.in_zone(&jiff::tz::TimeZone::fixed(jiff::tz::offset(zone)));
        for looking in [when::Looking::Ahead, when::Looking::Back] {
            if let Ok(time) = when::parse(&text, &now, looking) {
                // It is stored as text, and a head that cannot read its own record cannot start.
                prop_assert_eq!(time.to_string().parse::<Time>().ok(), Some(time));
            }
        }
    }

    #[test]
    fn options_that_are_taken_can_be_stored(words in vec(option_word(), 0..4)) {
        let for_launchers = [Launcher::Srun, Launcher::Salloc].map(|launcher| launcher.read_arguments(&words));
        for (settings, _) in for_launchers.into_iter().chain([options::from_arguments(&words, &Origin::Argument)]).flatten() {
            let mut draft = Draft::new(START, || jiff::tz::TimeZone::UTC);
            if draft.apply_all(&settings).and_then(|()| draft.finish()).is_ok() {
                let stored = serde_json::to_string(&draft.request).unwrap();
                prop_assert_eq!(serde_json::from_str::<Request>(&stored).unwrap(), draft.request);
            }
        }
    }

    #[test]
    fn scripts(lines in vec(prop_oneof![
        vec(option_word(), 0..3).prop_map(|words| format!("#SBATCH {}", words.join(" ")).into_bytes()),
        text_of("#!|/bin/sh| |\r|\u{feff}|#LABQ|[\"'\\\\]").prop_map(String::into_bytes),
        vec(any::<u8>(), 0..6),
    ], 0..5)) {
        if let Ok(clean) = script::clean(&lines.join(&b'\n')) {
            prop_assert!(!script::interpreter(&clean).is_empty());
            if let Err(refusal) = script::directives(&clean) {
                prop_assert!(refusal.detail.starts_with("line "), "{}", refusal);
            }
        }
    }

    #[test]
    fn no_export_passes_on_the_token(text in text_of("ALL|NONE|LABQ_TOKEN|A|[,=\"' ]")) {
        let submitted = [("LABQ_TOKEN".to_string(), "secret".to_string())].into();
        if let Ok(Ok(chosen)) = Export::parse(&text).map(|export| export.select(&submitted)) {
            prop_assert!(chosen.iter().all(|(name, value)| !name.contains(['=', '\0']) && !value.contains("secret")));
        }
    }

    #[test]
    fn file_name_patterns(pattern in text_of("%|%[jJAaNnstux%é]|[/.\\\\]")) {
        let request = Request { output: Some(pattern.clone()), name: "name".into(), ..Request::default() };
        let name = Names { request: &request, user: "ada", job: 7, task: Some(8), index: None, node: Some("n1"), parameters: Vec::new() }.stdout();
        // No width makes a long name of a short pattern.
        prop_assert!(name.len() <= 5 * pattern.len());
        prop_assert!(pattern.contains(['%', '\\']) || name == pattern);
    }

    #[test]
    fn a_join_token_that_is_cut_short_is_refused(urls in vec("https://[a-z]{1,9}:[0-9]{4}", 0..3), missing in 1..40usize) {
        let ticket = Ticket { urls, pin: "p".repeat(43), secret: "s".repeat(32) };
        let token = ticket.encode();
        prop_assert!(Ticket::decode(&token[..token.len() - missing]).is_err());
        prop_assert_eq!(Ticket::decode(&token), Ok(ticket));
    }
}
