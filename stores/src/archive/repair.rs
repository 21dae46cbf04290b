//! Listing an archive's files again from the files themselves, whose names have their ranges and checksums.
//!
//! The folder also has files that compaction replaced, and strays that were never committed. Strays can be some of the
//! hours of a range without the others, so of the ways to cover a partition's offsets, the one with the most records wins.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use brackish_error::{Code, Result, bail, ensure, err};
use brackish_schemas::{Offset, Offsets, Partition};

use super::{Archive, ArchiveFile, BACKFILL_EPOCH, fencing};
use crate::delta::{Change, Commit, DataFile, Table, TimeBounds};
use crate::storage::nonce;

/// What the other stores know about how far an archive must reach.
pub struct Witnesses {
    /// The latest generation's cut, and how many records lie between `floor` and that.
    pub cut: Option<(Offsets, u64)>,
    /// Where the retained records begin.
    pub floor: Offsets,
    pub epoch: i32,
    /// Where the log's records begin, if the stream still has its log.
    pub log_starts: Option<Offsets>,
}

impl Witnesses {
    fn cut_in(&self, partition: Partition) -> Offset {
        self.cut.as_ref().map_or(Offset(0), |(cut, _)| cut.get(partition))
    }

    /// From where on no unlisted file should be added: the log still has its records, or it may be of a backfill that was
    /// interrupted. `None` if nobody knows.
    fn enough(&self, partition: Partition, has_list: bool) -> Option<Offset> {
        if partition.epoch == self.epoch {
            Some(self.log_starts.as_ref()?.get(partition).max(self.cut_in(partition)))
        } else {
            (has_list || self.cut.is_some()).then(|| self.cut_in(partition))
        }
    }
}

pub struct Repaired {
    pub added: usize,
    pub removed: usize,
    /// The intact files of backfills that are not known to have gone in.
    pub left_out: Vec<String>,
    /// The commits that say which files were backfilled may be among those that were lost.
    pub may_forget_backfills: bool,
    /// Where a Delta log that could not be read at all was moved to.
    pub old_log: Option<String>,
}

/// An intact data file.
struct Found {
    file: ArchiveFile,
    rows: u64,
    rows_before_cut: u64,
    times: Option<TimeBounds>,
    is_listed: bool,
    /// For a backfill's file, the timestamp of each stretch of offsets.
    backfills: Vec<(RangeInclusive<i64>, i64)>,
}

impl Found {
    fn is_backfill(&self) -> bool {
        self.file.partition.epoch == BACKFILL_EPOCH
    }

    /// Whether the two have other records at one offset.
    fn contradicts(&self, other: &Self) -> bool {
        let differs = |(offsets, time): &(RangeInclusive<i64>, i64)| {
            let overlaps = |own: &RangeInclusive<i64>| own.start() <= offsets.end() && offsets.start() <= own.end();
            self.backfills.iter().any(|(own, own_time)| overlaps(own) && own_time != time)
        };
        other.backfills.iter().any(differs)
    }
}

/// The files that together stand for one range. Of equal ones, a listed one is taken.
fn groups(mut files: Vec<&Found>) -> Vec<Vec<&Found>> {
    let range = |found: &Found| (found.file.range.start, found.file.range.end);
    files.sort_by_key(|found| (range(found), !found.is_listed));
    let of_range = files.chunk_by(|a, b| range(a) == range(b)).map(|same| {
        // A backfill's range is of one hour, so another file with that range is another backfill's.
        let most = if same[0].is_backfill() { 1 } else { same.len() };
        let mut hours = HashSet::new();
        let first = same[0];
        let others = same[1..].iter().copied();
        hours.insert(first.file.hour());
        // A range that is all gap has one file with no rows, under the hour in which it was written.
        let others = others.filter(|found| found.rows > 0 && hours.insert(found.file.hour()));
        [first].into_iter().chain(others).take(most).collect()
    });
    of_range.collect()
}

/// The files of one partition that lead from offset zero to `enough`, or else as far as any do, and where they end.
fn cover(files: Vec<&Found>, enough: Option<Offset>) -> (Vec<&Found>, Offset) {
    let groups = groups(files);
    // For each offset that can be reached: the most rows, then the fewest files to add, and the last group of that way.
    let mut best: BTreeMap<Offset, ((u64, i64), usize)> = BTreeMap::from([(Offset(0), ((0, 0), 0))]);
    for (index, group) in groups.iter().enumerate() {
        let range = &group[0].file.range;
        let Some((before, _)) = best.get(&range.start) else { continue };
        let add = |(rows, added): (u64, i64), found: &&Found| (rows + found.rows, added - i64::from(!found.is_listed));
        let score = group.iter().fold(*before, add);
        if best.get(&range.end).is_none_or(|(known, _)| score > *known) {
            best.insert(range.end, (score, index));
        }
    }
    let reached = enough.and_then(|enough| best.range(enough..).next()).or(best.last_key_value());
    let end = reached.map_or(Offset(0), |(end, _)| *end);
    let mut chosen = Vec::new();
    let mut at = end;
    while at > Offset(0) {
        let group = &groups[best[&at].1];
        chosen.extend(group);
        at = group[0].file.range.start;
    }
    (chosen, end)
}

fn choose<'a>(found: &'a [Found], witnesses: &Witnesses, has_list: bool) -> Result<Vec<&'a Found>> {
    let mut partitions: BTreeMap<Partition, Vec<&Found>> = BTreeMap::new();
    partitions
        .extend(witnesses.cut.iter().flat_map(|(cut, _)| cut.iter()).map(|(partition, _)| (partition, Vec::new())));
    found.iter().for_each(|found| partitions.entry(found.file.partition).or_default().push(found));
    let mut chosen = Vec::new();
    for (partition, mut files) in partitions {
        // The files of expired records stay for a while, and have more rows than the one that stands for them.
        let floors = files.iter().filter(|found| found.file.is_floor() && (found.is_listed || !has_list));
        if let Some(floor) = floors.map(|found| found.file.range.end).max() {
            files.retain(|found| {
                found.file.range.start >= floor || (found.file.is_floor() && found.file.range.end >= floor)
            });
        }
        let listed = files.iter().filter(|found| found.is_listed).map(|found| found.file.range.end);
        let needed = listed.fold(witnesses.cut_in(partition), Offset::max);
        let enough = witnesses.enough(partition, has_list).map(|enough| enough.max(needed));
        let (own, end) = cover(files.clone(), enough);
        let is_hole = enough.is_none_or(|enough| end < enough) && files.iter().any(|found| found.file.range.end > end);
        ensure!(end >= needed && !is_hole, Damaged, "no intact file has {partition}, offset {end}");
        for added in own.iter().filter(|found| found.is_backfill() && !found.is_listed) {
            if let Some(other) = files.iter().find(|other| added.contradicts(other)) {
                bail!(
                    Damaged,
                    "{} and {} have other records at the same offsets, so move the one of an interrupted backfill away",
                    added.file.file.path,
                    other.file.file.path
                );
            }
        }
        chosen.extend(own);
    }
    if let Some((_, counted)) = &witnesses.cut {
        let rows: u64 = chosen.iter().map(|found| found.rows_before_cut).sum();
        ensure!(rows == *counted, Damaged, "its intact files have {rows} of the {counted} records before the last cut");
    }
    Ok(chosen)
}

impl Archive {
    /// Deletes no data, and changes nothing unless the intact files have every record that the witnesses know of.
    /// `None` if nothing is amiss.
    pub async fn repair(&self, witnesses: &Witnesses) -> Result<Option<Repaired>> {
        let mut table = self.table.lock().await;
        table.forget();
        let loaded = match table.refresh(&self.storage).await {
            Ok(true) => self.check_format(&mut table).map(|()| true),
            other => other,
        };
        let is_readable = match loaded {
            Err(error) if error.is(Code::Damaged) => false,
            exists => exists?,
        };
        let mut listed = HashMap::new();
        let mut is_intact = false;
        if is_readable {
            listed.extend(table.files()?);
            is_intact = table.matches_checksum().await?;
        }
        let found = self.intact_files(&listed, witnesses).await?;
        let chosen = choose(&found, witnesses, is_readable)
            .and_then(|chosen| self.check_stand_ins(&listed, &chosen).map(|()| chosen))
            .map_err(|cause| {
                err!(Damaged, "{} cannot be repaired: {cause}. Restore its files from a backup", self.folder)
            })?;

        let path_of = |found: &Found| self.relative(&found.file.file.path);
        let describe = |found: &&Found| DataFile {
            path: path_of(found),
            bytes: found.file.file.bytes,
            rows: found.rows,
            times: found.times.clone(),
        };
        let add: Vec<DataFile> = chosen.iter().filter(|found| !found.is_listed).map(describe).collect();
        chosen.iter().for_each(|found| _ = listed.remove(&path_of(found)));
        if add.is_empty() && listed.is_empty() && is_intact {
            return Ok(None);
        }
        let old_log = if is_readable { None } else { self.start_anew(&mut table).await? };
        let ends: Offsets = chosen.iter().map(|found| (found.file.partition, found.file.range.end)).collect();
        let is_left_out = |found: &&Found| found.is_backfill() && found.file.range.end > ends.get(found.file.partition);
        let repaired = Repaired {
            added: add.len(),
            removed: listed.len(),
            left_out: found.iter().filter(is_left_out).map(|found| found.file.file.path.clone()).collect(),
            may_forget_backfills: chosen.iter().any(|found| found.is_backfill() && !found.is_listed),
            old_log,
        };
        let commit = table.commit(Change { add, remove: listed.into_keys().collect(), ..fencing() }).await?;
        ensure!(commit == Commit::Done, Transient, "another process changed {} meanwhile; try again", self.folder);
        *self.last_seen.lock() = Default::default();
        Ok(Some(repaired))
    }

    async fn intact_files(&self, listed: &HashMap<String, u64>, witnesses: &Witnesses) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for stored in self.list().await? {
            if let Some(file) = ArchiveFile::parse(stored.path.clone(), stored.bytes)
                && let Some(stamps) = self.intact_stamps(&file).await?
            {
                let floor = witnesses.floor.get(file.partition);
                let cut = witnesses.cut_in(file.partition);
                let stretches = stamps.chunk_by(|a, b| a.1 == b.1).filter(|_| file.partition.epoch == BACKFILL_EPOCH);
                found.push(Found {
                    rows: stamps.len() as u64,
                    rows_before_cut: stamps.iter().filter(|(offset, _)| (floor.0..cut.0).contains(offset)).count()
                        as u64,
                    times: super::file::time_range(stamps.iter().map(|(_, time)| *time)).map(super::file::time_bounds),
                    is_listed: listed.get(&self.relative(&stored.path)) == Some(&stored.bytes),
                    backfills: stretches.map(|same| (same[0].0..=same[same.len() - 1].0, same[0].1)).collect(),
                    file,
                });
            }
        }
        Ok(found)
    }

    /// A file leaves the list only for others of its hour, for a floor, or for itself if the list has its path wrong.
    fn check_stand_ins(&self, listed: &HashMap<String, u64>, chosen: &[&Found]) -> Result<()> {
        let kept: HashSet<&str> = chosen.iter().map(|found| found.file.file.path.as_str()).collect();
        for path in listed.keys().map(|path| format!("{}/{path}", self.folder)) {
            let Some(lost) = ArchiveFile::parse(path, 0).filter(|file| !kept.contains(file.file.path.as_str())) else {
                continue;
            };
            let stands_in = |found: &&Found| {
                let ArchiveFile { partition, range, .. } = &found.file;
                let overlaps = range.start < lost.range.end && lost.range.start < range.end;
                let is_of_same_hour = *partition == lost.partition && overlaps && found.file.hour() == lost.hour();
                let has_expired = *partition == lost.partition && overlaps && found.file.is_floor();
                is_of_same_hour || has_expired || found.file.file.checksum == lost.file.checksum
            };
            ensure!(chosen.iter().any(stands_in), Damaged, "no intact file has the records of {}", lost.file.path);
        }
        Ok(())
    }

    /// Moves any Delta log aside, and creates an empty one. Returns where the old one is.
    async fn start_anew(&self, table: &mut Table) -> Result<Option<String>> {
        let aside = format!("{}/_damaged_log/{}", self.folder, nonce());
        let old = self.storage.list(&format!("{}/_delta_log", self.folder)).await?;
        for file in &old {
            let content = self.storage.get(&file.path).await?.unwrap_or_default();
            self.storage.create(&format!("{aside}/{}", file.name()), content.into()).await?;
        }
        self.storage.delete(&old.iter().map(|file| file.path.clone()).collect::<Vec<_>>()).await?;
        table.forget();
        self.create(table).await?;
        Ok((!old.is_empty()).then_some(aside))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: Partition = Partition { epoch: 1, index: 0 };

    fn found(hour: u8, start: i64, end: i64, rows: u64, is_listed: bool) -> Found {
        let name = ArchiveFile::name(PARTITION, &(Offset(start)..Offset(end)), 0, 0);
        let file = ArchiveFile::parse(format!("archive/s/hour={hour}/{name}"), 0).unwrap();
        Found { file, rows, rows_before_cut: rows, times: None, is_listed, backfills: Vec::new() }
    }

    fn chosen(files: &[Found], log_start: Option<i64>) -> Result<Vec<usize>> {
        let log_starts = log_start.map(|start| [(PARTITION, Offset(start))].into_iter().collect());
        let chosen = choose(files, &Witnesses { cut: None, floor: Offsets::default(), epoch: 1, log_starts }, true)?;
        Ok((0..files.len()).filter(|index| chosen.iter().any(|found| std::ptr::eq(*found, &files[*index]))).collect())
    }

    #[test]
    fn a_listed_file_is_preferred_to_the_ones_that_it_replaced() {
        let files = [found(1, 0, 5, 5, false), found(1, 5, 9, 4, false), found(1, 0, 9, 9, true)];
        assert_eq!(chosen(&files, Some(9)).unwrap(), [2]);
        assert_eq!(chosen(&files[..2], Some(9)).unwrap(), [0, 1]);
    }

    #[test]
    fn a_stray_with_some_hours_of_a_range_loses_to_the_whole() {
        let files =
            [found(1, 0, 9, 5, false), found(1, 0, 6, 5, false), found(2, 0, 6, 1, false), found(2, 6, 9, 3, false)];
        assert_eq!(chosen(&files, Some(9)).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn what_the_log_still_has_is_left_to_the_archiver() {
        let files = [found(1, 0, 5, 5, true), found(1, 5, 9, 2, false)];
        assert_eq!(chosen(&files, Some(5)).unwrap(), [0]);
        assert_eq!(chosen(&files, None).unwrap(), [0, 1]);
    }

    #[test]
    fn a_hole_that_no_file_fills_is_refused() {
        let files = [found(1, 0, 5, 5, true), found(1, 7, 9, 2, true)];
        assert!(chosen(&files, Some(9)).unwrap_err().to_string().contains("offset 5"));
        let unlisted = [found(1, 0, 5, 5, false), found(1, 7, 9, 2, false)];
        assert!(chosen(&unlisted, None).unwrap_err().to_string().contains("offset 5"));
    }
}
