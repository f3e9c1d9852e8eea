//! Which folder each row of a query goes in, and which of its columns go in the file.

use std::collections::{BTreeMap, HashMap};

use fogline_connectors::Cells;
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::Query;
use fogline_store::{Disk, Outbox, StoreError, hive};

/// Rows by their folder, whose name is ready to go before a file's. They have all their columns.
pub type ByFolder = BTreeMap<String, Vec<Batch>>;

/// The one that holds all the partitions of `query`.
pub fn folder(query: &Query) -> String {
    format!("{}/", query.name)
}

/// A query without `partition_by` has one partition, which is the folder of results itself.
pub struct Layout<'a> {
    query: &'a Query,
    keys: Vec<usize>,
    others: Vec<usize>,
    /// That of the files.
    pub schema: Schema,
}

impl<'a> Layout<'a> {
    pub fn of(query: &'a Query) -> Self {
        let keys = (query.partition_columns()).expect("the planner has checked them");
        let columns = &query.schema.columns;
        let others = Vec::from_iter((0..columns.len()).filter(|column| !keys.contains(column)));
        Layout {
            schema: Schema::new(others.iter().map(|&own| columns[own].clone()).collect()),
            query,
            keys,
            others,
        }
    }

    /// With the files' columns.
    pub fn stored(&self, batches: &[Batch]) -> Vec<Batch> {
        Vec::from_iter(batches.iter().map(|rows| rows.select(&self.others)))
    }

    /// For rows without their due times.
    pub fn split(&self, batches: &[Batch]) -> ByFolder {
        self.split_from(0, batches)
    }

    pub fn split_timed(&self, batches: &[Batch]) -> ByFolder {
        self.split_from(1, batches)
    }

    /// Splits rows that are about to be written, and keeps each value that is too long for its folder's name.
    pub fn open<D: Disk>(
        &self,
        outbox: &mut Outbox<D>,
        batches: &[Batch],
    ) -> Result<ByFolder, StoreError> {
        let partitions = self.split(batches);
        for (path, rows) in partitions.iter().filter(|(path, _)| hive::is_cut(path)) {
            let (mut folder, values) = (folder(self.query), self.values(0, &rows[0].slice(0, 1)));
            for (name, value) in path.split_inclusive('/').skip(1).zip(values) {
                folder += name;
                let file = folder.clone() + hive::VALUE_FILE;
                if hive::is_cut(name) && !outbox.has(&file)? {
                    outbox.put(&file, value.get(0).unwrap_or_default().to_vec().into());
                }
            }
        }
        Ok(partitions)
    }

    /// The query's own columns start at `first`.
    fn split_from(&self, first: usize, batches: &[Batch]) -> ByFolder {
        if self.keys.is_empty() {
            return ByFolder::from([(String::new(), batches.to_vec())]);
        }
        // Otherwise each partition might get a row or two from every batch.
        let joined = Batch::concat(batches).map_or_else(|_| batches.to_vec(), Vec::from_iter);
        let mut partitions = ByFolder::new();
        for rows in joined {
            let values = self.values(first, &rows);
            let mut groups = HashMap::<Vec<_>, Vec<usize>>::new();
            // Neighbouring rows mostly share their partition.
            let key = |row: usize| values.iter().map(move |cells| cells.get(row));
            for run in Vec::from_iter(0..rows.rows()).chunk_by(|&a, &b| key(a).eq(key(b))) {
                groups.entry(key(run[0]).collect()).or_default().extend(run);
            }
            for (key, group) in groups {
                let own = rows
                    .take(&group)
                    .expect("some of a batch's rows fit a batch");
                partitions.entry(self.path(&key)).or_default().push(own);
            }
        }
        partitions
    }

    fn values(&self, first: usize, rows: &Batch) -> Vec<Cells> {
        let columns = &self.query.schema.columns;
        let cells = |&key: &usize| Cells::new(&rows.columns()[first + key], columns[key].ty);
        self.keys.iter().map(cells).collect()
    }

    fn path(&self, values: &[Option<&[u8]>]) -> String {
        let mut path = folder(self.query);
        for (&key, &value) in self.keys.iter().zip(values) {
            path += &hive::folder_name(&self.query.schema.columns[key].name, value);
            path.push('/');
        }
        path
    }
}
