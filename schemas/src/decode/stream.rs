//! A stream's records as its columns, whatever their format, and whichever part of a record each column comes from.
//!
//! A record that Brackish wrote from a file or a request has no key or headers of the user's. So its value has those
//! columns too, under their own names.

use arrow::array::{Array, UInt32Array};
use arrow::buffer::NullBuffer;

use super::items::{self, Footprint, Items};
use super::parts::Parts;
use super::tombstones::Tombstones;
use super::{Decoded, Decoder, debezium, interleaved, protobuf};
use crate::registered::{self, Writers};
use crate::{Column, Encoding, Envelope, Format, Part, Records, Stream};

pub struct StreamDecoder {
    stream: Stream,
    /// For the records that Brackish wrote.
    written: Decoder,
    /// For the values of all others.
    values: Decoder,
    /// Without a primary key, a tombstone is a bad record.
    tombstones: Option<Tombstones>,
}

/// What some records hold: one entry for each, or for each event of one that has several.
pub struct Entries {
    /// With a row for each entry.
    pub records: Records,
    /// For each entry, how many of its record come before it.
    pub items: Vec<i32>,
    pub decoded: Decoded,
    /// Null for each entry that is a tombstone, or a change event that stands for one.
    pub has_value: Option<NullBuffer>,
}

impl Entries {
    fn new(records: Records, items: Vec<i32>, decoded: Decoded) -> Self {
        Self { has_value: records.values.nulls().cloned(), records, items, decoded }
    }
}

fn is_written(column: &Column) -> bool {
    matches!(column.part, Part::Value | Part::Key | Part::WholeKey | Part::Header)
}

impl StreamDecoder {
    pub fn new(stream: &Stream) -> Self {
        let as_field = |column: &Column| match column.part {
            Part::Value => column.clone(),
            _ => Column { part: Part::Value, field: column.name.clone(), steps: Vec::new(), ..column.clone() },
        };
        let decoder = |is_wanted: fn(&Column) -> bool| {
            let columns: Vec<_> = stream.columns.iter().filter(|column| is_wanted(column)).map(as_field).collect();
            Decoder { envelope: stream.envelope, needs_a_field: true, ..Decoder::new(&columns, stream.time_zone) }
        };
        Self {
            written: decoder(is_written),
            values: decoder(|column| column.part == Part::Value),
            tombstones: stream.primary_key.as_ref().map(|key| Tombstones::new(stream, key)),
            stream: stream.clone(),
        }
    }

    /// Of the columns that a file or a request gives.
    pub fn for_input(&self) -> &Decoder {
        &self.written
    }

    /// `format` is that of the records which say no more than [`Encoding::Declared`].
    pub fn decode(&self, records: Records, format: Format, writers: &Writers) -> Entries {
        if self.stream.envelope == Some(Envelope::Debezium) {
            let opened = debezium::open(&self.stream, &self.written, &records, format, writers);
            let mut decoded = self.decode_rows(&opened.records, Format::Json, writers);
            decoded.bad.extend(opened.refused);
            let has_value = opened.records.values.nulls().cloned();
            return Entries { items: vec![0; records.len()], records, decoded, has_value };
        }
        let decoded = self.decode_rows(&records, format, writers);
        // A message with several events is no JSON object, so the usual records pay nothing for the search.
        let has_suspects = format == Format::Json && !decoded.bad.is_empty();
        let expand = || items::expand(&records, Footprint::of(&self.stream), |row| decoded.bad.contains_key(&row));
        let Some(Items { records, numbers, refused }) = has_suspects.then(expand).flatten() else {
            let items = vec![0; records.len()];
            return Entries::new(records, items, decoded);
        };
        let mut decoded = self.decode_rows(&records, format, writers);
        decoded.bad.extend(refused);
        Entries::new(records, numbers, decoded)
    }

    /// The rows and the items of [`Self::decode`], without their columns.
    pub fn split(&self, records: Records) -> (Records, Vec<i32>) {
        let has_items = self.stream.format == Format::Json && !self.values.columns.is_empty();
        match has_items.then(|| items::expand(&records, Footprint::of(&self.stream), |_| true)).flatten() {
            Some(Items { records, numbers, .. }) => (records, numbers),
            None => {
                let numbers = vec![0; records.len()];
                (records, numbers)
            }
        }
    }

    fn decode_rows(&self, records: &Records, format: Format, writers: &Writers) -> Decoded {
        if let Some(tombstones) = self.tombstones.as_ref().filter(|_| records.values.null_count() > 0) {
            let (empty, others): (Vec<_>, Vec<_>) =
                (0..records.len() as u32).partition(|row| records.values.is_null(*row as usize));
            return match others.is_empty() {
                true => tombstones.decode(records, writers),
                false => self.decode_apart(records, [empty, others], format, writers),
            };
        }
        let is_plain = self.values.columns.len() == self.stream.columns.len();
        if is_plain && matches!(format, Format::Json | Format::AvroConfluent) {
            return self.decode_values(records, format, writers);
        }
        let first = records.encodings.first().copied().unwrap_or(Encoding::Declared);
        let is_alike = |encoding: &Encoding| match first {
            Encoding::Declared | Encoding::Converted => *encoding == first,
            _ => !matches!(encoding, Encoding::Declared | Encoding::Converted),
        };
        if !records.encodings.iter().all(is_alike) {
            let (alike, others) =
                (0..records.len() as u32).partition(|row| is_alike(&records.encodings[*row as usize]));
            return self.decode_apart(records, [alike, others], format, writers);
        }
        match first {
            Encoding::Declared => {
                self.with_parts(records, self.decode_values(records, format, writers), false, writers)
            }
            Encoding::Converted => {
                self.with_parts(records, self.decode_values(records, Format::Json, writers), false, writers)
            }
            _ => self.with_parts(records, self.written.decode(&records.values, &records.encodings), true, writers),
        }
    }

    /// Decodes two sets of rows each by itself, and puts them back in their order.
    fn decode_apart(&self, records: &Records, sets: [Vec<u32>; 2], format: Format, writers: &Writers) -> Decoded {
        let mut picks = vec![(0, 0); records.len()];
        let mut whole = Decoded::default();
        let [first, second] = [0, 1].map(|set| {
            let rows = &sets[set];
            rows.iter().enumerate().for_each(|(index, row)| picks[*row as usize] = (set, index));
            let part = self.decode_rows(&records.pick(&UInt32Array::from(rows.clone()), None), format, writers);
            whole.bad.extend(part.bad.into_iter().map(|(index, cause)| (rows[index] as usize, cause)));
            part.columns
        });
        whole.columns = first.iter().zip(&second).map(|(first, second)| interleaved([first, second], &picks)).collect();
        whole.present = vec![true; first.len()];
        whole.has_refused = vec![false; first.len()];
        whole
    }

    fn decode_values(&self, records: &Records, format: Format, writers: &Writers) -> Decoded {
        let Decoder { columns, time_zone, .. } = &self.values;
        match format {
            // Whatever the values are, no column reads them.
            _ if columns.is_empty() => {
                let empty = (0..records.len()).filter(|row| records.values.is_null(*row));
                Decoded { bad: empty.map(|row| (row, super::NO_VALUE.to_owned())).collect(), ..Decoded::default() }
            }
            Format::Json => self.values.decode(&records.values, &records.encodings),
            Format::AvroConfluent => {
                let (values, unreadable) = registered::values_as_json(records, writers);
                let mut decoded = self.values.decode(&values, &records.encodings);
                decoded.bad.extend(unreadable);
                decoded
            }
            Format::Protobuf | Format::ProtobufConfluent => {
                let declared = self.stream.proto.as_ref().and_then(|file| file.declared.as_deref());
                protobuf::decode(columns, *time_zone, records, declared, writers)
            }
        }
    }

    /// Puts the columns that `read` lacks among its own.
    fn with_parts(&self, records: &Records, read: Decoded, was_written: bool, writers: &Writers) -> Decoded {
        let parts = Parts::new(&self.stream, records, writers);
        let mut own = read.columns.into_iter().zip(read.present).zip(read.has_refused);
        let mut whole = Decoded { bad: read.bad, ..Decoded::default() };
        for column in &self.stream.columns {
            let is_read = if was_written { is_written(column) } else { column.part == Part::Value };
            match is_read.then(|| own.next()).flatten() {
                Some(((array, present), has_refused)) => {
                    whole.columns.push(array);
                    whole.present.push(present);
                    whole.has_refused.push(has_refused);
                }
                None => parts.add_column(column, &mut whole),
            }
        }
        whole
    }
}
