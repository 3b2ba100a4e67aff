//! What the dump and the AOF record about each other, so that start-up can tell which is the later.
//!
//! File times cannot tell: copies and clocks change them, and a dump that is finished after a write
//! may have begun before it. So each dump has a [`Mark`] of where the AOF ended when the dump began,
//! and the AOF's manifest has a [`Lineage`], which tells the server's latest dump from a backup that
//! has been copied over it. Both are JSON, in places that Redis skips.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use crate::filesystem::{Cursor, Handle};

/// The ends of a dump hold its time and its checksum, so this much of each identifies it.
const SAMPLED_BYTES: u64 = 4096;

/// Identifies a dump by its contents, whoever wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(file: &Handle) -> io::Result<Self> {
        let length = file.length()?;
        let mut sample = length.to_le_bytes().to_vec();
        for offset in [0, length.saturating_sub(SAMPLED_BYTES)] {
            Cursor::new(file, offset).take(SAMPLED_BYTES).read_to_end(&mut sample)?;
        }
        Ok(Self(sha1_smol::Sha1::from(sample).digest().to_string()))
    }
}

/// The dump that is on the disk when an AOF gets its lineage.
pub struct FirstDump {
    pub fingerprint: Fingerprint,
    /// The data has gone on from it. Otherwise it was only passed over, and may hold other data.
    pub is_superseded: bool,
}

/// Where an AOF ends. It grows with every write and every rewrite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AofEnd {
    /// The sequence numbers of the base and of the last incremental file, or 0 for none.
    pub base: u64,
    pub increment: u64,
    /// The length of that incremental file.
    pub bytes: u64,
}

/// In a dump: the state of the AOF when the dump began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// [`Lineage::id`].
    pub aof: u64,
    pub end: AofEnd,
    /// Counts the dumps that have been saved beside this AOF.
    pub number: u64,
    /// The server had stopped appending, so the dump may hold writes that the AOF lacks.
    pub is_past_end: bool,
}

/// In a manifest: which dumps hold nothing that the AOF lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// It lasts through rewrites, for as long as the AOF misses no write.
    pub id: u64,
    /// The dump that was there when the AOF got this id, until the server has replaced it.
    pub first_dump: Option<Fingerprint>,
    /// See [`FirstDump::is_superseded`]. Manifests of 0.2.0 and earlier do not say.
    #[serde(default)]
    pub supersedes_first_dump: bool,
    /// [`Mark::number`] of the latest dump. It is set after that dump is in place, so a crash in
    /// between leaves it one behind.
    pub last_dump: u64,
    /// A server has stopped appending to the AOF, and has gone on taking writes.
    pub is_abandoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Same,
    AofIsLater,
    DumpIsLater,
    /// Each may hold what the other lacks.
    Unknown,
}

impl Lineage {
    pub fn new(dump: Option<FirstDump>) -> Self {
        Self {
            id: fastrand::u64(..),
            supersedes_first_dump: dump.as_ref().is_some_and(|dump| dump.is_superseded),
            first_dump: dump.map(|dump| dump.fingerprint),
            last_dump: 0,
            is_abandoned: false,
        }
    }

    /// Whether the dump was saved beside this AOF, or is the one that the AOF's data came from.
    pub fn owns(&self, dump: &Fingerprint, mark: Option<Mark>) -> bool {
        mark.is_some_and(|mark| mark.aof == self.id)
            || self.supersedes_first_dump && self.first_dump.as_ref() == Some(dump)
    }

    /// For a dump that begins while the AOF is up to date, and ends at `end`.
    pub fn mark(&self, end: AofEnd) -> Mark {
        Mark { aof: self.id, end, number: self.last_dump + 1, is_past_end: false }
    }

    /// Compares the AOF, which ends at `end`, with a dump.
    pub fn order(&self, end: AofEnd, dump: &Fingerprint, mark: Option<Mark>) -> Order {
        match mark.filter(|mark| mark.aof == self.id) {
            Some(mark) if mark.end == end && mark.is_past_end => Order::DumpIsLater,
            Some(mark) if mark.end == end => Order::Same,
            Some(mark) if mark.end < end && !mark.is_past_end && mark.number >= self.last_dump => {
                Order::AofIsLater
            }
            None if self.first_dump.as_ref() == Some(dump) => Order::AofIsLater,
            _ => Order::Unknown,
        }
    }
}

/// The text in which a [`Mark`] or a [`Lineage`] is stored.
pub fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("numbers and strings always have a JSON form")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(bytes: u64) -> AofEnd {
        AofEnd { base: 1, increment: 1, bytes }
    }

    #[test]
    fn a_dump_is_placed_by_where_the_aof_ended_when_it_began() {
        let lineage = Lineage::new(None);
        let order = |end, mark| lineage.order(end, &Fingerprint("any".into()), Some(mark));
        let mark = lineage.mark(at(10));
        assert_eq!(order(at(10), mark), Order::Same);
        assert_eq!(order(at(11), mark), Order::AofIsLater);
        assert_eq!(order(AofEnd { base: 2, increment: 2, bytes: 0 }, mark), Order::AofIsLater);
        // Someone has cut the AOF short, perhaps to undo a FLUSHALL.
        assert_eq!(order(at(9), mark), Order::Unknown);
        let past = Mark { is_past_end: true, ..mark };
        assert_eq!(order(at(10), past), Order::DumpIsLater);
        assert_eq!(order(at(11), past), Order::Unknown);
        assert_eq!(order(at(10), Mark { aof: !lineage.id, ..mark }), Order::Unknown);
    }

    /// Files that hold these forms exist, so they must stay readable.
    #[test]
    fn the_stored_forms_do_not_change() {
        let first_dump = Some(Fingerprint("ab".into()));
        let lineage = Lineage {
            id: 7,
            first_dump,
            supersedes_first_dump: false,
            last_dump: 2,
            is_abandoned: true,
        };
        let stored = r#"{"id":7,"first_dump":"ab","last_dump":2,"is_abandoned":true}"#;
        assert_eq!(serde_json::from_str(stored).ok().as_ref(), Some(&lineage));
        let stored =
            r#"{"aof":7,"end":{"base":1,"increment":1,"bytes":5},"number":3,"is_past_end":false}"#;
        assert_eq!(serde_json::from_str(stored).ok(), Some(lineage.mark(at(5))));
    }

    #[test]
    fn only_the_latest_dump_is_known_to_be_passed_over_safely() {
        let first = Fingerprint("first".into());
        let other = Fingerprint("other".into());
        let mut lineage = Lineage { first_dump: Some(first.clone()), ..Lineage::new(None) };
        assert_eq!(lineage.order(at(5), &first, None), Order::AofIsLater);
        assert_eq!(lineage.order(at(5), &other, None), Order::Unknown);
        let backup = lineage.mark(at(1));
        lineage.last_dump = backup.number + 1;
        assert_eq!(lineage.order(at(5), &other, Some(backup)), Order::Unknown);
    }
}
