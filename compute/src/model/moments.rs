//! The scale of a numeric feature. A wild value has no say in it, or it would squeeze all the others together.

use serde::{Deserialize, Serialize};

/// A number counts as no more than this many deviations outside the range that has been seen. A scale from a few
/// examples would otherwise make certainties of ordinary values.
const MARGIN: f64 = 3.0;
/// The share of the values at each end that is no part of their core.
const TAIL: f64 = 0.05;
/// A value is wild if it lies further outside the core than this many times the core's width.
const WILD_WIDTHS: f64 = 10.0;
/// So many values tell a learner which are wild.
const EARLY: usize = 10;

/// The count, mean and sum of squared deviations of a feature's values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    squares: f64,
    least: f64,
    greatest: f64,
    /// The first values that were observed one by one.
    early: [f64; EARLY],
    observed: usize,
}

/// A value, and how often it occurs.
type Counted = (f64, f64);

/// The range of sorted values without their tails, each of at least one value.
fn core(values: &[Counted]) -> (f64, f64) {
    let total: f64 = values.iter().map(|(_, times)| times).sum();
    let tail = if total > 2.0 { (TAIL * total).max(1.0) } else { 0.0 };
    let end = |values: &mut dyn Iterator<Item = &Counted>| {
        let mut passed = 0.0;
        let is_past_tail = |(value, times): &Counted| {
            passed += times;
            (passed > tail).then_some(*value)
        };
        values.filter_map(is_past_tail).next().unwrap_or_default()
    };
    (end(&mut values.iter()), end(&mut values.iter().rev()))
}

fn tame_range((low, high): (f64, f64)) -> std::ops::RangeInclusive<f64> {
    low - WILD_WIDTHS * (high - low)..=high + WILD_WIDTHS * (high - low)
}

impl Moments {
    /// Of the values that are neither missing nor wild.
    pub fn of(values: impl Iterator<Item = Counted>) -> Self {
        let mut values: Vec<Counted> = values.filter(|(value, _)| !value.is_nan()).collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut low, mut high) = core(&values);
        // Where nearly all are the same, the few others are what the feature has to say.
        let others: Vec<Counted> = values.iter().copied().filter(|(value, _)| low == high && *value != low).collect();
        if !others.is_empty() {
            let rare = core(&others);
            low = low.min(rare.0);
            high = high.max(rare.1);
        }
        let mut moments = Self::default();
        values.iter().filter(|(value, _)| tame_range((low, high)).contains(value)).for_each(|one| moments.add(*one));
        moments
    }

    /// Takes in the next value. A wild one counts as the nearest that is not, so a lasting change of scale is followed.
    pub fn observe(&mut self, mut value: f64) {
        if value.is_nan() {
            return;
        } else if self.observed >= EARLY && self.varies() {
            let tame = tame_range((self.least, self.greatest));
            value = value.clamp(*tame.start(), *tame.end());
        }
        self.add((value, 1.0));
        if let Some(slot) = self.early.get_mut(self.observed) {
            *slot = value;
            self.observed += 1;
            if self.observed == EARLY {
                *self = Self { observed: EARLY, ..Self::of(self.early.iter().map(|value| (*value, 1.0))) };
            }
        }
    }

    fn add(&mut self, (value, times): Counted) {
        self.merge(Self { count: times, mean: value, least: value, greatest: value, ..Self::default() });
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            self.least = self.least.min(other.least);
            self.greatest = self.greatest.max(other.greatest);
            let distance = other.mean - self.mean;
            let share = other.count / (self.count + other.count);
            self.squares += other.squares + distance * distance * self.count * share;
            self.mean += distance * share;
            self.count += other.count;
        }
    }

    pub fn varies(self) -> bool {
        self.deviation() > 0.0
    }

    pub fn deviation(self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }

    /// Zero for a missing value, and for a feature that has not varied.
    pub fn standardise(self, value: f64) -> f64 {
        let deviation = self.deviation();
        let bounded = value.clamp(self.least - MARGIN * deviation, self.greatest + MARGIN * deviation);
        if value.is_nan() || deviation == 0.0 { 0.0 } else { (bounded - self.mean) / deviation }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wild_value_leaves_the_scale_near_what_it_was_wherever_it_comes() {
        let ordinary = || (0..200).map(|index| f64::from(index * 7 % 20));
        let plain = Moments::of(ordinary().map(|value| (value, 1.0)));
        for (place, wild) in [(0, 99_999.0), (4, -1e30), (9, 99_999.0), (150, 99_999.0)] {
            let values = || ordinary().take(place).chain([wild]).chain(ordinary().skip(place));
            assert_eq!(Moments::of(values().map(|value| (value, 1.0))), plain);
            let mut online = Moments::default();
            values().for_each(|value| online.observe(value));
            assert!(online.deviation() < 3.0 * plain.deviation(), "{place}: {online:?}");
        }
    }

    #[test]
    fn the_rare_values_of_a_sparse_feature_are_not_wild() {
        let sparse = Moments::of([(0.0, 990.0), (5.0, 9.0), (99_999.0, 1.0)].into_iter());
        assert_eq!((sparse.count, sparse.greatest), (999.0, 5.0));
    }
}
