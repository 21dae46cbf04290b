//! `window_funnel`, as in ClickHouse: how many of some steps came in their order, within a time of the first.

use datafusion::common::{Result, plan_err};

use super::calls::{Call, Finish};
use super::function::Algorithm;
use crate::functions::conditional::any_of;
use crate::functions::{Body, arrays};
use crate::lengths::elapsed;
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;

const NAME: &str = "window_funnel";
const MAX_STEPS: usize = 32;

/// The state is a list of the events that are any step, each with its time and with whether it is each step.
pub fn plan(arguments: &[Typed]) -> Result<(Call, Finish)> {
    let (window, time, steps) = match arguments {
        [window, time, steps @ ..] if time.kind.is_moment() && (1..=MAX_STEPS).contains(&steps.len()) => {
            (elapsed(window.clone(), "a funnel's window")?, time.clone(), steps)
        }
        _ => {
            return plan_err!(
                "write it as in {NAME}(INTERVAL '1 day', at, url = '/', url = '/signup'), with 1 to {MAX_STEPS} steps"
            );
        }
    };
    let time = if time.kind == Type::Date { time.cast(&Type::Timestamp)? } else { time };
    let steps = steps.iter().map(|step| step.clone().cast(&Type::Boolean)).collect::<Result<Vec<_>>>()?;
    let is_step = [time.expr.clone().is_not_null(), any_of(steps.iter().map(|step| step.expr.clone()).collect())];
    let event = arrays::record((0..).map(|at: u8| at.to_string()).zip([time].into_iter().chain(steps)).collect())?;
    let list = event.kind.clone().list();
    let call = Call::ours(NAME, Algorithm::Collect { shows_order: false }, vec![event], list).only_where(is_step);
    let body = Body::Lenient(|a| Ok(steps_reached(steps_in(&a[0]), a[1].int()).into()));
    Ok((call, Box::new(move |events| Ok(Typed::apply(NAME, vec![events, Typed::integer(window)], Type::Int, body)))))
}

/// The time and the number of each step that was taken.
fn steps_in(events: &Value) -> Vec<(i64, usize)> {
    let mut taken = Vec::new();
    for event in events.items() {
        let Value::Record(members) = event else { continue };
        let steps = members[1..].iter().enumerate().filter(|(_, (_, is_step))| is_step.is_true());
        taken.extend(steps.map(|(step, _)| (members[0].1.int(), step)));
    }
    taken
}

fn steps_reached(mut taken: Vec<(i64, usize)>, window: i64) -> i64 {
    taken.sort_unstable();
    // For each step, the latest start of a chain that has reached it.
    let mut starts = [None; MAX_STEPS];
    for (time, step) in taken {
        let start = step.checked_sub(1).map_or(Some(time), |before| starts[before]);
        starts[step] = start.filter(|start| time - start <= window).or(starts[step]);
    }
    starts.iter().flatten().count() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_count_in_their_order_and_within_the_window_of_some_first_step() {
        assert_eq!(steps_reached(vec![(0, 0), (5, 1), (10, 2)], 10), 3);
        assert_eq!(steps_reached(vec![(0, 0), (5, 1), (11, 2)], 10), 2);
        assert_eq!(steps_reached(vec![(0, 0), (8, 0), (9, 1), (18, 2)], 10), 3);
        assert_eq!(steps_reached(vec![(0, 0), (1, 1), (8, 0), (18, 2)], 10), 2);
        assert_eq!(steps_reached(vec![(0, 1), (1, 0), (2, 2)], 10), 1);
        assert_eq!(steps_reached(vec![(3, 1), (3, 0)], 10), 2);
        assert_eq!(steps_reached(vec![(0, 1)], 10), 0);
    }
}
