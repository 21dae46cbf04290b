//! Avro: a writer's schema, and its data as JSON.

mod compatibility;
mod connect;
mod datum;
mod lenient;
mod schema;

pub use compatibility::{Finding, check};
pub(crate) use datum::{BytesAs, to_json};
pub use schema::Schema;
