//! Calls of functions of every kind.

use brackish_error::err;
use brackish_schemas::did_you_mean;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment,
    Spanned,
};
use itertools::Itertools;

use super::deferred::Work;
use super::literals::with_places;
use super::{Binder, all, at, gap_fill, name_of, parts_of, refuse, unsupported};
use crate::aggregates::{self, Written};
use crate::casts::unify;
use crate::functions::arithmetic::{arithmetic, rounded};
use crate::functions::comparison::compare;
use crate::functions::conditional::{case, cases, coalesce, extreme};
use crate::functions::{self, arrays, foreign, patterns, text, time};
use crate::typed::Typed;
use crate::types::Type;
use crate::{carry, plans};

/// Those that [`Binder::scalar`] knows, and that neither the table of functions nor the session has.
const SPECIAL: [&str; 8] = [
    "clock_timestamp",
    "date",
    "gen_random_uuid",
    "localtime",
    "localtimestamp",
    "mod",
    "statement_timestamp",
    "transaction_timestamp",
];

/// What to write in the place of a function that other systems have.
const ADVICE: [(&[&str], &str); 10] = [
    (
        &[
            "jsonb_path_query",
            "jsonb_path_query_array",
            "jsonb_path_query_first",
            "jsonb_path_exists",
            "jsonb_path_match",
            "json_extract",
            "json_value",
            "json_query",
        ],
        "use ->, ->>, #> and json_array_elements",
    ),
    (
        &[
            "json_to_record",
            "jsonb_to_record",
            "json_to_recordset",
            "jsonb_to_recordset",
            "json_populate_record",
            "jsonb_populate_record",
            "json_populate_recordset",
            "jsonb_populate_recordset",
        ],
        "use json_array_elements, and ->> with a cast for each column",
    ),
    (&["date_add", "dateadd", "date_sub", "timestampadd"], "add an interval, as in at + INTERVAL '1 day'"),
    (
        &[
            "json_get",
            "json_get_str",
            "json_get_int",
            "json_get_float",
            "json_get_bool",
            "json_get_json",
            "json_as_text",
        ],
        "write -> or ->>, with a cast",
    ),
    (&["strftime"], "use to_char"),
    (&["proctime"], "a view cannot depend on when it is computed; declare a column with OPTIONS (from = 'timestamp')"),
    (&["if", "iff", "iif"], "write CASE WHEN … THEN … ELSE … END"),
    (&["group_concat"], "use string_agg"),
    (&["pg_typeof", "typeof"], "a result's columns say their types"),
    (&["to_tsvector", "to_tsquery", "plainto_tsquery"], "search text with ILIKE or ~"),
];

/// Whether a call of this name means anything.
pub fn is_function(name: &str, session: &SessionState) -> bool {
    SPECIAL.contains(&name)
        || functions::exists(name)
        || aggregates::is_aggregate(name, session)
        || session.scalar_functions().contains_key(name)
        || session.window_functions().contains_key(name)
        || session.table_functions().contains_key(name)
}

impl Binder<'_> {
    pub fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        self.any_call(call).map_err(|error| at(call.name.span(), error))
    }

    fn any_call(&mut self, call: &ast::Function) -> Result<Typed> {
        let ast::Function { name, parameters, args, filter, null_treatment, over, within_group, uses_odbc_syntax: _ } =
            call;
        let name = match &parts_of(name)[..] {
            [name] => name.clone(),
            [schema, name] if ["pg_catalog", "public"].contains(&schema.as_str()) => name.clone(),
            _ => return Err(carry(err!(UnknownFunction, "Invalid function `{name}`"))),
        };
        refuse([(
            *parameters != FunctionArguments::None,
            "a call with two lists of arguments",
            "put them all in one",
        )])?;
        let (arguments, clauses, is_distinct) = match args {
            FunctionArguments::None => (&[][..], &[][..], false),
            FunctionArguments::Subquery(subquery) if name == "array" => return self.array_of_rows(subquery),
            FunctionArguments::Subquery(_) => {
                return plan_err!("a subquery among the arguments of `{name}` needs brackets of its own");
            }
            FunctionArguments::List(list) => {
                (&list.args[..], &list.clauses[..], list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
            }
        };
        let is_aggregate = aggregates::is_aggregate(&name, self.session);
        if !is_aggregate && over.is_none() {
            if self.session.window_functions().contains_key(&name) {
                let instead =
                    if within_group.is_empty() { "OVER (…)" } else { "OVER (…), and takes no WITHIN GROUP" };
                return plan_err!("`{name}` is a window function, so it needs {instead}");
            }
            if is_distinct
                || filter.is_some()
                || null_treatment.is_some()
                || !within_group.is_empty()
                || !clauses.is_empty()
            {
                if !is_function(&name, self.session) {
                    return Err(self.unknown_function(&name));
                }
                return plan_err!(
                    "`{name}` is not an aggregate, so it takes no DISTINCT, FILTER, ORDER BY or the like"
                );
            }
            return self.plain_call(&name, arguments);
        }
        if let Some(clause) = self.scope().plain_clause {
            let place = if over.is_some() {
                "filter a subquery that has it, or write QUALIFY"
            } else {
                "write HAVING, or a subquery"
            };
            return plan_err!("`{name}` works on many rows, so it cannot stand in {clause}; {place}");
        }

        let mut written = Written {
            is_distinct,
            ignores_nulls: *null_treatment == Some(NullTreatment::IgnoreNulls),
            ..Written::default()
        };
        let is_star =
            name == "count" && matches!(arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) && !is_distinct;
        written.arguments = match arguments {
            _ if is_star => Vec::new(),
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] => {
                vec![self.named(&table.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>())?]
            }
            _ => self.arguments(&name, arguments)?,
        };
        written.filter = filter
            .as_ref()
            .map(|filter| self.conjuncts(filter, "FILTER"))
            .transpose()?
            .and_then(datafusion::logical_expr::utils::conjunction);
        written.is_within_group = !within_group.is_empty();
        written.order = self.order_keys(within_group, Self::expression)?;
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    written.ignores_nulls = *nulls == NullTreatment::IgnoreNulls
                }
                FunctionArgumentClause::OrderBy(keys) => written.order.extend(self.order_keys(keys, Self::expression)?),
                other => return Err(unsupported(&format!("`{other}` in a call"), "use a subquery")),
            }
        }
        let is_grouped = self.scope().is_grouped;
        match over {
            Some(over) => {
                let input_order = if is_grouped { Vec::new() } else { self.scope().input_order.clone() };
                self.window_call(&name, Written { input_order, ..written }, over)
            }
            None => {
                written.input_order = self.scope().input_order.clone();
                self.aggregate_call(&name, written)
            }
        }
    }

    fn aggregate_call(&mut self, name: &str, written: Written) -> Result<Typed> {
        self.scope().is_grouped = true;
        if name == "grouping" {
            return Ok(self.defer(
                name,
                Work::Grouping(written.arguments.into_iter().map(|key| key.expr).collect()),
                Type::Int,
            ));
        }
        let (call, finish) = aggregates::plan(name, written, self.session)?;
        let inputs = || call.arguments.iter().chain(&call.filter);
        if inputs().any(|input| input.contains_outer()) && inputs().flat_map(plans::read_by).next().is_none() {
            return Err(unsupported(
                "an aggregate of only the outer query's columns, inside a subquery,",
                "move it to the outer query",
            ));
        }
        let returns = call.returns.clone();
        finish(self.defer(name, Work::Aggregate(call), returns))
    }

    fn plain_call(&mut self, name: &str, written: &[FunctionArg]) -> Result<Typed> {
        if let Some(value) = self.of_group_window(name, written)? {
            return Ok(value);
        } else if !self.session.scalar_functions().contains_key(name) && gap_fill::FUNCTIONS.contains(&name) {
            return self.gap_fill_call(name, written);
        } else if !functions::returns_set(name) {
            let arguments = self.arguments(name, written)?;
            return self.scalar(name, arguments);
        } else if let Some(clause @ ("WHERE" | "ON" | "VALUES")) = self.scope().plain_clause {
            return plan_err!(
                "`{name}` gives rows, so it cannot stand in {clause}; put it in FROM, or write = ANY (list)"
            );
        }
        let list = match (name, written) {
            ("unnest", [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))]) => self.list_to_unnest(list)?,
            _ => {
                let arguments = self.arguments(name, written)?;
                self.list_of_rows(name, arguments)?
            }
        };
        let item = list.kind.item().ok_or_else(|| functions::no_match(name, std::slice::from_ref(&list)))?.or_text();
        Ok(self.defer(name, Work::Items(list.expr), item))
    }

    /// In DataFusion `generate_series` gives a list, so `unnest(generate_series(…))` is a series too.
    pub fn list_to_unnest(&mut self, written: &ast::Expr) -> Result<Typed> {
        match written {
            ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. })
                if parts_of(name) == ["generate_series"] =>
            {
                let arguments = self.arguments("generate_series", &list.args)?;
                self.list_of_rows("generate_series", arguments)
            }
            _ => self.expression(written),
        }
    }

    /// The rows of a function that gives some, as a list.
    pub fn list_of_rows(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        patterns::check_pattern(name, &arguments)?;
        let is_narrow = arguments.iter().all(|argument| argument.kind != Type::BigInt);
        let list = self.overloaded(name, arguments)?;
        Ok(if is_narrow && name == "generate_series" && list.kind == Type::BigInt.list() {
            list.relabelled(Type::WideInt.list())
        } else {
            list
        })
    }

    /// In the order of the function's parameters. Those with names that are left out are zero, as in `make_interval`.
    pub fn arguments(&mut self, function: &str, written: &[FunctionArg]) -> Result<Vec<Typed>> {
        let mut bind = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(vec![(None, self.expression(value)?)]),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                Ok(vec![(Some(name_of(name)), self.expression(value)?)])
            }
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) if function == "row" => {
                Ok(self.columns_of(table)?.into_iter().map(|column| (None, column.value)).collect())
            }
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => Ok(vec![(
                None,
                self.named(&table.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>())?,
            )]),
            other => plan_err!("`{function}` cannot take `{other}`; name a column"),
        };
        let given = all(written.iter().map(&mut bind))?.concat();
        if given.iter().all(|(name, _)| name.is_none()) {
            return Ok(given.into_iter().map(|(_, value)| value).collect());
        }
        let names: Vec<&str> = match self
            .session
            .scalar_functions()
            .get(function)
            .and_then(|known| known.signature().parameter_names.as_ref())
        {
            Some(names) if functions::parameter_names(function).iter().all(|name| name.is_empty()) => {
                names.iter().map(String::as_str).collect()
            }
            _ => functions::parameter_names(function).to_vec(),
        };
        let mut slots: Vec<Option<Typed>> = Vec::new();
        for (position, (name, value)) in given.into_iter().enumerate() {
            let unknown = |name: &str| {
                plan_datafusion_err!(
                    "`{function}` has no parameter `{name}`{}",
                    did_you_mean(name, names.iter().copied().filter(|name| !name.is_empty()))
                )
            };
            let index = name.map_or(Ok(position), |name| {
                names.iter().position(|known| known.eq_ignore_ascii_case(&name)).ok_or_else(|| unknown(&name))
            })?;
            slots.resize(slots.len().max(index + 1), None);
            if slots[index].replace(value).is_some() {
                return plan_err!("`{function}` is given its parameter {} twice", index + 1);
            }
        }
        let filled = slots.into_iter().zip(names.iter().chain(std::iter::repeat(&""))).map(|(slot, name)| match slot {
            None if function != "make_interval" => plan_err!("`{function}` needs its parameter `{name}`"),
            slot => Ok(slot.unwrap_or(Typed::integer(0))),
        });
        filled.collect()
    }

    /// A function of one row, by its name.
    pub fn scalar(&mut self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        match (name, &arguments[..]) {
            ("coalesce" | "ifnull" | "nvl", _) => {
                let count = arguments.len();
                let is_repeated = arguments.iter().skip(1).any(|argument| crate::may_fail(&argument.expr));
                let repeatable = |(index, argument)| {
                    if is_repeated && index + 1 < count { self.repeatable(argument) } else { Ok(argument) }
                };
                coalesce(arguments.into_iter().enumerate().map(repeatable).collect::<Result<_>>()?)
            }
            ("nullif", [value, other]) => {
                let value = self.repeatable(value.clone().beside(&other.kind.or_text())?)?;
                // PostgreSQL gives the value in the type in which it compares it.
                let is_widened = value.kind.is_number()
                    && other.kind.is_number()
                    && !value.kind.is_float()
                    && !(value.kind.is_integer() && other.kind.is_integer());
                let value = match (is_widened, other.kind.is_float()) {
                    (true, true) => value.cast(&Type::Double)?,
                    (true, false) => value.clone().cast(&value.numeric_type())?,
                    _ => value,
                };
                Ok(Typed::new(
                    cases([(compare(Operator::Eq, value.clone(), other.clone())?.is_not_true(), value.expr)], None),
                    value.kind,
                ))
            }
            ("nvl2", [_, _, _]) => {
                let tested = arguments.remove(0);
                let (results, kind) = unify(arguments, name)?;
                Ok(Typed::new(case(tested.expr.is_not_null(), results[0].expr.clone(), results[1].expr.clone()), kind))
            }
            ("greatest" | "least", [_, ..]) => extreme(name, arguments),
            ("round" | "trunc" | "ceil" | "ceiling" | "floor", _) => rounded(name, arguments),
            ("mod", [dividend, divisor]) => arithmetic("%", dividend.clone(), divisor.clone()),
            ("gcd", [_, _]) if arguments.iter().all(|argument| argument.kind.is_integer()) => {
                functions::call(name, unify(arguments, name)?.0)
            }
            ("to_hex", [number]) => text::to_hex(number.clone()),
            ("date", [value]) => value.clone().cast(&Type::Date),
            ("date_trunc" | "datetrunc", _) => time::date_trunc(arguments),
            ("date_bin", _) if let Some(binned) = time::even_bins(&arguments) => Ok(binned),
            ("date_part" | "datepart" | "date_diff" | "datediff", _) => {
                time::constant_unit(&arguments)?;
                self.overloaded(name, arguments.into_iter().map(Typed::by_clock).collect::<Result<_>>()?)
            }
            ("timezone", [zone, value]) => time::at_time_zone(value.clone(), zone.clone()),
            ("overlaps", _) => Err(unsupported("overlaps(…)", "write (start, end) OVERLAPS (start, end)")),
            ("age", [_]) => {
                arguments.insert(0, self.scalar("current_date", Vec::new())?);
                functions::call(name, arguments)
            }
            ("clock_timestamp" | "statement_timestamp" | "transaction_timestamp", []) => self.scalar("now", arguments),
            ("current_timestamp" | "localtimestamp" | "localtime" | "current_time", [] | [_]) => {
                let kind = match name {
                    "current_timestamp" => Type::Instant,
                    "localtimestamp" => Type::Timestamp,
                    _ => Type::Time,
                };
                let now = self.scalar("now", Vec::new())?.cast(&kind)?;
                Ok(arguments.first().and_then(Typed::as_integer).into_iter().fold(now, with_places))
            }
            ("gen_random_uuid", []) => self.scalar("uuid", arguments),
            ("make_array" | "make_list", _) => arrays::list(arguments),
            ("row", _) => arrays::record((1..).map(|number| format!("f{number}")).zip(arguments).collect()),
            ("named_struct", _)
                if arguments.len().is_multiple_of(2)
                    && arguments.iter().step_by(2).all(|name| name.as_text().is_some()) =>
            {
                arrays::record(
                    arguments
                        .into_iter()
                        .tuples()
                        .map(|(name, value)| (name.as_text().unwrap_or_default().to_owned(), value))
                        .collect(),
                )
            }
            _ => patterns::check_pattern(name, &arguments).and_then(|()| self.overloaded(name, arguments)),
        }
    }

    fn unknown_function(&self, name: &str) -> datafusion::error::DataFusionError {
        let of_session = self.session.scalar_functions().keys().chain(self.session.aggregate_functions().keys());
        let mut known: Vec<&str> =
            functions::names().chain(SPECIAL).chain(gap_fill::FUNCTIONS).chain(aggregates::OWN_NAMES).collect();
        known.extend(of_session.map(String::as_str));
        known.retain(|known| known.starts_with(char::is_alphabetic));
        known.sort_unstable();
        let advice = ADVICE.iter().find(|(names, _)| names.contains(&name)).map(|(_, advice)| format!("; {advice}"));
        carry(err!(UnknownFunction, "Invalid function `{name}`{}", advice.unwrap_or_else(|| did_you_mean(name, known))))
    }

    /// PostgreSQL's function, and for arguments that it does not take, the session's function of that name.
    fn overloaded(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let Some(function) = self.session.scalar_functions().get(name).filter(|_| !functions::takes(name, &arguments))
        else {
            return if is_function(name, self.session) {
                functions::call(name, arguments)
            } else {
                Err(self.unknown_function(name))
            };
        };
        foreign::call(function, arguments.clone()).map_err(|error| match &*error.message() {
            // A model says what it takes.
            message if let Some((_, own)) = message.split_once("No function matches this call") => {
                carry(err!(UnknownFunction, "No function matches this call{}", own.lines().next().unwrap_or_default()))
            }
            _ => functions::no_match(name, &arguments),
        })
    }
}
