//! Protobuf: compiling a schema, and reading messages under it without building a tree for each.

mod builtin;
mod compile;
mod project;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod well_known;
mod wire;

pub use project::{Declared, ProtoFile};
pub(crate) use reader::{Entry, MAX_DEPTH, Reader, Value};
pub use schema::Schema;
pub(crate) use schema::{Field, Message};

/// Why a message cannot be read.
pub(crate) type Outcome<T = ()> = Result<T, std::borrow::Cow<'static, str>>;
