//! A job as the cloud sends it: without the parts that the fog has already.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::message::JobText;
use fogline_base::hash::stable_hash;
use fogline_sql::{join_modules, split_modules};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedJob {
    /// Without its modules.
    sql: Part,
    lookups: Vec<(String, Part)>,
    /// Each after its place in the SQL.
    modules: Vec<(usize, Part)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Part {
    Whole(Bytes),
    Known(u64),
}

/// A job's text, lookup tables and modules, each with its digest.
#[derive(Clone, Default)]
pub struct JobParts {
    pub text: JobText,
    /// The SQL's, then each table's, then each module's.
    pub digests: Vec<u64>,
    /// In the same order.
    parts: Vec<Bytes>,
    module_places: Vec<usize>,
}

impl JobParts {
    pub fn new(text: JobText) -> Self {
        let (sql, modules) = split_modules(&text.sql);
        let (module_places, modules): (_, Vec<_>) = modules.into_iter().unzip();
        let mut parts = vec![Bytes::from(sql)];
        parts.extend(text.lookups.iter().map(|(_, rows)| rows.clone()));
        parts.extend(modules.into_iter().map(Bytes::from));
        JobParts {
            digests: parts.iter().map(stable_hash).collect(),
            text,
            parts,
            module_places,
        }
    }

    /// For a fog that has the parts with the `known` digests.
    pub fn ship(&self, known: &[u64]) -> ShippedJob {
        let part = |index: usize| match known.contains(&self.digests[index]) {
            true => Part::Known(self.digests[index]),
            false => Part::Whole(self.parts[index].clone()),
        };
        let names = self.text.lookups.iter().map(|(name, _)| name.clone());
        let (places, first_module) = (self.module_places.iter().copied(), 1 + names.len());
        ShippedJob {
            sql: part(0),
            lookups: names.zip((1..).map(part)).collect(),
            modules: places.zip((first_module..).map(part)).collect(),
        }
    }

    /// `None` if it names a part that this job lacks, or its parts make no text.
    pub fn complete(&self, shipped: ShippedJob) -> Option<JobParts> {
        let bytes = |part| match part {
            Part::Whole(bytes) => Some(bytes),
            Part::Known(digest) => {
                let index = self.digests.iter().position(|own| *own == digest)?;
                Some(self.parts[index].clone())
            }
        };
        let lookups = shipped.lookups.into_iter();
        let lookups = lookups.map(|(name, part)| Some((name, bytes(part)?)));
        let modules = shipped.modules.into_iter();
        let modules = modules.map(|(place, part)| Some((place, bytes(part)?)));
        let modules: Vec<_> = modules.collect::<Option<_>>()?;
        Some(JobParts::new(JobText {
            lookups: lookups.collect::<Option<_>>()?,
            sql: join_modules(str::from_utf8(&bytes(shipped.sql)?).ok()?, &modules)?,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fogline_base::encoding::encode;

    #[test]
    fn only_what_has_changed_is_sent() {
        let job = |sql: &str| {
            JobParts::new(JobText {
                sql: sql.into(),
                lookups: vec![("zones".into(), vec![7; 10_000].into())],
            })
        };
        let (old, new) = (job("old"), job("new"));
        let shipped = new.ship(&old.digests);
        assert!(encode(&shipped).len() < 30);
        assert!(JobParts::default().complete(shipped.clone()).is_none());
        assert_eq!(old.complete(shipped).unwrap().text, new.text);
    }

    #[test]
    fn a_module_is_sent_as_bytes_and_only_when_it_has_changed() {
        let job = |sql: &str, byte: &str| {
            JobParts::new(JobText {
                sql: format!("{sql} X'0061736d{}' é X'0061736d'", byte.repeat(10_000)),
                lookups: vec![("zones".into(), vec![7; 10].into())],
            })
        };
        let old = job("old", "a0");
        for (new, most) in [(job("newer", "a0"), 100), (job("old", "0b"), 10_100)] {
            let shipped = new.ship(&old.digests);
            assert!(encode(&shipped).len() < most);
            assert_eq!(old.complete(shipped).unwrap().text, new.text);
        }
        let mut forged = old.ship(&[]);
        forged.modules.reverse();
        assert!(old.complete(forged).is_none());
    }
}
