//! How a lane looks to the engine that it is handed off to: its name and its columns.

use fogline_operators::{Column, Schema};

use super::{Job, Lane};

/// The two fields of the record that ends each segment of a lane.
pub const SEGMENT: &str = "_segment";
pub const WATERMARK: &str = "_watermark";

/// Flink's window functions add these, and refuse a table that has them.
const RESERVED: [&str; 3] = ["window_start", "window_end", "window_time"];

/// Its first query's, and enough of a hash to tell it from that query's other lanes.
pub fn name(job: &Job, lane: &Lane) -> String {
    // The folders of running hand-offs are named by origin, which copies of a union share.
    let first = (job.lanes().iter()).find(|other| other.origin_id == lane.origin_id);
    let hash = match first == Some(lane) {
        true => lane.origin_id,
        false => lane.id,
    };
    let query = lane.queries.first().map(|&query| &job.queries()[query]);
    format!(
        "{}_{:08x}",
        plain(query.map_or("", |query| &query.name)),
        hash as u32
    )
}

pub fn columns(job: &Job, lane: &Lane) -> Schema {
    with_plain_names(job.schema(lane.from))
}

/// With names that differ from each other, such as `sum_total_error` for `sum(total).error`. None
/// starts with an underscore.
pub(crate) fn with_plain_names(schema: &Schema) -> Schema {
    let mut columns: Vec<Column> = Vec::new();
    for column in &schema.columns {
        let mut name = plain(&column.name);
        while RESERVED.contains(&name.as_str()) || columns.iter().any(|taken| taken.name == name) {
            name.push('_');
        }
        columns.push(Column::new(name, column.ty));
    }
    Schema::new(columns)
}

fn plain(name: &str) -> String {
    const MOST_WORDS: usize = 8;
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words
        .filter(|word| !word.is_empty())
        .take(MOST_WORDS)
        .collect();
    match words[..] {
        [] => "unnamed".into(),
        _ => words.join("_").to_ascii_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use fogline_operators::Type;

    use super::*;

    #[test]
    fn names_become_plain_and_stay_apart() {
        let names = [
            "count(*)",
            "Count",
            "sum(a).error",
            "_segment",
            "window_end",
            "ü",
        ];
        let schema = Schema::new(names.map(|name| Column::new(name, Type::INT)).into());
        let plain: Vec<_> = with_plain_names(&schema)
            .columns
            .into_iter()
            .map(|c| c.name)
            .collect();
        assert_eq!(
            plain,
            [
                "count",
                "count_",
                "sum_a_error",
                "segment",
                "window_end_",
                "unnamed"
            ]
        );
    }
}
