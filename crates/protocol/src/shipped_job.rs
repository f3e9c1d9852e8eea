//! A job as the cloud sends it: without the parts that the fog has already.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::message::JobText;
use fogline_base::hash::stable_hash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedJob {
    sql: Part,
    lookups: Vec<(String, Part)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Part {
    Whole(Bytes),
    Known(u64),
}

/// A job's text and lookup tables, each with its digest.
#[derive(Clone, Default)]
pub struct JobParts {
    pub text: JobText,
    /// The SQL's, and then each table's.
    pub digests: Vec<u64>,
}

impl JobParts {
    pub fn new(text: JobText) -> Self {
        let digests = parts(&text).map(stable_hash).collect();
        JobParts { text, digests }
    }

    /// For a fog that has the parts with the `known` digests.
    pub fn ship(&self, known: &[u64]) -> ShippedJob {
        let part = |digest: &u64, bytes: Bytes| match known.contains(digest) {
            true => Part::Known(*digest),
            false => Part::Whole(bytes),
        };
        let lookups = self.text.lookups.iter().zip(&self.digests[1..]);
        let lookup = |((name, rows), digest): (&(String, Bytes), _)| {
            (name.clone(), part(digest, rows.clone()))
        };
        ShippedJob {
            sql: part(&self.digests[0], self.text.sql.clone().into()),
            lookups: lookups.map(lookup).collect(),
        }
    }

    /// `None` if it names a part that this job lacks, or its SQL is no text.
    pub fn complete(&self, shipped: ShippedJob) -> Option<JobParts> {
        let bytes = |part| match part {
            Part::Whole(bytes) => Some(bytes),
            Part::Known(digest) => {
                let index = self.digests.iter().position(|own| *own == digest)?;
                parts(&self.text).nth(index).map(Bytes::copy_from_slice)
            }
        };
        let lookups = shipped.lookups.into_iter();
        let lookups = lookups.map(|(name, part)| Some((name, bytes(part)?)));
        Some(JobParts::new(JobText {
            lookups: lookups.collect::<Option<_>>()?,
            sql: String::from_utf8(bytes(shipped.sql)?.into()).ok()?,
        }))
    }
}

fn parts(text: &JobText) -> impl Iterator<Item = &[u8]> {
    let lookups = text.lookups.iter().map(|(_, rows)| &rows[..]);
    std::iter::once(text.sql.as_bytes()).chain(lookups)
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
}
