//! `corr`, `covar_*` and `regr_*`. The state has deviations from the means, since sums of squares lose their digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, plan_datafusion_err};

use super::{Kind, Rows};

type Formula = fn(&Moments) -> Option<f64>;

const FORMULAS: [(&str, Formula); 11] = [
    ("corr", |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt())),
    ("covar_pop", |m| Some(m.xy / m.count)),
    ("covar_samp", |m| (m.count > 1.0).then(|| m.xy / (m.count - 1.0))),
    ("regr_avgx", |m| Some(m.x)),
    ("regr_avgy", |m| Some(m.y)),
    ("regr_intercept", |m| (m.xx != 0.0).then(|| m.y - m.x * m.xy / m.xx)),
    ("regr_r2", |m| (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) })),
    ("regr_slope", |m| (m.xx != 0.0).then(|| m.xy / m.xx)),
    ("regr_sxx", |m| Some(m.xx)),
    ("regr_sxy", |m| Some(m.xy)),
    ("regr_syy", |m| Some(m.yy)),
];

/// The arguments are `y` and `x`.
#[derive(Clone)]
pub struct Regression(Formula);

impl Regression {
    pub fn named(name: &str) -> Result<Self> {
        let found = FORMULAS.iter().find(|(known, _)| *known == name);
        found.map(|(_, formula)| Self(*formula)).ok_or_else(|| plan_datafusion_err!("`{name}` is no statistic"))
    }
}

/// The means, and the sums of the products of the deviations from them.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Moments {
    fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let dx = other.x - self.x;
            let dy = other.y - self.y;
            let share = other.count / (self.count + other.count);
            self.xx += other.xx + dx * dx * self.count * share;
            self.xy += other.xy + dx * dy * self.count * share;
            self.yy += other.yy + dy * dy * self.count * share;
            self.x += dx * share;
            self.y += dy * share;
            self.count += other.count;
        }
    }
}

impl Kind for Regression {
    type State = Moments;

    fn update(&mut self, states: &mut [Moments], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let [ys, xs] = [0, 1].map(|index| arguments[index].as_primitive::<Float64Type>());
        // A value that is not finite has no deviation that is a number.
        let deviation = |value: f64| if value.is_finite() { 0.0 } else { f64::NAN };
        rows.without_nulls_of(ys).without_nulls_of(xs).for_each(|row, group| {
            let x = xs.value(row);
            let y = ys.value(row);
            states[group].merge(Moments {
                count: 1.0,
                x,
                y,
                xx: deviation(x),
                xy: deviation(x) + deviation(y),
                yy: deviation(y),
            });
        });
        Ok(())
    }

    fn merge(&mut self, state: &mut Moments, saved: &[u8]) -> Option<()> {
        let (parts, []) = saved.as_chunks() else { return None };
        let [count, x, y, xx, xy, yy] = <[_; 6]>::try_from(parts).ok()?.map(f64::from_le_bytes);
        state.merge(Moments { count, x, y, xx, xy, yy });
        Some(())
    }

    fn save(&self, &Moments { count, x, y, xx, xy, yy }: &Moments, out: &mut Vec<u8>) {
        out.extend([count, x, y, xx, xy, yy].into_iter().flat_map(f64::to_le_bytes));
    }

    fn finish(&self, states: &[Moments]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().map(|state| self.0(state).filter(|_| state.count > 0.0)).collect::<Float64Array>()))
    }
}
