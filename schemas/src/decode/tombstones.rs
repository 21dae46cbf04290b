//! A record with no value, which in a stream with a primary key deletes the row that the record's key names.

use super::Decoded;
use super::parts::Parts;
use crate::registered::Writers;
use crate::{Column, Part, PrimaryKey, Records, Stream};

/// Has the stream's columns, each from the part of a tombstone that stands in for it. The others are null.
pub struct Tombstones(Stream);

impl Tombstones {
    pub fn new(stream: &Stream, key: &PrimaryKey) -> Self {
        let stand_in = |(index, column): (usize, &Column)| {
            let from = |part| Column { part, ..Column::new(&column.name, column.kind.clone()) };
            match column.part {
                Part::Value if key.columns.contains(&index) => Column {
                    part: Part::Key,
                    field: stream.key_field(index).into(),
                    steps: Vec::new(),
                    ..column.clone()
                },
                Part::Timestamp | Part::Partition | Part::Offset => column.clone(),
                _ if key.columns.contains(&index) => column.clone(),
                _ if stream.event_time == Some(index) => Column { required: true, ..from(Part::Timestamp) },
                _ => from(Part::Value),
            }
        };
        Self(Stream { columns: stream.columns.iter().enumerate().map(stand_in).collect(), ..stream.clone() })
    }

    pub fn decode(&self, records: &Records, writers: &Writers) -> Decoded {
        let parts = Parts::new(&self.0, records, writers);
        let mut decoded = Decoded::default();
        self.0.columns.iter().for_each(|column| parts.add_column(column, &mut decoded));
        for cause in decoded.bad.values_mut() {
            *cause = format!("the record is a tombstone, and its key names no row: {cause}");
        }
        decoded
    }
}
