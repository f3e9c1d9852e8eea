//! Writes an input table as the `CREATE TABLE` that declares it.

use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS};

use fogline_operators::Type;
use fogline_plan::graph::{ColumnDefault, Table};

/// With its columns, their defaults, its event time and the options of its format.
pub fn declaration(table: &Table) -> String {
    let columns = &table.schema.columns;
    let lines = columns.iter().enumerate().map(|(index, column)| {
        let default = match table.defaults.get(&index) {
            None => String::new(),
            Some(ColumnDefault::Now) => " DEFAULT now()".into(),
            Some(ColumnDefault::Null) => " DEFAULT NULL".into(),
            Some(ColumnDefault::Constant(text)) => format!(" DEFAULT {}", literal(text)),
        };
        let (name, ty) = (identifier(&column.name), type_name(column.ty));
        format!("    {name} {ty}{default}")
    });
    let time = (table.event_time).map(|column| ("event_time", &columns[column].name));
    let others = table.options.iter().map(|(key, value)| (&**key, value));
    let options = time.into_iter().chain(others);
    let options = Vec::from_iter(options.map(|(key, value)| format!("{key} = {}", literal(value))));
    let with = match options.is_empty() {
        true => String::new(),
        false => format!(" WITH ({})", options.join(", ")),
    };
    let lines = Vec::from_iter(lines).join(",\n");
    let name = identifier(&table.name);
    format!("CREATE TABLE {name} (\n{lines}\n){with};")
}

/// `name`, in quotes if it needs them.
pub fn identifier(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_word && !is_reserved(name) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

/// Most keywords, such as `id` and `time`, are good names. Only the parser knows which.
fn is_reserved(word: &str) -> bool {
    let Ok(index) = ALL_KEYWORDS.binary_search(&&*word.to_ascii_uppercase()) else {
        return false;
    };
    if RESERVED_FOR_COLUMN_ALIAS.contains(&ALL_KEYWORDS_INDEX[index]) {
        return true;
    }
    let trial = format!(
        "CREATE TABLE {word} ({word} DOUBLE);
         INSERT INTO \"0\" SELECT {word} FROM {word} WHERE {word} > 0"
    );
    !super::compile(&trial).is_ok_and(|job| job.queries()[0].schema == job.tables()[0].schema)
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn type_name(ty: Type) -> String {
    match (ty.item(), ty.fields()) {
        (Some(item), _) => format!("{}[]", type_name(item)),
        (_, Some(fields)) => {
            let fields = (fields.iter())
                .map(|field| format!("{} {}", identifier(&field.name), type_name(field.ty)));
            format!("STRUCT({})", Vec::from_iter(fields).join(", "))
        }
        _ => ty.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_reads_back_as_its_table() {
        let text = "CREATE TABLE t (\n    \"it's\" TIMESTAMP DEFAULT now(),\n    id VARCHAR DEFAULT 'a''b',\n    \
                    \"null\" STRUCT(\"1\"\"\" DOUBLE, \"select\" DATE[])[] DEFAULT NULL\n) \
                    WITH (event_time = 'it''s', format = 'json');";
        assert_eq!(
            declaration(&crate::compile(text).unwrap().tables()[0]),
            text
        );
    }
}
