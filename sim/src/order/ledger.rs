//! The accesses that later ones may conflict with, by page of host memory, so that aliases meet.
//!
//! An access leaves a byte's record once a later one stands for it. So a page has few records, however often it is used.

use hashbrown::HashMap;

use super::bytes::Bytes;
use super::client::Use;
use super::knowledge::{Cache, Knowledge};
use super::rules::{Access, Missing, Rigour};

struct Record {
    access: Access,
    bytes: Box<Bytes>,
}

#[derive(Default)]
pub struct Ledger {
    /// Oldest first.
    pages: HashMap<usize, Vec<Record>>,
    /// How many pages the last sweep left.
    swept: usize,
}

/// The lines that these accesses may have left in a cache.
fn lines_in(cache: Cache, records: &[Record], known: &Knowledge) -> Bytes {
    let mut lines = Bytes::NONE;
    for Record { access, bytes } in records {
        let fills = access.reads() && Cache::on(access.client.path).contains(&cache);
        if fills && !known.is_visible(cache, access.client.unit, access.command.moment) {
            lines.add_lines(bytes);
        }
    }
    lines
}

impl Ledger {
    /// Visits each earlier access to `page` that `later` may not follow, with the bytes concerned.
    pub fn conflicts(
        &self,
        page: usize,
        later: &Access,
        known: &Knowledge,
        rigour: Rigour,
        mut visit: impl FnMut(&Access, &Bytes, Missing),
    ) {
        // What a backend has read stays in its cache until that is flushed, whoever writes it meanwhile.
        let mut cached: Option<Bytes> = None;
        let records = self.pages.get(&page).map_or(&[][..], Vec::as_slice);
        for (index, Record { access, bytes }) in records.iter().enumerate() {
            if let Some(missing) = later.lacks(access, known, rigour) {
                match missing {
                    Missing::Invalidation(_) if !rigour.is_warm => {
                        for cache in later.stale_caches(access, known) {
                            let stale = bytes.within(&lines_in(cache, &records[..index], known));
                            visit(access, &stale, Missing::Invalidation(cache));
                        }
                    }
                    _ => visit(access, bytes, missing),
                }
            } else if later.client.unit.is_backend() && later.has_unit_of(access) {
                if !known.has_finished(access.client.unit, access.command.moment) {
                    cached.get_or_insert(Bytes::NONE).add(bytes);
                }
            } else if let Some(cached) = cached.as_ref().filter(|_| access.writes() && !later.is_of(access)) {
                visit(access, &bytes.within(cached), Missing::BackendFlush);
            }
        }
    }

    /// Whether `later` may overlap with another packet's coherent writes to `page`.
    pub fn meets(&self, page: usize, later: &Access, known: &Knowledge, rigour: Rigour) -> bool {
        let mut earlier = self.pages.get(&page).into_iter().flatten().map(|record| &record.access);
        let is_running = |access: &Access| !known.has_finished(access.client.unit, access.command.moment);
        later.is_coherent()
            && earlier.any(|it| it.cooperates_with(later, rigour) && it.writes() && !it.is_of(later) && is_running(it))
    }

    /// Adds an access that has been checked.
    pub fn record(&mut self, page: usize, access: Access, bytes: Box<Bytes>) {
        let records = self.pages.entry(page).or_default();
        let is_like =
            |other: &Access| other.has_unit_of(&access) && (other.client, other.usage) == (access.client, access.usage);
        let overwrites = access.usage == Use::Write && !access.is_coherent();
        records.retain_mut(|Record { access: older, bytes: own }| {
            let stays_cached =
                !older.writes() && (older.client.unit.is_backend() || !Cache::on(older.client.path).is_empty());
            if !older.is_of(&access) && (is_like(older) || overwrites && !stays_cached) {
                own.remove(&bytes);
            }
            !own.is_empty()
        });
        match records.iter_mut().rfind(|record| record.access.is_of(&access) && is_like(&record.access)) {
            Some(same) => {
                same.bytes.add(&bytes);
                same.access.instruction.take_if(|&mut own| Some(own) != access.instruction);
            }
            None => records.push(Record { access, bytes }),
        }
    }

    /// Now and then, drops the accesses that had finished before the oldest pending submission. Like the host's
    /// writes, those need only the invalidations that every submission must make.
    pub fn sweep(&mut self, oldest: &Knowledge) {
        if self.pages.len() > 2 * self.swept {
            self.pages.retain(|_, records| {
                records.retain(|Record { access, .. }| !oldest.has_finished(access.client.unit, access.command.moment));
                !records.is_empty()
            });
            self.swept = self.pages.len();
        }
    }
}
