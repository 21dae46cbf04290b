//! Prepared statements, and portals: statements with their values, and what is left of their results.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use datafusion::common::ScalarValue;

use super::backend::Backend;
use super::decode;
use super::encode::{Columns, EncodedRows, Formats};
use super::fault::Fault;
use super::statement::{Parsed, Statement};
use super::types::Type;
use super::wire::{take_list, take_value};

/// Of one connection's statements, and apart from them of its portals, by the size of the messages that made them.
const MAX_HELD_BYTES: usize = 8 << 20;
const MAX_HELD: usize = 2_000;
/// With these a client leaves a parameter's type to the server.
const UNTYPED: [u32; 2] = [0, 705];

pub struct Prepared {
    pub statement: Statement,
    hints: Vec<Option<Type>>,
    declared: Vec<u32>,
    /// The types of its parameters and columns, once known. A client may remember them, so they must stay.
    parameters: OnceLock<Vec<u32>>,
    columns: OnceLock<Vec<u32>>,
}

impl Prepared {
    pub fn new(Parsed { statement, hints }: Parsed, mut declared: Vec<u32>) -> Arc<Self> {
        declared.resize(declared.len().max(hints.len()), UNTYPED[0]);
        Arc::new(Self { statement, hints, declared, parameters: OnceLock::new(), columns: OnceLock::new() })
    }

    pub async fn parameters(&self, backend: &Backend) -> Result<&[u32], Fault> {
        if !self.declared.iter().any(|oid| UNTYPED.contains(oid)) {
            return Ok(&self.declared);
        }
        if let Some(known) = self.parameters.get() {
            return Ok(known);
        }
        let inferred = backend.infer(&self.statement).await?;
        let oid = |(index, declared): (usize, &u32)| {
            let planned = inferred.get(&format!("${}", index + 1)).map(Type::of);
            let kind = planned.or(self.hints.get(index).copied().flatten()).unwrap_or(Type::TEXT);
            if UNTYPED.contains(declared) { kind.oid() } else { *declared }
        };
        Ok(self.parameters.get_or_init(|| self.declared.iter().enumerate().map(oid).collect()))
    }

    pub async fn describe(&self, backend: &mut Backend) -> Result<(&[u32], Option<Columns>), Fault> {
        let parameters = self.parameters(backend).await?;
        let nulls = parameters.iter().enumerate().map(|(index, oid)| value(index, *oid, None, false));
        let columns = backend.columns(&self.statement, nulls.collect::<Result<_, _>>()?).await?;
        columns.iter().try_for_each(|columns| self.check(columns))?;
        Ok((parameters, columns))
    }

    fn check(&self, columns: &Columns) -> Result<(), Fault> {
        if *self.columns.get_or_init(|| columns.oids()) != columns.oids() {
            return Err(Fault::unsupported(
                "the statement's columns have changed since it was prepared; prepare it again",
            ));
        }
        Ok(())
    }
}

fn value(index: usize, oid: u32, value: Option<Bytes>, is_binary: bool) -> Result<ScalarValue, Fault> {
    let number = index + 1;
    let known = Type::numbered(oid);
    let kind = known.or((!is_binary || value.is_none()).then_some(Type::TEXT));
    let kind =
        kind.ok_or_else(|| Fault::unsupported(format!("${number} has the type {oid}, which must be sent as text")))?;
    let invalid = |error| Fault::new("22P02", format!("${number} is no valid {}: {error}", kind.sql()));
    decode::parameter(value, kind, is_binary).map_err(invalid)
}

pub struct Portal {
    pub prepared: Arc<Prepared>,
    pub formats: Formats,
    /// Until it has run.
    parameters: Option<Vec<ScalarValue>>,
    /// From then until they are sent.
    pub rows: Option<EncodedRows>,
}

impl Portal {
    pub fn plain(prepared: Arc<Prepared>) -> Self {
        Self { prepared, formats: Formats::default(), parameters: Some(Vec::new()), rows: None }
    }

    /// From the rest of a `Bind` message.
    pub async fn bind(prepared: Arc<Prepared>, mut body: Bytes, backend: &Backend) -> Result<Self, Fault> {
        let formats = |body: &mut Bytes| take_list(body, |body| Ok(body.try_get_u16()? == 1)).map(Formats);
        let given = formats(&mut body)?;
        let values = take_list(&mut body, take_value)?;
        let formats = formats(&mut body)?;
        let oids = prepared.parameters(backend).await?;
        if oids.len() != values.len() {
            let wanted = oids.len();
            let count = values.len();
            return Err(Fault::protocol(format!(
                "the statement has {wanted} parameters, and {count} values were given"
            )));
        }
        let values = values.into_iter().enumerate().map(|(at, bytes)| value(at, oids[at], bytes, given.is_binary(at)));
        let parameters = Some(values.collect::<Result<_, _>>()?);
        Ok(Self { prepared, formats, parameters, rows: None })
    }

    /// Computes its result, the first time.
    pub async fn run(&mut self, backend: &mut Backend) -> Result<(), Fault> {
        if let Some(parameters) = self.parameters.take() {
            let rows = backend.rows(&self.prepared.statement, parameters, self.formats.clone()).await?;
            rows.iter().try_for_each(|rows| self.prepared.check(&rows.columns))?;
            self.rows = rows;
        }
        Ok(())
    }
}

/// Statements or portals by name. The unnamed one is replaced freely.
pub struct Held<T> {
    what: &'static str,
    /// The SQLSTATEs for a name that is missing, and for one that is taken.
    codes: [&'static str; 2],
    items: HashMap<String, (T, usize)>,
}

impl<T> Held<T> {
    pub fn new(what: &'static str, codes: [&'static str; 2]) -> Self {
        Self { what, codes, items: HashMap::new() }
    }

    pub fn get(&mut self, name: &str) -> Result<&mut T, Fault> {
        let missing = || Fault::new(self.codes[0], format!("there is no {} {name:?}", self.what));
        self.items.get_mut(name).map(|(item, _)| item).ok_or_else(missing)
    }

    pub fn insert(&mut self, name: String, item: T, size: usize) -> Result<(), Fault> {
        let what = self.what;
        if name.is_empty() {
            self.remove("");
        } else if self.items.contains_key(&name) {
            return Err(Fault::new(self.codes[1], format!("there is a {what} {name:?} already")));
        } else if self.items.len() >= MAX_HELD || self.items.values().map(|held| held.1).sum::<usize>() > MAX_HELD_BYTES
        {
            let limit = format!("the limit of {MAX_HELD} {what}s, or of {MAX_HELD_BYTES} bytes of them");
            return Err(Fault::limit(format!("the connection has reached {limit}; close some")));
        }
        self.items.insert(name, (item, size));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.items.remove(name);
    }

    pub fn clear(&mut self) {
        self.items.clear();
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.items.values().map(|(item, _)| item)
    }
}
