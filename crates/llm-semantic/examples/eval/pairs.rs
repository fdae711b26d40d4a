//! Reads question pairs from a tab-separated file, as editors and spreadsheets save it.

const COLUMNS: [&str; 3] = ["a", "b", "same"];

#[derive(Debug, PartialEq)]
pub(crate) struct Pair {
    pub(crate) a: String,
    pub(crate) b: String,
    pub(crate) same: bool,
}

pub(crate) fn parse(file: &[u8]) -> Result<Vec<Pair>, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
    if malformed {
        return Err("the file is not Unicode text; save it as UTF-8".to_owned());
    }
    let rows = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| error.to_string())?;
    let mut rows = rows
        .iter()
        .filter(|row| row.iter().any(|field| !field.is_empty()));
    let columns = rows
        .find_map(header)
        .ok_or("no header row names the columns `a`, `b` and `same`, with tabs between them")?;
    let pairs = rows.filter(|row| header(row).is_none()).map(|row| {
        pair(row, columns)
            .map_err(|cause| format!("line {}: {cause}", row.position().map_or(0, |at| at.line())))
    });
    let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
    if pairs.is_empty() {
        Err("the file has no pairs".to_owned())
    } else {
        Ok(pairs)
    }
}

fn header(row: &csv::StringRecord) -> Option<[usize; 3]> {
    let [a, b, same] = COLUMNS.map(|name| {
        row.iter()
            .position(|field| field.eq_ignore_ascii_case(name))
    });
    Some([a?, b?, same?])
}

fn pair(row: &csv::StringRecord, columns: [usize; 3]) -> Result<Pair, String> {
    if row.iter().any(|field| field.contains('\t')) {
        return Err("a quotation mark at the start of a field is not closed within it".to_owned());
    }
    let field = |index: usize| {
        let value = row.get(columns[index]).filter(|value| !value.is_empty());
        value.ok_or_else(|| format!("`{}` is missing", COLUMNS[index]))
    };
    let (a, b) = (field(0)?.to_owned(), field(1)?.to_owned());
    let same = match field(2)?.to_lowercase().as_str() {
        "1" | "1.0" | "true" | "yes" => true,
        "0" | "0.0" | "false" | "no" => false,
        other => return Err(format!("`same` is `{other}`, but must be 1 or 0")),
    };
    Ok(Pair { a, b, same })
}
