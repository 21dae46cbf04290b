//! `generate_series`, on any expressions.

use bigdecimal::BigDecimal;
use datafusion::common::{Result, exec_err};

use super::check_growth;
use super::overloads::{Overload, strict};
use crate::values::{Value, calendar};

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("generate_series(int, int, int?) -> setof bigint", |a| {
            let step = a.get(2).map_or(1, Value::int);
            series([a[0].int(), a[1].int()], step.signum(), |last| Ok(last.checked_add(step)), Value::Int)
        }),
        strict("generate_series(numeric, numeric, numeric?) -> setof numeric", |a| {
            let step = a.get(2).map_or(BigDecimal::from(1), |step| step.decimal().into_owned());
            let bounds = [a[0].decimal().into_owned(), a[1].decimal().into_owned()];
            series(bounds, step.cmp(&0.into()) as i64, |last| Ok(Some(last + &step)), Value::Decimal)
        }),
        strict("generate_series(moment, moment, interval) -> setof moment", |a| {
            let step = a[2].interval();
            let next = |last: &i64| calendar::add(*last, step).map(Some);
            series([a[0].local(), a[1].local()], step.span().signum() as i64, next, Value::Timestamp)
        }),
    ]
}

fn series<'a, T: Ord>(
    [first, last]: [T; 2],
    direction: i64,
    after: impl Fn(&T) -> Result<Option<T>>,
    value: fn(T) -> Value<'a>,
) -> Result<Value<'a>> {
    if direction == 0 {
        return exec_err!("the step of generate_series cannot be zero");
    }
    let mut items = Vec::new();
    let mut next = Some(first);
    while let Some(item) = next.filter(|item| item.cmp(&last) as i64 != direction) {
        check_growth("generate_series", size_of_val(&items[..]))?;
        next = after(&item)?;
        items.push(value(item));
    }
    Ok(Value::List(items))
}
