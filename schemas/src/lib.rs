//! What a user's definitions mean: parsing them, their types, and decoding records under them.
//!
//! Nothing here does I/O or reads the clock. Whether a record is an event depends only on its bytes and on the
//! stream's definition, which is what lets both layers, and a replay years later, agree.

pub mod avro;
pub mod decode;
mod definitions;
pub mod erasure;
mod hash;
mod metadata;
mod mistake;
mod opaque;
mod place;
pub mod protobuf;
mod records;
pub mod registered;
pub mod sql;
mod types;

pub use chrono_tz::Tz;
pub use definitions::{
    Alert, Condition, Definitions, Envelope, Format, Granularity, KeysRead, Model, Origin, PrimaryKey, Sink, Source,
    StartFrom, Stream, Table, View,
};
pub use hash::{partition_hashes, stable_hashes, stable_identities};
pub use metadata::{CURSOR_HEADER, KEY_HEADER, Metadata, MetadataBuilder, ORIGIN_HEADER, Provenance, header_field};
pub use mistake::{Mistake, Mistakes, SourceFile, did_you_mean};
pub use opaque::Opaque;
pub use place::{Offset, Offsets, Partition, Place, Position};
pub use records::{Encoding, MAX_RECORD_BYTES, Records, as_hex, bytes_as_text, bytes_in_memory};
pub(crate) use types::decimal_text;
pub use types::{Column, ColumnType, Notation, Part, Step, Time, UTC, timestamp_type, type_name};
