//! The columns that Hive-style folders, such as `day=2025-03-01`, give the files in them.

use std::fs;
use std::path::Path;

use fogline_plan::graph::ColumnDefault;
use fogline_store::hive;

use crate::format::layout::{Layout, same_name};

/// The column that `folder` is a partition by.
pub fn column(folder: &Path) -> Option<String> {
    hive::column(folder.file_name()?.to_str()?)
}

/// Each column with its value, the outermost first.
pub fn values(file: &Path) -> Vec<(String, Option<String>)> {
    let value = |folder: &Path| {
        let name = folder.file_name()?.to_str()?;
        let whole = hive::is_cut(name).then(|| fs::read_to_string(folder.join(hive::VALUE_FILE)));
        whole.and_then(Result::ok).or_else(|| hive::value(name))
    };
    let folders = Vec::from_iter(file.ancestors().skip(1));
    let outermost_first = folders.into_iter().rev();
    (outermost_first.filter_map(|folder| Some((column(folder)?, value(folder))))).collect()
}

/// With the values of the folders of `file` as defaults, so that the file's own come first.
pub fn layout_of(file: &Path, layout: &Layout) -> Layout {
    let mut own = layout.clone();
    for (name, value) in values(file) {
        let mut columns = layout.schema.columns.iter();
        if let Some(index) = columns.position(|column| same_name(&column.name, &name))
            && !layout.is_result
            && layout.defaults.get(&index) != Some(&ColumnDefault::Now)
        {
            let default = value.map_or(ColumnDefault::Null, ColumnDefault::Constant);
            own.defaults.insert(index, default);
        }
    }
    own
}
