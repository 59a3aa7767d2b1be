//! How squeue, sinfo and sprio declare a field of their formats, and how `--sort` orders rows by fields.

use super::arguments::items;
use crate::model::hostlist;
use std::cmp::Reverse;

pub enum Value<R> {
    Of(fn(&R) -> String),
    /// For something that labq does not have: what Slurm shows where it is unused.
    Unused(&'static str),
}

impl<R> Value<R> {
    pub fn text(&self, row: &R) -> String {
        match self {
            Value::Of(of) => of(row),
            Value::Unused(text) => text.to_string(),
        }
    }
}

pub struct Field<R> {
    /// For `-o`; a blank if it has none.
    pub letter: char,
    /// For `-O`, separated by blanks.
    pub names: &'static str,
    pub title: &'static str,
    value: Value<R>,
    /// For a field whose text does not sort as its meaning does.
    rank: Option<fn(&R) -> i64>,
    pub overrun: Overrun,
}

/// What Slurm does not cut to fit a column that is aligned to the right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    Nothing,
    Values,
    /// With their title, but not a reason in brackets that stands in for one.
    NodeLists,
}

pub const fn field<R>(
    letter: char,
    names: &'static str,
    title: &'static str,
    of: fn(&R) -> String,
) -> Field<R> {
    Field {
        letter,
        names,
        title,
        value: Value::Of(of),
        rank: None,
        overrun: Overrun::Nothing,
    }
}

pub const fn unused<R>(
    letter: char,
    names: &'static str,
    title: &'static str,
    text: &'static str,
) -> Field<R> {
    Field {
        letter,
        names,
        title,
        value: Value::Unused(text),
        rank: None,
        overrun: Overrun::Nothing,
    }
}

impl<R> Field<R> {
    pub const fn ranked(self, rank: fn(&R) -> i64) -> Field<R> {
        Field {
            rank: Some(rank),
            ..self
        }
    }

    pub const fn overrun(self, overrun: Overrun) -> Field<R> {
        Field { overrun, ..self }
    }

    pub fn text(&self, row: &R) -> String {
        self.value.text(row)
    }

    fn sort_key(&self, row: &R) -> (i64, String, Option<u32>) {
        if let Some(rank) = self.rank {
            return (rank(row), String::new(), None);
        }
        let mut text = self.text(row);
        if let Ok(number) = text.parse() {
            return (number, String::new(), None);
        }
        let (stem, number, _) = hostlist::natural_order(&text);
        text.truncate(stem.len());
        (0, text, number)
    }
}

pub fn by_letter<R>(fields: &[Field<R>], letter: char) -> Option<&Field<R>> {
    fields
        .iter()
        .find(|field| field.letter == letter && letter != ' ')
}

/// Sorts by letters such as `P,-t`. Rows that tie keep their order.
pub fn sort<R>(rows: &mut [R], fields: &[Field<R>], order: &str) -> Result<(), String> {
    let mut keys = Vec::new();
    for item in items(order) {
        for (at, letter) in item.char_indices().filter(|(_, c)| !matches!(c, '+' | '-')) {
            let wrong = || {
                format!(
                    "--sort: {letter:?} is not a field; use the letters of --format, such as P,-t"
                )
            };
            keys.push((
                by_letter(fields, letter).ok_or_else(wrong)?,
                item[..at].ends_with('-'),
            ));
        }
    }
    // Each sort is stable, so the last one counts most.
    for (field, is_descending) in keys.into_iter().rev() {
        if is_descending {
            rows.sort_by_cached_key(|row| Reverse(field.sort_key(row)));
        } else {
            rows.sort_by_cached_key(|row| field.sort_key(row));
        }
    }
    Ok(())
}
