//! Reading input to learn how each field can be read.

use std::collections::HashMap;

use arrow::array::{Array, BinaryArray};
use brackish_error::{Error, Result, err};
use brackish_ingest::input::{self, Chunk, Input, Layout};
use brackish_schemas::decode::{Decoder, connect_payload, items, members};
use brackish_schemas::sql::MAX_COLUMNS;
use brackish_schemas::{Column, Encoding, Tz};

use super::candidates::Field;

/// Most candidates fail on the first value, and a refusal takes far longer than a value that fits.
const FIRST_ROWS: usize = 16;

/// The input is not laid out as it was read.
#[derive(Clone)]
pub struct Mislaid {
    pub finding: String,
    remedy: String,
    pub layout: Layout,
}

impl From<Mislaid> for Error {
    fn from(mislaid: Mislaid) -> Self {
        err!(Invalid, "{}; read it with {}", mislaid.finding, mislaid.remedy).with_details(mislaid)
    }
}

#[derive(Default)]
pub struct Survey {
    /// In the order in which they first appear.
    pub fields: Vec<Field>,
    pub good_rows: usize,
    pub bad_rows: usize,
    pub warnings: Vec<String>,
    /// The first record is in the envelope of Kafka Connect.
    pub has_envelope: bool,
    by_name: HashMap<String, usize>,
    first_refusal: Option<Error>,
}

impl Survey {
    pub fn read(&mut self, input: Input) -> Result<()> {
        let name = input.name.clone();
        let layout = input.layout.clone();
        let nothing = Decoder::new(&[], Tz::UTC);
        let mut is_first = true;
        let mut is_table = false;
        let notes = input::read(input, &nothing, |mut chunk| {
            if std::mem::take(&mut is_first) && chunk.schema.is_none() && chunk.encodings[0] == Encoding::Json {
                self.has_envelope |= connect_payload(chunk.values.value(0)).is_some_and(|payload| payload.is_ok());
                if let Some(path) = wrapped(&chunk).filter(|_| layout.records.is_none() && !self.has_envelope) {
                    let finding = format!("the records of {name} seem to be in its list `{path}`");
                    let remedy = format!("--records {path} or ?records={path}, or take it whole with the path $");
                    return Err(
                        Mislaid { finding, remedy, layout: Layout { records: Some(path), header: None } }.into()
                    );
                }
            }
            if self.has_envelope {
                let unwrap = |record: &[u8]| match connect_payload(record) {
                    Some(payload) => payload.ok().map(String::into_bytes),
                    None => Some(record.to_vec()),
                };
                chunk.values = chunk.values.iter().map(|record| unwrap(record?)).collect();
            }
            is_table |= chunk.encodings.contains(&Encoding::Cells);
            let decoded = nothing.decode(&chunk.values, &chunk.encodings);
            self.good_rows += chunk.values.len() - decoded.bad.len();
            self.bad_rows += decoded.bad.len();
            self.first_refusal = self.first_refusal.take().or_else(|| chunk.refuse_bad(&decoded).err());
            let rows = chunk.values.len();
            let first = FIRST_ROWS.min(chunk.values.len());
            self.add(&chunk.values.slice(0, first), &chunk.encodings[..first]);
            self.add(&chunk.values.slice(first, rows - first), &chunk.encodings[first..]);
            for stored in chunk.schema.iter().flat_map(|schema| schema.fields()) {
                if let Some(index) = self.by_name.get(stored.name()) {
                    self.fields[*index].note_stored_type(stored.data_type());
                }
            }
            Ok(())
        })?;
        self.warnings.extend(notes);
        if is_table && layout.header.is_none() && self.fields.iter().any(Field::is_named_like_its_values) {
            let finding = format!("the first row of {name} seems to be data, and no header");
            let remedy = "--no-header or ?header=false, or else with --header or ?header=true".to_owned();
            return Err(Mislaid { finding, remedy, layout: Layout { header: Some(false), ..layout } }.into());
        }
        Ok(())
    }

    /// Fails if there are rows, and none is good.
    pub fn check_rows(&mut self) -> Result<()> {
        self.first_refusal.take().filter(|_| self.fields.is_empty()).map_or(Ok(()), Err)
    }

    fn add(&mut self, records: &BinaryArray, encodings: &[Encoding]) {
        for (record, encoding) in records.iter().flatten().zip(encodings) {
            for (name, json) in std::str::from_utf8(record).ok().and_then(members).unwrap_or_default() {
                if !self.by_name.contains_key(&name) && self.fields.len() < MAX_COLUMNS {
                    self.by_name.insert(name.clone(), self.fields.len());
                    self.fields.push(Field::new(&name));
                }
                if let Some(index) = self.by_name.get(&name) {
                    self.fields[*index].see(json, *encoding == Encoding::Cells);
                }
            }
        }
        let columns: Vec<Column> = self.fields.iter_mut().flat_map(Field::columns_to_try).collect();
        let decoded = Decoder::new(&columns, Tz::UTC).decode(records, encodings);
        let mut has_refused = decoded.has_refused.into_iter();
        for field in &mut self.fields {
            field.rule_out(&mut has_refused);
        }
    }
}

/// The path of the list that an API's answer or an export holds its records in. Among several records with other
/// fields, a list of objects is a part of each, as the lines of an order are.
fn wrapped(chunk: &Chunk) -> Option<String> {
    fn longest_list(json: &str, depth: usize) -> Option<(usize, String)> {
        let list = |(name, json): (String, &str)| {
            let step = if name.contains(['.', '[']) { format!("[\"{name}\"]") } else { format!(".{name}") };
            match items(json) {
                Ok(items) => items.first().filter(|item| item.starts_with('{')).map(|_| (items.len(), step)),
                Err(_) => longest_list(json, depth.checked_sub(1)?).map(|(length, rest)| (length, step + &rest)),
            }
        };
        members(json)?.into_iter().filter_map(list).max()
    }
    let first = std::str::from_utf8(chunk.values.value(0)).ok()?;
    if chunk.values.len() > 1 && members(first)?.len() > 1 {
        return None;
    }
    longest_list(first, 2).map(|(_, path)| path.trim_start_matches('.').to_owned())
}
