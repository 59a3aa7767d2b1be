//! The grammar of getopt_long: unique prefixes, `-N2`, `-N 2`, `--opt=value`, `--opt value`, joined short options.

use lexopt::Arg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    /// Only when attached: `--nice=5`, `-K1`.
    OptionalValue,
}

pub trait Flag {
    fn long(&self) -> &'static str;
    fn short(&self) -> Option<char>;
    fn takes(&self) -> Takes;
    /// The value's name in help.
    fn placeholder(&self) -> &'static str;
    /// Other long names.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }
    /// False for a name that Slurm lacks, so that it cannot make one of Slurm's prefixes ambiguous.
    fn may_shorten(&self, _name: &str) -> bool {
        true
    }
    /// `-c, --cpus-per-task N`.
    fn synopsis(&self) -> String {
        let short = self
            .short()
            .map(|letter| format!("-{letter}, "))
            .unwrap_or_default();
        let long = self.long();
        let value = self.placeholder();
        match self.takes() {
            Takes::Value => format!("{short}--{long} {value}"),
            Takes::OptionalValue if !value.is_empty() => format!("{short}--{long}[={value}]"),
            _ => format!("{short}--{long}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// The first word that is no option ends the options: the rest belongs to a script or command.
    EndOptions,
    Anywhere,
}

pub struct Parsed<'t, F> {
    pub options: Vec<(&'t F, Option<String>)>,
    pub operands: Vec<String>,
}

pub fn parse<'t, F: Flag>(
    table: impl IntoIterator<Item = &'t F>,
    words: &[String],
    mode: Operands,
) -> Result<Parsed<'t, F>, String> {
    let table = Vec::from_iter(table);
    let mut parser = lexopt::Parser::from_args(words);
    parser.set_short_equals(false);
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let mut parsed = Parsed {
        options: Vec::new(),
        operands: Vec::new(),
    };
    while let Some(arg) = parser.next().map_err(|error| error.to_string())? {
        let flag = match arg {
            Arg::Long(name) => find_long(&table, name)?,
            Arg::Short(letter) => (table
                .iter()
                .copied()
                .find(|flag| flag.short() == Some(letter)))
            .ok_or_else(|| format!("invalid option -- '{letter}'; --help lists the options"))?,
            Arg::Value(word) => {
                parsed.operands.push(refuse_pasted_dash(text(word))?);
                if mode == Operands::EndOptions {
                    parsed.operands.extend(
                        parser
                            .raw_args()
                            .map_err(|error| error.to_string())?
                            .map(text),
                    );
                }
                continue;
            }
        };
        let value = match flag.takes() {
            Takes::Nothing => None,
            Takes::Value => Some(
                parser
                    .value()
                    .map_err(|_| format!("option '--{}' needs a value", flag.long()))?,
            ),
            Takes::OptionalValue => parser.optional_value(),
        };
        parsed.options.push((flag, value.map(text)));
    }
    Ok(parsed)
}

fn is_unicode_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

fn refuse_pasted_dash(word: String) -> Result<String, String> {
    match word
        .trim_start_matches('-')
        .chars()
        .next()
        .filter(|&c| is_unicode_dash(c))
    {
        Some(dash) => Err(format!(
            "{word:?} has a Unicode dash (U+{:04X}); retype it with plain hyphens",
            dash as u32
        )),
        None => Ok(word),
    }
}

fn names<F: Flag>(flag: &F) -> impl Iterator<Item = &'static str> {
    std::iter::once(flag.long()).chain(flag.aliases().iter().copied())
}

pub fn find_exact<'t, F: Flag>(
    table: impl IntoIterator<Item = &'t F>,
    name: &str,
) -> Option<&'t F> {
    table
        .into_iter()
        .find(|flag| names(*flag).any(|known| known == name))
}

fn find_long<'t, F: Flag>(table: &[&'t F], name: &str) -> Result<&'t F, String> {
    if name.contains(is_unicode_dash) {
        return Err(format!(
            "\"--{name}\" has a Unicode dash; retype it with plain hyphens"
        ));
    }
    let all = || table.iter().copied();
    let begins =
        |flag: &&F| names(*flag).any(|known| known.starts_with(name) && flag.may_shorten(known));
    let candidates: Vec<&F> =
        find_exact(all(), name).map_or_else(|| all().filter(begins).collect(), |f| vec![f]);
    match candidates[..] {
        [flag] => Ok(flag),
        [] => Err(match nearest(all().flat_map(names), name) {
            Some(known) => format!("unrecognized option '--{name}'; did you mean --{known}?"),
            None => format!("unrecognized option '--{name}'; --help lists the options"),
        }),
        _ => {
            let full: Vec<String> = candidates
                .iter()
                .map(|flag| format!("--{}", flag.long()))
                .collect();
            Err(format!(
                "option '--{name}' is ambiguous; write one of {}",
                full.join(", ")
            ))
        }
    }
}

/// The known name that `typed` most likely meant.
pub fn nearest<'a>(known: impl Iterator<Item = &'a str>, typed: &str) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).collect();
    let scored = known
        .map(|name| (strsim::jaro_winkler(name, &typed), name))
        .filter(|(score, _)| *score > 0.82);
    scored
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}
