//! The tables of the catalog that have rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use brackish_compute::Program;
use brackish_compute::engine::{CATALOG, SCHEMA, SYSTEM_TABLES};
use brackish_schemas::sql::identifier;
use datafusion::common::{Result, internal_datafusion_err};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::postgres::types::{KNOWN, Type};

const NAMESPACES: [(&str, u32); 4] =
    [("pg_catalog", 11), (SCHEMA, 2_200), ("information_schema", 13_000), ("system", 13_001)];
const OWNER: u32 = 10;
const FIRST_OID: u32 = 16_384;

pub struct Relation {
    pub oid: u32,
    pub schema: &'static str,
    pub name: String,
    /// A view's query.
    pub definition: Option<String>,
    columns: Vec<Attribute>,
}

struct Attribute {
    name: String,
    kind: Type,
    is_required: bool,
}

pub async fn relations(program: &Program) -> Result<Vec<Relation>> {
    let definitions = &program.definitions;
    let streams = definitions.streams.values().filter(|stream| !program.refused.contains_key(&stream.name));
    let streams = streams.map(|stream| (&stream.name, &stream.columns[..]));
    let tables = definitions.tables.values().map(|table| (&table.name, &table.columns[..]));
    let views = program.views.keys().map(|name| (name, &[][..]));
    let own = streams.chain(tables).chain(views).map(|(name, declared)| (SCHEMA, name.as_str(), declared));
    let all: Vec<_> = own.chain(SYSTEM_TABLES.map(|name| ("system", name, &[][..]))).collect();

    let mut relations = Vec::new();
    let mut taken = HashSet::new();
    for (schema, name, declared) in all {
        let fields = match program.views.get(name).filter(|_| schema == SCHEMA) {
            Some(view) => view.schema(),
            None => program.columns(&format!("SELECT * FROM {schema}.{}", identifier(name)), Vec::new()).await?,
        };
        let columns = fields.fields().iter().map(|field| Attribute {
            name: field.name().clone(),
            kind: Type::of(field.data_type()),
            is_required: declared.iter().any(|column| column.required && column.name == *field.name()),
        });
        // From the name, so that a tool's next query finds the same table even if the definitions have changed.
        let mut oid = FIRST_OID + (xxh3_64(format!("{schema}.{name}").as_bytes()) >> 34) as u32;
        while !taken.insert(oid) {
            oid += 1;
        }
        let view = definitions.views.get(name).filter(|_| schema == SCHEMA);
        let definition = view.map(|view| view.origin.query_text().to_owned());
        relations.push(Relation { oid, schema, name: name.to_owned(), definition, columns: columns.collect() });
    }
    Ok(relations)
}

/// Those of `pg_catalog`, which need no schema before their names.
pub fn is_real(name: &str) -> bool {
    ["pg_class", "pg_attribute", "pg_namespace", "pg_type", "pg_database", "pg_am", "pg_tables", "pg_views"]
        .contains(&name)
}

pub fn tables(relations: &[Relation]) -> Result<Vec<(&'static str, RecordBatch)>> {
    let columns = || relations.iter().flat_map(|of| (1..).zip(&of.columns).map(move |(at, column)| (of, at, column)));
    let namespace = |(name, oid)| json!({"oid": oid, "nspname": name, "nspowner": OWNER, "nspacl": null});
    let schema = |(name, _)| json!({"catalog_name": CATALOG, "schema_name": name, "schema_owner": CATALOG});
    let database = json!({
        "oid": 1, "datname": CATALOG, "datdba": OWNER, "encoding": 6, "datcollate": "C", "datctype": "C",
        "daticulocale": null, "datlocprovider": "c", "datacl": null, "datistemplate": false, "datallowconn": true,
    });
    let table = |of: &Relation| json!({"schemaname": of.schema, "tablename": of.name, "tableowner": CATALOG});
    let view = |of: &Relation| json!({"schemaname": of.schema, "viewname": of.name, "viewowner": CATALOG, "definition": of.definition});
    let listed = |of: &Relation| {
        let kind = if of.definition.is_some() { "VIEW" } else { "BASE TABLE" };
        json!({"table_catalog": CATALOG, "table_schema": of.schema, "table_name": of.name, "table_type": kind})
    };
    let (views, plain): (Vec<_>, Vec<_>) = relations.iter().partition(|of| of.definition.is_some());
    // A project may have no views, and the table still needs its columns.
    let no_views = batch(vec![view(&relations[0])])?.slice(0, 0);
    Ok(vec![
        ("pg_class", batch(relations.iter().map(class).collect())?),
        ("pg_attribute", batch(columns().map(attribute).collect())?),
        ("pg_namespace", batch(NAMESPACES.map(namespace).into())?),
        ("pg_type", batch(types())?),
        ("pg_database", batch(vec![database])?),
        ("pg_am", batch(vec![json!({"oid": 2, "amname": "heap"}), json!({"oid": 403, "amname": "btree"})])?),
        ("pg_tables", batch(plain.into_iter().map(table).collect())?),
        ("pg_views", if views.is_empty() { no_views } else { batch(views.into_iter().map(view).collect())? }),
        ("schemata", batch(NAMESPACES.map(schema).into())?),
        ("tables", batch(relations.iter().map(listed).collect())?),
        ("columns", batch(columns().map(column).collect())?),
    ])
}

fn batch(rows: Vec<Value>) -> Result<RecordBatch> {
    let schema = Arc::new(infer_json_schema_from_iterator(rows.iter().map(Ok))?);
    let mut decoder = ReaderBuilder::new(schema).with_batch_size(rows.len()).build_decoder()?;
    decoder.serialize(&rows)?;
    decoder.flush()?.ok_or_else(|| internal_datafusion_err!("a table of the catalog has no rows"))
}

fn class(of: &Relation) -> Value {
    let namespace = NAMESPACES.iter().find(|(name, _)| *name == of.schema).map(|(_, oid)| oid);
    json!({
        "oid": of.oid, "relname": of.name, "relnamespace": namespace, "relowner": OWNER,
        "relkind": if of.definition.is_some() { "v" } else { "r" }, "relnatts": of.columns.len(),
        "relpersistence": "p", "relreplident": "d", "reloptions": null, "relacl": null, "relpartbound": null,
        "relam": 0, "reltype": 0, "reloftype": 0, "reltablespace": 0, "reltoastrelid": 0, "relchecks": 0,
        "reltuples": -1, "relpages": 0, "relhasindex": false, "relhasrules": false, "relhastriggers": false,
        "relhassubclass": false, "relrowsecurity": false, "relforcerowsecurity": false, "relispartition": false,
    })
}

fn attribute((of, at, Attribute { name, kind, is_required }): (&Relation, u32, &Attribute)) -> Value {
    json!({
        "attrelid": of.oid, "attname": name, "attnum": at, "atttypid": kind.oid(), "atttypmod": kind.modifier,
        "attlen": kind.length(), "attndims": u8::from(kind.is_array), "attnotnull": is_required,
        "attisdropped": false, "atthasdef": false, "attislocal": true, "attidentity": "", "attgenerated": "",
        "attcollation": 0, "attstorage": "p", "attcompression": "", "attstattarget": -1, "attacl": null,
    })
}

fn column((of, at, Attribute { name, kind, is_required }): (&Relation, u32, &Attribute)) -> Value {
    let known = kind.known();
    let digits = kind.digits().unzip();
    json!({
        "table_catalog": CATALOG, "table_schema": of.schema, "table_name": of.name, "column_name": name,
        "ordinal_position": at, "column_default": null, "is_nullable": if *is_required { "NO" } else { "YES" },
        "data_type": if kind.is_array { "ARRAY" } else { known.sql }, "character_maximum_length": null,
        "numeric_precision": digits.0, "numeric_scale": digits.1, "udt_schema": "pg_catalog",
        "udt_name": format!("{}{}", if kind.is_array { "_" } else { "" }, known.name),
    })
}

fn types() -> Vec<Value> {
    let row = |oid: u32, name: String, length: i16, item: u32, array: u32| {
        json!({
            "oid": oid, "typname": name, "typlen": length, "typelem": item, "typarray": array,
            "typinput": if item == 0 { format!("{name}in") } else { "array_in".into() }, "typdelim": ",",
            "typnamespace": NAMESPACES[0].1, "typowner": OWNER, "typtype": "b", "typbasetype": 0, "typtypmod": -1,
            "typrelid": 0, "typcollation": 0, "typnotnull": false, "typdefault": null,
        })
    };
    let both = KNOWN.iter().map(|known| {
        let array = row(known.array_oid, format!("_{}", known.name), -1, known.oid, 0);
        [row(known.oid, known.name.into(), known.length, 0, known.array_oid), array]
    });
    both.flatten().collect()
}
