//! Which records of a stream are about some subjects, and what is left of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, BinaryBuilder, UInt32Array};
use brackish_error::{Context, Result};

use super::{Found, Item, Subjects};
use crate::decode::{Entries, Footprint, StreamDecoder};
use crate::registered::Writers;
use crate::{
    CURSOR_HEADER, ColumnType, Encoding, Format, Metadata, MetadataBuilder, ORIGIN_HEADER, Part, Records, Stream,
    stable_identities,
};

/// How much memory the events that are decoded at once may take.
const DECODED_BYTES: usize = 16 << 20;

pub struct Eraser {
    pub stream: Stream,
    decoder: StreamDecoder,
    subject: usize,
    subjects: Arc<Subjects>,
    /// Of the erasure.
    number: u64,
}

#[derive(Default)]
pub struct Findings {
    /// The records as they are now, if any has changed.
    pub records: Option<Records>,
    /// Each event of a message counts.
    pub erased: u64,
    /// How many of those name each subject in its column, by a number that tells the subjects apart.
    pub named: BTreeMap<usize, u64>,
    /// Those that are someone else's, or nobody's, and have a distinctive value all the same. They stay.
    pub mentions: u64,
}

/// The new value of a record.
type Remains = (Encoding, Vec<u8>);

/// The value, the key and the user's headers.
fn contents(records: &Records, row: usize) -> impl Iterator<Item = &[u8]> {
    let headers = records.headers_of(row).filter(|(name, _)| ![CURSOR_HEADER, ORIGIN_HEADER].contains(name));
    [records.value(row), records.key(row)].into_iter().chain(headers.map(|(_, value)| value)).flatten()
}

fn found_in(subjects: &Subjects, records: &Records, row: usize) -> Found {
    let has_more = |all: &Metadata| all.keys.value_length(row) > 0 || all.headers.value_length(row) > 0;
    // Most records have only a value, and looking for headers costs as much as searching that.
    match records.value(row) {
        Some(value) if !records.metadata.as_ref().is_some_and(has_more) => subjects.found_in(value),
        _ => contents(records, row).map(|bytes| subjects.found_in(bytes)).max().unwrap_or(Found::Nothing),
    }
}

/// How many of some rows have a distinctive value.
pub fn mentions(subjects: &Subjects, records: &Records, rows: impl Iterator<Item = usize>) -> u64 {
    rows.filter(|row| found_in(subjects, records, *row) == Found::Distinctive).count() as u64
}

impl Eraser {
    pub fn new(stream: &Stream, subjects: &Arc<Subjects>, number: u64) -> Result<Self> {
        let subject = stream.subject.with_context(|| format!("`{}` names no subject", stream.name))?;
        let decoder = StreamDecoder::new(stream);
        Ok(Self { stream: stream.clone(), decoder, subject, subjects: Arc::clone(subjects), number })
    }

    /// Whether a record with no escapes can be a subject's only if the value stands in it. A search is quicker than decoding.
    fn is_spelled_out(&self) -> bool {
        let Stream { columns, format, envelope, primary_key, .. } = &self.stream;
        let column = &columns[self.subject];
        let is_plain_json = *format == Format::Json && envelope.is_none();
        is_plain_json && primary_key.is_none() && column.kind == ColumnType::Text && column.part == Part::Value
    }

    /// Erases the subjects' among these rows, which are in rising order.
    pub fn erase(&self, records: &Records, rows: &[usize], writers: &Writers) -> Result<Findings> {
        let is_spelled_out = self.is_spelled_out();
        let is_suspect = |row: &usize| match records.value(*row) {
            _ if records.encodings[*row] == Encoding::Erased => false,
            Some(value) if is_spelled_out && memchr::memchr2(b'\\', 0, value).is_none() => {
                found_in(&self.subjects, records, *row) > Found::Nothing
            }
            _ => true,
        };
        let suspects = rows.iter().copied().filter(is_suspect).map(|row| row as u32);
        let mut rest = records.pick(&UInt32Array::from_iter_values(suspects), None);
        let mut findings = Findings::default();
        let mut changed = BTreeMap::new();
        while !rest.is_empty() {
            let last = Footprint::of(&self.stream).fitting(&rest, 0, rest.len(), DECODED_BYTES).max(1) - 1;
            let end = crate::Offset(rest.place(last).offset.0 + 1);
            let entries = self.decoder.decode(rest.range(rest.start, end), self.stream.format, writers);
            rest = rest.range(end, rest.end);

            let named = self.subjects.identify(&entries.decoded.columns[self.subject])?;
            named.iter().flatten().for_each(|subject| *findings.named.entry(*subject).or_default() += 1);
            let is_theirs = self.judge(&entries, named.iter().map(Option::is_some).collect())?;
            findings.erased += is_theirs.iter().filter(|is_theirs| **is_theirs).count() as u64;
            let others = (0..is_theirs.len()).filter(|entry| !is_theirs[*entry]);
            findings.mentions += mentions(&self.subjects, &entries.records, others);
            changed.extend(self.remains(&entries.records, &is_theirs)?);
        }
        findings.records = (!changed.is_empty()).then(|| self.rewrite(records, &changed));
        Ok(findings)
    }

    /// An event is a subject's if its column has the value, or if it is a version of a subject's row. A bad record is if
    /// it has the value anywhere, though a short one counts only where the column names nobody else.
    fn judge(&self, Entries { records, decoded, .. }: &Entries, mut is_theirs: Vec<bool>) -> Result<Vec<bool>> {
        let column = &decoded.columns[self.subject];
        if let Some(key) = &self.stream.primary_key {
            let key: Vec<_> = key.columns.iter().map(|column| Arc::clone(&decoded.columns[*column])).collect();
            for (is_theirs, identity) in is_theirs.iter_mut().zip(stable_identities(&key)?) {
                *is_theirs |= self.subjects.has_row_key(&self.stream.name, identity);
            }
        }
        for entry in decoded.bad.keys().copied() {
            let enough = if column.is_null(entry) { Found::Short } else { Found::Distinctive };
            let has_value = || contents(records, entry).any(|bytes| self.subjects.found_in_bytes(bytes) >= enough);
            is_theirs[entry] = records.encodings[entry] != Encoding::Erased && (is_theirs[entry] || has_value());
        }
        Ok(is_theirs)
    }

    /// By offset, for the records that have an entry of a subject's. The others of a message keep their numbers.
    fn remains(&self, entries: &Records, is_theirs: &[bool]) -> Result<Vec<(i64, Remains)>> {
        let item = |entry: usize| match entries.values.value(entry) {
            _ if is_theirs[entry] => Ok(Item::Erased(self.number)),
            number if entries.encodings[entry] == Encoding::Erased => serde_json::from_slice(number),
            text => Ok(Item::Kept(String::from_utf8_lossy(text))),
        };
        let mut remains = Vec::new();
        let mut first = 0;
        for offsets in entries.offsets.values().chunk_by(|a, b| a == b) {
            let own = first..first + offsets.len();
            first = own.end;
            if is_theirs[own.clone()] == [true] {
                remains.push((offsets[0], (Encoding::Erased, self.number.to_string().into())));
            } else if is_theirs[own.clone()].contains(&true) {
                let items = own.map(item).collect::<Result<Vec<_>, _>>()?;
                remains.push((offsets[0], (Encoding::Items, serde_json::to_vec(&items)?)));
            }
        }
        Ok(remains)
    }

    fn rewrite(&self, records: &Records, changed: &BTreeMap<i64, Remains>) -> Records {
        let mut values = BinaryBuilder::with_capacity(records.len(), records.values.value_data().len());
        let mut encodings = records.encodings.clone();
        let mut metadata = MetadataBuilder::default();
        for (row, offset) in records.offsets.values().iter().enumerate() {
            let remains = changed.get(offset);
            let stays = |bytes: &[u8]| match remains {
                None => true,
                Some((Encoding::Items, _)) => self.subjects.found_in_bytes(bytes) == Found::Nothing,
                Some(_) => false,
            };
            values.append_option(remains.map(|(_, value)| &value[..]).or(records.value(row)));
            encodings[row] = remains.map_or(encodings[row], |(encoding, _)| *encoding);
            metadata.set_key(row, records.key(row).filter(|key| stays(key)));
            let is_kept = |(name, value): &(&str, Option<&[u8]>)| {
                [CURSOR_HEADER, ORIGIN_HEADER].contains(name) || stays(value.unwrap_or_default())
            };
            metadata.set_headers(row, records.headers_of(row).filter(is_kept));
        }
        Records { values: values.finish(), encodings, metadata: metadata.finish(records.len()), ..records.clone() }
    }
}
