//! The current rows of a stream with a primary key, from its fold and as a plain query. The two share only what
//! orders the writes.

use std::sync::Arc;

use brackish_dialect::{Parameters, Type};
use brackish_schemas::{Offsets, PrimaryKey};
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::min_max::max;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, TableType, ident, lit,
};

use super::query::statement;
use crate::events::PLACE_COLUMNS;
use crate::fold::groups::Grouping;
use crate::fold::newest::ORDER_COLUMNS;
use crate::reading::{Leaf, Source};
use crate::{Fold, StreamPlan};

/// The rules in [`crate::fold::newest`], one after another.
const CURRENT_ROWS: &str = r#"
    WITH in_lane AS (
        SELECT *, max(version) OVER later AS later_version, count(*) FILTER (WHERE is_tombstone) OVER later AS later_tombstones
        FROM "all writes"
        WINDOW later AS (PARTITION BY $key, epoch, part, origin_part ORDER BY place DESC, item DESC
                         ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ), across_lanes AS (
        SELECT *, count(*) FILTER (WHERE is_tombstone) OVER all_lanes - count(*) FILTER (WHERE is_tombstone) OVER own_lane AS others
        FROM in_lane
        WHERE later_tombstones = 0 AND (is_tombstone OR later_version IS NULL OR later_version < version)
        WINDOW all_lanes AS (PARTITION BY $key ORDER BY written DESC, epoch DESC, part DESC, origin_part DESC),
               own_lane AS (PARTITION BY $key, epoch, part, origin_part ORDER BY written DESC)
    ), ranked AS (
        SELECT *, row_number() OVER (PARTITION BY $key ORDER BY version DESC, written DESC, epoch DESC, part DESC, origin_part DESC) AS nth
        FROM across_lanes
        WHERE others = 0 AND NOT is_tombstone
    )
    SELECT $columns FROM ranked WHERE nth = 1 AND NOT is_deleted"#;

pub struct Keyed<'a> {
    pub stream: &'a Arc<StreamPlan>,
    pub key: &'a PrimaryKey,
}

impl Keyed<'_> {
    fn events(&self) -> Result<LogicalPlan> {
        Leaf::plan(&self.stream.definition.name, Source::Events(Arc::clone(self.stream)))
    }

    fn names(&self) -> Vec<&str> {
        self.stream.definition.columns.iter().map(|column| column.name.as_str()).collect()
    }

    /// The [`ORDER_COLUMNS`] of an event. Where there are no versions, a tombstone is a deletion like any other.
    fn order(&self) -> [Expr; ORDER_COLUMNS.len()] {
        let [epoch, partition, offset, item] = PLACE_COLUMNS.map(ident);
        let [_, tombstone, origin_partition, origin_time] = PrimaryKey::ADDED_COLUMNS.map(ident);
        let (tombstone, version) = match self.key.version {
            Some(version) => (tombstone, ident(self.names()[version])),
            None => (lit(false), lit(0_i64)),
        };
        [epoch, partition, origin_partition, offset, item, origin_time, tombstone, version]
    }

    /// The declared columns and `_deleted`, of all events.
    pub fn changes(&self) -> Result<LogicalPlan> {
        let columns = self.names().into_iter().chain([PrimaryKey::ADDED_COLUMNS[0]]).map(ident);
        LogicalPlanBuilder::from(self.events()?).project(columns)?.build()
    }

    /// The keys of `rows`, under the names that a record's key gives them. See [`super::Program::keys`].
    pub fn keys(&self, rows: LogicalPlan, unwritten_since: Option<&Offsets>) -> Result<LogicalPlan> {
        const IS_WRITTEN: &str = "is written";
        let definition = &self.stream.definition;
        let fields = || self.key.columns.iter().map(|column| definition.key_field(*column));
        let key =
            || self.key.columns.iter().zip(fields()).map(|(column, field)| ident(self.names()[*column]).alias(field));
        let Some(since) = unwritten_since else { return LogicalPlanBuilder::from(rows).project(key())?.build() };

        let [epoch, index, offset, _] = PLACE_COLUMNS.map(ident);
        let is_earlier = since.iter().map(|(partition, end)| {
            let is_in_partition = epoch.clone().eq(lit(partition.epoch)).and(index.clone().eq(lit(partition.index)));
            is_in_partition.and(offset.clone().lt(lit(end.0)))
        });
        let written = LogicalPlanBuilder::from(self.events()?).filter(!is_earlier.fold(lit(false), Expr::or))?;
        let written = written.project(key().chain([lit(1).alias(IS_WRITTEN)]))?.build()?;
        // Unlike a join, a grouping spills to disk.
        LogicalPlanBuilder::from(rows)
            .project(key().chain([lit(0).alias(IS_WRITTEN)]))?
            .union(written)?
            .aggregate(fields().map(ident), [max(ident(IS_WRITTEN)).alias("was written")])?
            .filter(ident("was written").eq(lit(0)))?
            .project(fields().map(ident))?
            .build()
    }

    pub fn folded(&self, session: &SessionState) -> Result<(LogicalPlan, Arc<Fold>)> {
        let name = &self.stream.definition.name;
        let declared = self.names();
        let key: Vec<&str> = self.key.columns.iter().map(|column| declared[*column]).collect();
        let others = declared.iter().copied().filter(|column| !key.contains(column));
        let row: Vec<&str> = others.chain([PrimaryKey::ADDED_COLUMNS[0]]).collect();

        let events = Arc::new(self.events()?);
        let columns: Vec<Expr> =
            key.iter().copied().map(ident).chain(self.order()).chain(row.iter().copied().map(ident)).collect();
        let types = columns.iter().map(|column| column.get_type(events.schema())).collect::<Result<_>>()?;
        let grouping = Some(Grouping::newest(key.len(), types)?);
        let id = format!("{}-0", self.stream.fingerprint);
        let labels: Vec<String> = key.into_iter().chain(row).map(str::to_owned).collect();
        let fold =
            Arc::new(Fold { labels, ..Fold::compile(("stream", name), id, &events, columns, grouping, session)? });

        let newest = Leaf::plan(&format!("{name}#0"), Source::Groups(Arc::clone(&fold)))?;
        let columns = newest.schema().iter().zip(&fold.labels).map(|(column, name)| Expr::from(column).alias(name));
        let rows = LogicalPlanBuilder::from(newest.clone()).project(columns)?;
        let rows = rows.filter(!ident(PrimaryKey::ADDED_COLUMNS[0]))?.project(declared.into_iter().map(ident))?;
        Ok((rows.build()?, fold))
    }

    pub async fn plain(&self, session: &SessionState) -> Result<LogicalPlan> {
        let declared = self.names();
        let numbered = |column: usize| format!("c{column}");
        let columns = declared.iter().enumerate().map(|(index, name)| ident(*name).alias(numbered(index)));
        let order = self.order().into_iter().zip(ORDER_COLUMNS).map(|(column, name)| column.alias(name));
        let columns = columns.chain(order).chain([ident(PrimaryKey::ADDED_COLUMNS[0]).alias("is_deleted")]);
        let plan = LogicalPlanBuilder::from(self.events()?).project(columns)?.build()?;
        let types = self.stream.definition.columns.iter().map(|column| Type::declared(&column.kind)).collect();
        let writes = brackish_dialect::View { plan, types, table_type: TableType::Base, changes: None };

        let list = |columns: Vec<usize>| columns.into_iter().map(numbered).collect::<Vec<_>>().join(", ");
        let sql = CURRENT_ROWS.replace("$key", &list(self.key.columns.clone()));
        let (query, _) = statement(&sql.replace("$columns", &list((0..declared.len()).collect())))?;
        let schema = session.schema_for_ref(TableReference::bare("all writes"))?;
        schema.register_table("all writes".to_owned(), Arc::new(writes))?;
        let bound = brackish_dialect::bind(session, query, &Parameters::Forbidden).await;
        schema.deregister_table("all writes")?;
        let rows = Arc::new(bound?.plan);
        let columns = rows.schema().iter().zip(declared).map(|(column, name)| Expr::from(column).alias(name));
        Projection::try_new(columns.collect(), Arc::clone(&rows)).map(LogicalPlan::Projection)
    }
}
