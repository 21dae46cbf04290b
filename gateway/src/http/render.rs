//! An answer as JSON, CSV or Arrow.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::JsonArray;
use arrow::row::{RowConverter, SortField};
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use brackish_error::Result;
use brackish_schemas::type_name;
use brackish_serving::Answer;
use brackish_serving::output::{csv, for_arrow, in_utc, json_writer};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_128;

use crate::Problem;
use crate::queries::{drain, unwritable};
use crate::results::{Buffer, Unread};

pub const ARROW: &str = "application/vnd.apache.arrow.stream";
/// After [`ARROW`] in `Accept`, it asks for a `NUMERIC` as a decimal of 256 bits and not as a float.
pub const EXACT: &str = "numeric=exact";

#[derive(Serialize, ToSchema)]
struct ResultColumn {
    name: String,
    r#type: String,
}

/// What an answer covers.
#[derive(Serialize, ToSchema)]
pub struct Coverage {
    pub generation: u64,
    pub position: String,
    pub as_of: String,
}

#[derive(Serialize, ToSchema)]
pub struct Rows {
    columns: Vec<ResultColumn>,
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Map<String, Value>>,
    #[serde(flatten)]
    coverage: Coverage,
}

#[derive(Serialize, ToSchema)]
pub struct Predictions {
    columns: Vec<ResultColumn>,
    /// Each has a `probability`, and its interval from `low` to `high`.
    #[schema(value_type = Vec<Object>)]
    predictions: Vec<Map<String, Value>>,
    #[serde(flatten)]
    coverage: Coverage,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// With the member that has the rows.
    Json(&'static str),
    Csv,
    Arrow {
        is_exact: bool,
    },
}

impl Format {
    pub const JSON: Self = Self::Json("rows");

    /// The first that the client lists, and otherwise JSON.
    pub fn accepted(headers: &HeaderMap) -> Self {
        let listed = headers.get(ACCEPT).and_then(|list| list.to_str().ok()).unwrap_or_default().split([',', ';']);
        let is_named = |name: &str, format: &Self| format.content_type().split(';').next() == Some(name.trim());
        let arrow = Self::Arrow { is_exact: listed.clone().any(|parameter| parameter.trim() == EXACT) };
        let mut known =
            listed.filter_map(|name| [Self::JSON, Self::Csv, arrow].into_iter().find(|format| is_named(name, format)));
        known.next().unwrap_or(Self::JSON)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json(_) => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Arrow { .. } => ARROW,
        }
    }
}

pub struct Rendered {
    pub body: Unread,
    /// It is weak, since the same rows may come with a later position.
    pub etag: String,
    pub coverage: Coverage,
}

/// A hash of a result. Rows with no `ORDER BY` come in any order, which must not look like a change.
struct Digest {
    sum: u128,
    is_ordered: bool,
    converter: Option<RowConverter>,
}

impl Digest {
    fn new(schema: &Schema, columns: &str, format: Format, is_ordered: bool) -> Self {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect();
        let sum = xxh3_128(format!("{format:?} {columns}").as_bytes());
        Self { sum, is_ordered, converter: RowConverter::new(fields).ok() }
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let Some(converter) = &self.converter else { return Ok(()) };
        for row in &converter.convert_columns(rows.columns())? {
            let before = if self.is_ordered { xxh3_128(&self.sum.to_le_bytes()) } else { self.sum };
            self.sum = before.wrapping_add(xxh3_128(row.data()));
        }
        Ok(())
    }

    /// Rows of a type that cannot be compared are known by their text.
    fn etag(&self, body: &[u8]) -> String {
        format!("W/\"{:032x}\"", if self.converter.is_some() { self.sum } else { xxh3_128(body) })
    }
}

fn columns_as_json(schema: &Schema) -> Result<String> {
    let column = |field: &FieldRef| ResultColumn { name: field.name().clone(), r#type: type_name(field.data_type()) };
    Ok(serde_json::to_string(&schema.fields().iter().map(column).collect::<Vec<_>>())?)
}

enum Writer {
    Json(arrow::json::Writer<Vec<u8>, JsonArray>),
    Csv,
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Writer {
    fn start(format: Format, schema: SchemaRef, columns: &str, out: &mut Vec<u8>) -> Result<Self> {
        Ok(match format {
            Format::Json(member) => {
                write!(out, r#"{{"columns":{columns},"{member}":"#)?;
                Self::Json(json_writer(Vec::new()))
            }
            Format::Csv => csv(&RecordBatch::new_empty(schema), true, out).map(|()| Self::Csv)?,
            Format::Arrow { .. } => Self::Arrow(Box::new(StreamWriter::try_new(Vec::new(), &schema)?)),
        })
    }

    fn write(&mut self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Json(writer) => writer.write(rows).map(|()| out.append(writer.get_mut()))?,
            Self::Csv => csv(rows, false, out)?,
            Self::Arrow(writer) => writer.write(rows).map(|()| out.append(writer.get_mut()))?,
        }
        Ok(())
    }

    fn finish(self, coverage: &Coverage, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Json(mut writer) => {
                writer.finish()?;
                out.extend(
                    writer
                        .into_inner()
                        .into_iter()
                        .chain([b','])
                        .chain(serde_json::to_vec(coverage)?.into_iter().skip(1)),
                );
            }
            Self::Csv => {}
            Self::Arrow(writer) => out.extend(writer.into_inner()?),
        }
        Ok(())
    }
}

pub async fn render(answer: Answer, format: Format, mut buffer: Buffer) -> Result<Rendered, Problem> {
    let Answer { generation, position, as_of, rows, is_ordered } = answer;
    let as_sent = |rows: &RecordBatch| match format {
        Format::Arrow { is_exact: false } => for_arrow(&in_utc(rows)?),
        _ => in_utc(rows),
    };
    let schema = as_sent(&RecordBatch::new_empty(rows.schema())).map_err(unwritable)?.schema();
    let columns = columns_as_json(&schema).map_err(unwritable)?;
    let mut digest = Digest::new(&schema, &columns, format, is_ordered);
    let mut writer = Writer::start(format, schema, &columns, &mut buffer.bytes).map_err(unwritable)?;
    let write = |rows: &RecordBatch| {
        let rows = as_sent(rows)?;
        writer.write(&rows, &mut buffer.bytes)?;
        buffer.count()?;
        digest.add(&rows)
    };
    drain(rows, write).await?;
    let coverage =
        Coverage { generation: generation.manifest.number.0, position: position.to_string(), as_of: as_of.to_string() };
    let etag = digest.etag(&buffer.bytes);
    writer.finish(&coverage, &mut buffer.bytes).map_err(unwritable)?;
    Ok(Rendered { body: buffer.finish().await?, etag, coverage })
}
