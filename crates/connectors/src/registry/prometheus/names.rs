//! Which columns are gauges and which are labels, and how both are spelt.

use fogline_operators::{Schema, Type};

pub struct Names {
    pub schema: Schema,
    /// Each after the index of its column.
    pub gauges: Vec<(usize, String)>,
    pub labels: Vec<(usize, String)>,
}

impl Names {
    pub fn new(query: &str, schema: &Schema) -> Result<Self, String> {
        let (mut gauges, mut labels) = (Vec::new(), Vec::new());
        for (index, column) in schema.columns.iter().enumerate() {
            let (all, name): (&mut Vec<(usize, String)>, _) = match column.ty.held() {
                Type::Timestamp | Type::Date | Type::Bytes => continue,
                Type::Text if spell(&column.name).starts_with("__") => {
                    return Err(format!(
                        "`{}` would be a label that starts with `__`, which Prometheus reserves; rename it",
                        column.name
                    ));
                }
                Type::Text => (&mut labels, spell(&column.name)),
                _ => (&mut gauges, spell(&format!("{query}_{}", column.name))),
            };
            if let Some((other, _)) = all.iter().find(|(_, other)| *other == name) {
                let other = &schema.columns[*other].name;
                return Err(format!(
                    "`{other}` and `{}` have the same name in Prometheus; rename one",
                    column.name
                ));
            }
            all.push((index, name));
        }
        if gauges.is_empty() {
            return Err(
                "this connector needs a column that is a number or a boolean, for a gauge".into(),
            );
        }
        // So that equal series of two queries are spelt alike.
        labels.sort_by(|one, other| one.1.cmp(&other.1));
        Ok(Names {
            schema: schema.clone(),
            gauges,
            labels,
        })
    }
}

fn spell(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    match name.starts_with(|first: char| !first.is_ascii_digit()) {
        true => name,
        false => format!("_{name}"),
    }
}

/// With their braces. To Prometheus an empty label is none, so it is left out.
pub fn labels<'a>(pairs: impl Iterator<Item = (&'a str, &'a [u8])>) -> String {
    let pairs = pairs
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| {
            let value = String::from_utf8_lossy(value).replace('\\', r"\\");
            let value = value.replace('"', "\\\"").replace('\n', r"\n");
            // Its parser can take NUL for the end of the page.
            format!("{name}=\"{}\"", value.replace('\0', "\u{fffd}"))
        });
    match Vec::from_iter(pairs).join(",") {
        all if all.is_empty() => all,
        all => format!("{{{all}}}"),
    }
}
