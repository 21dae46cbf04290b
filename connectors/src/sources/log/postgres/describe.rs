//! Asking PostgreSQL's catalog whether a table can be followed, and what it is like.

use brackish_error::{Result, bail, ensure};
use brackish_schemas::ColumnType;
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::relation;
use crate::sources::log::table::{Column, Shape, Table};

/// The first that can publish a partitioned table.
const OLDEST_VERSION: i32 = 130_000;

/// Amazon RDS grants the right by a role.
const SERVER: &str = "
    SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(),
        quote_ident(current_user), rolsuper OR rolreplication
            OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'member'))
    FROM pg_roles WHERE rolname = current_user";

const TABLES: &str = "
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY 1";

const TABLE: &str = "
    SELECT c.oid, nspname::text, relname::text, format('%I.%I', nspname, relname), relkind::text, relfilenode,
        CASE WHEN relispartition THEN pg_partition_root(c.oid)::text END, has_table_privilege(c.oid, 'SELECT'),
        row_security_active(c.oid), quote_ident(current_user), coalesce(indimmediate, true),
        ARRAY(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS key (number, place)
              JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE place <= indnkeyatts ORDER BY place),
        (SELECT r.oid::text FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
         WHERE pubname = $2 AND prrelid = c.oid AND to_jsonb(r) ->> 'prqual' IS NULL
             AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped),
        relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN pg_index ON indrelid = c.oid AND indisprimary
    WHERE c.oid = to_regclass($1)";

/// Each column, with the type that is inside any domains and arrays.
const COLUMNS: &str = "
    WITH RECURSIVE inside (number, type, modifier, arrays, steps) AS (
        SELECT attnum, atttypid, atttypmod, 0, 0 FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, arrays + (typtype <> 'd')::int, steps + 1
        FROM inside JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typinput = 'array_in'::regproc AND typdelim = ','
    )
    SELECT DISTINCT ON (number) attname::text, atttypid::text, type, modifier, arrays * greatest(attndims, 1),
        concat_ws(' ', number, atttypid, attname, ARRAY(
            SELECT part.attnum FROM pg_attribute part JOIN pg_type whole ON whole.typrelid = part.attrelid
            WHERE whole.oid = type AND NOT part.attisdropped ORDER BY 1)),
        a.xmin::text,
        ARRAY(SELECT concat_ws(' ', e.oid, enumlabel) FROM pg_enum e WHERE enumtypid = type)
    FROM inside JOIN pg_attribute a ON attrelid = $1 AND attnum = number ORDER BY number, steps DESC";

/// The table itself if it has rows of its own, and its partitions that have.
const LEAVES: &str = "
    WITH RECURSIVE tree (id) AS (
        SELECT $1 UNION ALL
        SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = id JOIN pg_class c ON c.oid = inhrelid AND relispartition
    )
    SELECT id::regclass::text, relkind = 'r' AND relpersistence = 'p',
        relreplident IN ('d', 'f') OR EXISTS (SELECT FROM pg_index WHERE indrelid = id AND indisprimary AND indisreplident),
        CASE WHEN relispartition THEN concat_ws(' ', 'partition', id, relfilenode) END,
        CASE WHEN relispartition THEN coalesce(pg_relation_size(id) = 0, false) ELSE false END,
        id, relreplident = 'f' AND current_setting('server_version_num')::int >= 180000
    FROM tree JOIN pg_class c ON c.oid = id WHERE relkind <> 'p'";

const PUBLICATION: &str = "
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot, r.oid IS NOT NULL,
        to_jsonb(r) ->> 'prqual' IS NOT NULL
    FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = $2 WHERE pubname = $1";

pub async fn check_server(client: &Client) -> Result<()> {
    let row = client.query_typed_one(SERVER, &[]).await?;
    let level: &str = row.try_get(1)?;
    let user: &str = row.try_get(3)?;
    ensure!(row.try_get::<_, i32>(0)? >= OLDEST_VERSION, Invalid, "following the log needs PostgreSQL 13 or later");
    ensure!(!row.try_get::<_, bool>(2)?, Invalid, "the server is a standby; connect to its primary");
    ensure!(
        level == "logical",
        Invalid,
        "the server's wal_level is `{level}`. Run `ALTER SYSTEM SET wal_level = logical`, and restart the server"
    );
    ensure!(row.try_get(4)?, Invalid, "the account may not read the log. Run: ALTER ROLE {user} REPLICATION");
    Ok(())
}

pub async fn tables(client: &Client) -> Result<Vec<String>> {
    client.query_typed(TABLES, &[]).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

pub async fn table(client: &Client, name: &str, publication: &str) -> Result<Table> {
    let found = client.query_typed_opt(TABLE, &[(&name, Type::TEXT), (&publication, Type::TEXT)]).await?;
    let Some(row) = found else { bail!(NotFound, "the database has no table {name}") };
    let quoted: String = row.try_get(3)?;
    let kind: &str = row.try_get(4)?;
    let user: &str = row.try_get(9)?;
    let key: Vec<String> = row.try_get(11)?;
    ensure!(["r", "p"].contains(&kind), Invalid, "{quoted} is no table, so its changes are not in the log");
    if let Some(root) = row.try_get::<_, Option<&str>>(6)? {
        bail!(Invalid, "{quoted} is a partition; follow the whole of {root}");
    }
    ensure!(row.try_get(7)?, Invalid, "the account may not read the table. Run: GRANT SELECT ON {quoted} TO {user}");
    ensure!(
        !row.try_get::<_, bool>(8)?,
        Invalid,
        "a policy hides rows of {quoted} from the account. Run: ALTER ROLE {user} BYPASSRLS"
    );
    ensure!(!key.is_empty(), Invalid, "{quoted} has no primary key. Run: ALTER TABLE {quoted} ADD PRIMARY KEY (…)");
    ensure!(
        row.try_get(10)?,
        Invalid,
        "the primary key of {quoted} is DEFERRABLE, so two rows may have one key in the log. Make it again without that"
    );

    ensure!(
        !row.try_get::<_, bool>(14)?,
        Invalid,
        "other tables inherit from {quoted}, and the log has their rows apart; follow each of those"
    );
    let generated: Vec<String> = row.try_get(13)?;
    if let Some(name) = key.iter().find(|name| generated.contains(name)) {
        bail!(Invalid, "`{name}` is in the primary key of {quoted}, and the log leaves out generated columns");
    }

    let oid: u32 = row.try_get(0)?;
    let membership: Option<&str> = row.try_get(12)?;
    let mut shape = Shape::default();
    shape.file = row.try_get(5)?;
    shape.add(&format!("table {oid} {key:?} {membership:?}"), false);
    check_leaves(client, oid, !generated.is_empty(), &mut shape).await?;
    let columns = columns(client, oid, &mut shape).await?;
    let is_partitioned = kind == "p";
    Ok(Table {
        schema: row.try_get(1)?,
        name: row.try_get(2)?,
        quoted,
        oid,
        is_partitioned,
        is_published: membership.is_some(),
        columns,
        key,
        shape,
    })
}

async fn check_leaves(client: &Client, oid: u32, has_generated: bool, shape: &mut Shape) -> Result<()> {
    for row in client.query_typed(LEAVES, &[(&oid, Type::OID)]).await? {
        let leaf: &str = row.try_get(0)?;
        ensure!(row.try_get(1)?, Invalid, "changes of {leaf} are not in the log. Run: ALTER TABLE {leaf} SET LOGGED");
        ensure!(
            row.try_get(2)?,
            Invalid,
            "the log does not have the keys of {leaf}. Run: ALTER TABLE {leaf} REPLICA IDENTITY DEFAULT"
        );
        ensure!(
            !(has_generated && row.try_get(6)?),
            Invalid,
            "{leaf} has generated columns, so once it was published the server would refuse its updates. Run: ALTER \
             TABLE {leaf} REPLICA IDENTITY DEFAULT"
        );
        // The log has no `TRUNCATE` of one partition, but that gives the partition a new file.
        if let Some(partition) = row.try_get(3)? {
            shape.add(partition, row.try_get(4)?);
            shape.add(&Shape::partition(row.try_get(5)?), row.try_get(4)?);
        }
    }
    Ok(())
}

async fn columns(client: &Client, oid: u32, shape: &mut Shape) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for row in client.query_typed(COLUMNS, &[(&oid, Type::OID)]).await? {
        shape.add(row.try_get(5)?, false);
        shape.column_versions = xxh3_64_with_seed(row.try_get::<_, &str>(6)?.as_bytes(), shape.column_versions);
        row.try_get::<_, Vec<&str>>(7)?.into_iter().for_each(|label| shape.add(label, true));
        let (leaf, doubt) = declared(row.try_get(2)?, row.try_get(3)?);
        let kind = (0..row.try_get::<_, i32>(4)?).fold(leaf, |item, _| ColumnType::List(Box::new(item)));
        columns.push(Column { name: row.try_get(0)?, native_type: row.try_get(1)?, kind, doubt });
    }
    Ok(columns)
}

fn declared(oid: u32, modifier: i32) -> (ColumnType, Option<&'static str>) {
    let kind = match Type::from_oid(oid).unwrap_or(Type::TEXT) {
        Type::BOOL => ColumnType::Boolean,
        Type::INT2 | Type::INT4 => ColumnType::Int,
        Type::INT8 | Type::OID => ColumnType::BigInt,
        Type::FLOAT4 | Type::FLOAT8 => ColumnType::Double,
        Type::DATE => ColumnType::Date,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => ColumnType::Timestamp,
        Type::JSON | Type::JSONB => ColumnType::Json,
        // After 4 for a header, the modifier has the precision in its upper half and the scale in its lower.
        Type::NUMERIC => return Column::decimal(((modifier - 4) >> 16).into(), ((modifier - 4) & 0xffff).into()),
        _ => ColumnType::Text,
    };
    (kind, None)
}

/// `None` if all the table's changes are published already.
pub async fn statement_to_publish(client: &Client, table: &Table, publication: &str) -> Result<Option<String>> {
    const OPTIONS: &str = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)";
    let name = escape_identifier(publication);
    let relation = relation(table);
    let Some(row) = client.query_typed_opt(PUBLICATION, &[(&publication, Type::TEXT), (&table.oid, Type::OID)]).await?
    else {
        return Ok(Some(format!("CREATE PUBLICATION {name} FOR TABLE {relation} WITH {OPTIONS}")));
    };
    let is_filtered: bool = row.try_get(2)?;
    let changes = [
        (!row.try_get::<_, bool>(0)?, format!("SET {OPTIONS}")),
        (is_filtered, format!("DROP TABLE {relation}")),
        (is_filtered || !row.try_get::<_, bool>(1)?, format!("ADD TABLE {relation}")),
    ];
    let needed = changes.into_iter().filter(|(is_needed, _)| *is_needed);
    Ok(needed.map(|(_, change)| format!("ALTER PUBLICATION {name} {change}")).reduce(|a, b| format!("{a}; {b}")))
}
