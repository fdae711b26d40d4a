//! Reads labelled questions from a CSV or TSV file, as editors and spreadsheets save it.

use csv::StringRecord;

#[derive(Debug, PartialEq)]
pub(crate) enum Samples {
    Pairs(Vec<Pair>),
    Stream(Vec<Question>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Pair {
    pub(crate) a: String,
    pub(crate) b: String,
    pub(crate) same: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Question {
    pub(crate) text: String,
    /// Questions of one category can be served by one answer.
    pub(crate) category: String,
    /// What the provider says. Without such a column, it is the category.
    pub(crate) answer: String,
}

pub(crate) fn parse(file: &[u8]) -> Result<Samples, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
    if malformed {
        return Err("the file is not Unicode text; save it as UTF-8".to_owned());
    }
    for delimiter in *b"\t,;" {
        let rows = rows(&text, delimiter)?;
        if let Some(table) = Table::find(&rows, &["a", "b", "same"], delimiter) {
            return table.read(pair).map(Samples::Pairs);
        }
        if let Some(table) = Table::find(&rows, &["text", "category"], delimiter) {
            return table.read(question).map(Samples::Stream);
        }
    }
    Err("no header row names the columns `a`, `b` and `same`, or `text` and `category`".to_owned())
}

fn rows(text: &str, delimiter: u8) -> Result<Vec<StringRecord>, String> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())
}

/// A header and the rows below it.
struct Table<'a> {
    header: &'a StringRecord,
    rows: &'a [StringRecord],
    delimiter: u8,
}

impl<'a> Table<'a> {
    fn find(rows: &'a [StringRecord], columns: &[&str], delimiter: u8) -> Option<Self> {
        let is_header = |row| columns.iter().all(|name| column(row, name).is_some());
        let start = rows.iter().position(is_header)?;
        Some(Self {
            header: &rows[start],
            rows: &rows[start + 1..],
            delimiter,
        })
    }

    /// Reads each row that is neither blank nor the header again.
    fn read<T>(
        &self,
        read: fn(&Table<'_>, &StringRecord) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        for row in self.rows {
            if row.iter().all(str::is_empty) || row == self.header {
                continue;
            }
            let line = row.position().map_or(0, csv::Position::line);
            let item = self.check(row).and_then(|()| read(self, row));
            items.push(item.map_err(|cause| format!("line {line}: {cause}"))?);
        }
        if items.is_empty() {
            return Err("the file has no rows below its header".to_owned());
        }
        Ok(items)
    }

    fn check(&self, row: &StringRecord) -> Result<(), String> {
        if self.delimiter == b'\t' && row.iter().any(|field| field.contains('\t')) {
            return Err("a quotation mark at the start of a field is not closed within it".into());
        }
        if row
            .iter()
            .skip(self.header.len())
            .any(|field| !field.is_empty())
        {
            return Err("it has more fields than the header; is a text missing its quotes?".into());
        }
        Ok(())
    }

    fn field(&self, row: &StringRecord, name: &str) -> Result<String, String> {
        column(self.header, name)
            .and_then(|index| row.get(index))
            .filter(|value| !value.is_empty())
            .map(str::to_owned)
            .ok_or_else(|| format!("`{name}` is missing"))
    }
}

fn column(header: &StringRecord, name: &str) -> Option<usize> {
    header
        .iter()
        .position(|field| field.eq_ignore_ascii_case(name))
}

fn pair(table: &Table<'_>, row: &StringRecord) -> Result<Pair, String> {
    let a = table.field(row, "a")?;
    let b = table.field(row, "b")?;
    let same = match table.field(row, "same")?.to_lowercase().as_str() {
        "1" | "1.0" | "true" | "yes" => true,
        "0" | "0.0" | "false" | "no" => false,
        other => return Err(format!("`same` is `{other}`, but must be 1 or 0")),
    };
    Ok(Pair { a, b, same })
}

fn question(table: &Table<'_>, row: &StringRecord) -> Result<Question, String> {
    let answer_column = column(table.header, "answer").map_or("category", |_| "answer");
    Ok(Question {
        text: table.field(row, "text")?,
        category: table.field(row, "category")?,
        answer: table.field(row, answer_column)?,
    })
}
