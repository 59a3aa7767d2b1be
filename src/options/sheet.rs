//! Reads a table whose first row names its columns, as spreadsheets and `sacct -P` write it.

const SEPARATORS: [(char, &str); 4] = [
    (',', "commas"),
    (';', "semicolons"),
    ('\t', "tabs"),
    ('|', "bars"),
];

pub struct Sheet {
    pub separator: char,
    pub header: Vec<String>,
    pub rows: Vec<Row>,
}

/// It has a cell for each column, without spaces around it.
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Sheet {
    /// Empty rows are left out, and so are empty columns at the right.
    pub fn parse(bytes: &[u8]) -> Result<Sheet, String> {
        // The reader counts lines by LF alone.
        let text = decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
        let separator = find_separator(&text)?;
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator as u8)
            // sacct quotes nothing.
            .quoting(separator != '|')
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut rows = Vec::new();
        for record in reader.records() {
            let record = record.map_err(|error| error.to_string())?;
            let line = record.position().map_or(0, csv::Position::line);
            let is_hint = rows.is_empty() && record[0].starts_with("sep=");
            if !is_hint && record.iter().any(|cell| !cell.is_empty()) {
                let cells = record.iter().map(unquoted).collect();
                rows.push(Row { line, cells });
            }
        }
        if rows.is_empty() {
            return Err("it is empty; its first row must name the columns".to_string());
        }
        let mut header = rows.remove(0).cells;
        while header.pop_if(|name| name.is_empty()).is_some() {}
        for Row { line, cells } in &mut rows {
            while cells.len() > header.len() && cells.pop_if(|cell| cell.is_empty()).is_some() {}
            if cells.len() != header.len() {
                return Err(format!(
                    "line {line} has {} cells, and the first row names {}; remove any title above the names, give each \
                     row a cell for each name, and put quotes around a cell that has a {separator:?}",
                    cells.len(),
                    header.len()
                ));
            }
        }
        Ok(Sheet {
            separator,
            header,
            rows,
        })
    }

    /// The first of these names that a column has, in any case.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        let position = |name: &&str| {
            self.header
                .iter()
                .position(|own| own.eq_ignore_ascii_case(name))
        };
        names.iter().find_map(position)
    }
}

/// The reader takes a quote after a space, as in `a, "b"`, for part of the cell.
fn unquoted(cell: &str) -> String {
    let inside = cell
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inside
        .filter(|inside| !inside.contains('"'))
        .unwrap_or(cell)
        .to_string()
}

pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err("it is not text in UTF-8; save it as \"CSV UTF-8\"".to_string());
    }
    Ok(text)
}

/// The first line has it, whether that is the header or Excel's `sep=;`.
fn find_separator(text: &str) -> Result<char, String> {
    let first_line = text
        .trim_start()
        .split(['\r', '\n'])
        .next()
        .unwrap_or_default();
    let found = Vec::from_iter(
        SEPARATORS
            .iter()
            .filter(|(separator, _)| first_line.contains(*separator)),
    );
    match found[..] {
        [] => Ok(','),
        [(separator, _)] => Ok(*separator),
        [(_, first), (_, second), ..] => Err(format!(
            "its first row has both {first} and {second}; separate the columns with just one of them"
        )),
    }
}
