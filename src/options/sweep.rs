//! Reads a sweep's parameters from `--grid` and from the table of `--each`.

use super::{
    Origin, Setting,
    sheet::{Row, Sheet},
};
use crate::model::{Axis, Code, Refusal, Sweep, limits};
use serde_json::Value;

/// Adds the table and each `--grid` among the settings to `sweep`. A parameter that it has is replaced, and so is one from
/// the script by one from elsewhere.
pub fn extend(sweep: &mut Sweep, table: Option<Axis>, settings: &[Setting]) -> Result<(), Refusal> {
    let grids = settings
        .iter()
        .filter(|setting| setting.option.long == "grid");
    let (in_script, elsewhere): (Vec<_>, Vec<_>) =
        grids.partition(|setting| matches!(setting.origin, Origin::Line(_)));
    for (table, settings) in [(None, in_script), (table, elsewhere)] {
        let mut axes = Vec::from_iter(table);
        for setting in settings {
            axes.push(
                grid(&setting.value)
                    .map_err(|why| Refusal::invalid(format!("{setting}: {why}")))?,
            );
        }
        check_names(axes.iter().flat_map(|axis| &axis.names)).map_err(Refusal::invalid)?;
        for axis in axes {
            add(sweep, axis).map_err(Refusal::invalid)?;
        }
    }
    check_names(sweep.axes.iter().flat_map(|axis| &axis.names)).map_err(Refusal::invalid)?;
    if sweep.tasks() > limits::ARRAY_TASKS {
        let most = limits::ARRAY_TASKS;
        return Err(Code::TooLarge.because(format!(
            "the sweep has over {most} tasks; give fewer values, or split it"
        )));
    }
    Ok(())
}

fn add(sweep: &mut Sweep, new: Axis) -> Result<(), String> {
    let is_named = |name: &String| new.names.contains(name);
    let mut place = sweep.axes.len();
    for (at, axis) in sweep.axes.iter().enumerate().rev() {
        if axis.names.iter().all(is_named) {
            place = at;
        } else if let Some(name) = axis.names.iter().find(|name| is_named(name)) {
            return Err(format!(
                "{name} is a column of the sweep's table; give the whole table again with --each"
            ));
        }
    }
    sweep.axes.retain(|axis| !axis.names.iter().any(is_named));
    sweep.axes.insert(place, new);
    Ok(())
}

fn check_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = Vec::new();
    for name in names {
        let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.len() > 64 {
            return Err(format!(
                "{name:.64?} cannot name a parameter; use up to 64 letters, digits and _, and begin with a letter, as in batch_size"
            ));
        }
        if seen.contains(&name) {
            return Err(format!(
                "the parameter {name} is given twice; give it once, with all its values"
            ));
        }
        seen.push(name);
        if seen.len() > limits::PARAMETERS {
            return Err(format!(
                "a sweep has at most {} parameters; keep the rest in a file",
                limits::PARAMETERS
            ));
        }
    }
    Ok(())
}

fn checked(axis: Axis) -> Result<Axis, String> {
    check_names(axis.names.iter())?;
    if axis.rows.len() > limits::TABLE_ROWS {
        return Err(format!("it has over {} rows; split it", limits::TABLE_ROWS));
    }
    let is_unusable =
        |value: &String| value.len() > limits::PARAMETER_BYTES || value.contains('\0');
    if axis.rows.iter().flatten().any(is_unusable) {
        let most = limits::PARAMETER_BYTES;
        return Err(format!(
            "a value has a NUL byte, or over {most} bytes; pass the name of a file that has it"
        ));
    }
    Ok(axis)
}

/// `NAME=VALUE,...`. A comma within brackets or double quotes belongs to its value.
pub fn grid(text: &str) -> Result<Axis, String> {
    let (name, mut rest) = text
        .split_once('=')
        .ok_or_else(|| format!("{text:.64?} has no values; write it like lr=1e-3,3e-4"))?;
    let mut rows = Vec::new();
    loop {
        let (value, after) = first_value(rest.trim_start())?;
        rows.push(vec![value]);
        match after.trim_start().strip_prefix(',') {
            Some(next) => rest = next,
            None if after.trim().is_empty() => break,
            None => {
                return Err(format!(
                    "{after:.64?} follows a closing quote; put a comma before it"
                ));
            }
        }
    }
    checked(Axis {
        names: vec![name.trim().to_string()],
        rows,
    })
}

fn first_value(text: &str) -> Result<(String, &str), String> {
    if let Some(mut rest) = text.strip_prefix('"') {
        let mut value = String::new();
        loop {
            let (part, after) = rest
                .split_once('"')
                .ok_or("a quote is never closed; close it")?;
            value += part;
            // As in CSV, two quotes stand for one.
            let Some(more) = after.strip_prefix('"') else {
                return Ok((value, after));
            };
            value.push('"');
            rest = more;
        }
    }
    let mut depth = 0_u32;
    let ends_it = |c: char| {
        depth = (depth + u32::from("([{".contains(c))).saturating_sub(")]}".contains(c).into());
        c == ',' && depth == 0
    };
    let (value, rest) = text.split_at(text.find(ends_it).unwrap_or(text.len()));
    if depth > 0 && value.contains(',') {
        return Err(
            "a bracket is never closed; close it, or put the value in double quotes".into(),
        );
    }
    if value.is_empty() {
        return Err("a value is empty; remove the comma or the space after it, or write \"\" for an empty one".into());
    }
    Ok((value.trim_end().to_string(), rest))
}

/// What the JSON field `grid` stands for, as values of `--grid`. It is one of those, a list of them, or an object of lists.
pub fn grids_in_json(field: Value) -> Vec<String> {
    let quoted = |value: &Value| format!("\"{}\"", cell(value).replace('"', "\"\""));
    let grid = |(name, values): (String, Value)| match values {
        Value::Array(values) => format!(
            "{name}={}",
            Vec::from_iter(values.iter().map(quoted)).join(",")
        ),
        other => format!("{name}={}", cell(&other)),
    };
    match field {
        Value::Object(parameters) => parameters.into_iter().map(grid).collect(),
        Value::Array(grids) => grids.iter().map(cell).collect(),
        other => vec![cell(&other)],
    }
}

fn cell(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// The JSON field `each`: the text of a table, or its rows as objects.
pub fn table_in_json(field: &Value) -> Result<Axis, String> {
    let wrong = "give the text of a table, or a list of objects that all have the same fields";
    if let Value::String(text) = field {
        return table(text.as_bytes());
    }
    let objects = field.as_array().ok_or(wrong)?;
    let first = objects
        .first()
        .and_then(Value::as_object)
        .filter(|first| !first.is_empty());
    let names: Vec<String> = first.ok_or(wrong)?.keys().cloned().collect();
    let row = |object: &Value| {
        let object = object
            .as_object()
            .filter(|object| object.len() == names.len())?;
        names
            .iter()
            .map(|name| object.get(name).map(cell))
            .collect()
    };
    let rows = objects
        .iter()
        .map(row)
        .collect::<Option<_>>()
        .ok_or(wrong)?;
    checked(Axis { names, rows })
}

/// A table whose first row names the parameters.
pub fn table(bytes: &[u8]) -> Result<Axis, String> {
    if bytes.len() > limits::SCRIPT_BYTES {
        return Err(format!(
            "it is over {} MiB; split it",
            limits::SCRIPT_BYTES >> 20
        ));
    }
    let mut sheet = Sheet::parse(bytes)?;
    // Tables that were joined have their header several times.
    sheet.rows.retain(|row| row.cells != sheet.header);
    if sheet.rows.is_empty() {
        return Err(
            "it has only one line; a table needs a first row of names, and then a row for each task".into(),
        );
    }
    drop_unnamed_columns(&mut sheet)?;
    check_names(sheet.header.iter())
        .map_err(|why| format!("its first row must name the parameters, and {why}"))?;
    for Row { line, cells } in &sheet.rows {
        for (name, cell) in sheet.header.iter().zip(cells) {
            check_cell(cell, sheet.separator)
                .map_err(|why| format!("line {line}, column {name}: {why}"))?;
        }
    }
    let rows = sheet.rows.into_iter().map(|row| row.cells).collect();
    checked(Axis {
        names: sheet.header,
        rows,
    })
}

/// One that is empty, or has the row numbers that pandas and R write, means nothing.
fn drop_unnamed_columns(sheet: &mut Sheet) -> Result<(), String> {
    let is_named: Vec<bool> = sheet.header.iter().map(|name| !name.is_empty()).collect();
    for column in (0..is_named.len()).filter(|&column| !is_named[column]) {
        let means_nothing = |row: &Row| {
            let cell = &row.cells[column];
            cell.is_empty() || (column == 0 && cell.parse::<u32>().is_ok())
        };
        if !sheet.rows.iter().all(means_nothing) {
            return Err(format!(
                "column {} has no name; name it in the first row, or remove it",
                column + 1
            ));
        }
    }
    for cells in sheet
        .rows
        .iter_mut()
        .map(|row| &mut row.cells)
        .chain([&mut sheet.header])
    {
        let mut is_named = is_named.iter();
        cells.retain(|_| is_named.next() == Some(&true));
    }
    Ok(())
}

fn check_cell(cell: &str, separator: char) -> Result<(), String> {
    if cell.contains(['\n', '\r']) {
        return Err(
            "the cell goes on over several lines; close its quote, or remove the line break".into(),
        );
    }
    let Some((whole, fraction)) = cell.split_once(',') else {
        return Ok(());
    };
    let with_point = format!("{whole}.{fraction}");
    // Where commas separate the columns, such a cell is in quotes, and one like "64,64" is a list.
    let may_be_list = separator == ','
        && whole.parse::<u64>().is_ok_and(|number| number > 0)
        && !fraction.starts_with('0')
        && fraction.parse::<u64>().is_ok();
    if with_point.parse::<f64>().is_ok() && !may_be_list {
        return Err(format!(
            "{cell:.64} could have a decimal comma or a thousands separator, or be a list; write {with_point:.64}, \
             leave the comma out, or put the list in brackets"
        ));
    }
    Ok(())
}
