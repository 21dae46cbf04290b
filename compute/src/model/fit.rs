//! Minimising the summed log loss plus `l2 / 2` times the squared weights, apart from the intercept.
//!
//! linfa fits a small problem as a dense matrix. The same loss over sparse, counted rows goes to argmin's L-BFGS, which
//! linfa uses too. That also has the last word on linfa's result, since linfa does not say when it fails to converge.

use std::cell::RefCell;

use argmin::core::{CostFunction, Error as SolverError, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use brackish_error::{Context, Result, err};
use linfa::Dataset;
use linfa::traits::Fit;
use linfa_logistic::LogisticRegression;
use ndarray::{Array1, Array2};

use super::moments::Moments;
use super::{sigmoid, softplus};

/// Past this many cells, a dense matrix is the slower way.
const MAX_DENSE_CELLS: f64 = 100_000.0;
const MAX_ITERATIONS: u64 = 500;
const REMEMBERED_STEPS: usize = 10;
/// The length of the gradient at which to stop, in units of about one standard error of each weight.
const TOLERANCE: f64 = 1e-3;

/// Distinct rows. The weights are the intercept, then one for each number, then one for each category.
pub struct Problem {
    l2: f64,
    /// How many features are one-hot, and how many are numbers.
    widths: (usize, usize),
    ids: Vec<u32>,
    numbers: Vec<f64>,
    /// Negative and positive examples.
    pub counts: Vec<[f64; 2]>,
    /// For each category, which of the one-hot features it is a value of.
    columns: Vec<u16>,
}

impl Problem {
    pub fn new(one_hot: usize, numbers: usize, l2: f64) -> Self {
        let widths = (one_hot, numbers);
        Self { l2, widths, ids: Vec::new(), numbers: Vec::new(), counts: Vec::new(), columns: Vec::new() }
    }

    fn first_category(&self) -> usize {
        1 + self.widths.1
    }

    /// Returns its weight's index.
    pub fn add_category(&mut self, column: usize) -> u32 {
        self.columns.push(column as u16);
        (self.first_category() + self.columns.len() - 1) as u32
    }

    pub fn add_row(&mut self, ids: &[u32], numbers: &[f64]) -> u32 {
        self.ids.extend_from_slice(ids);
        self.numbers.extend_from_slice(numbers);
        self.counts.push([0.0; 2]);
        self.counts.len() as u32 - 1
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.ids[..]) + size_of_val(&self.numbers[..]) + size_of_val(&self.counts[..])
    }

    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let (ids, numbers) = self.widths;
        (&self.ids[row * ids..][..ids], &self.numbers[row * numbers..][..numbers])
    }

    pub fn standardise(&mut self, moments: &[Moments]) {
        self.numbers.iter_mut().zip(moments.iter().cycle()).for_each(|(x, moments)| *x = moments.standardise(*x));
    }

    /// The weights that a row has, each with its value.
    pub fn values(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (ids, numbers) = self.row(row);
        let categories = ids.iter().map(|id| (*id as usize, 1.0));
        [(0, 1.0)].into_iter().chain((1..).zip(numbers.iter().copied())).chain(categories)
    }

    pub fn logit(&self, row: usize, weights: &[f64]) -> f64 {
        self.values(row).map(|(index, value)| weights[index] * value).sum()
    }

    /// Each row has one category of each feature, so moving their mean weight into the intercept changes no logit. It
    /// is also where the penalty is least, which spares the solver the directions that are slowest to converge.
    fn centre(&self, weights: &mut [f64]) {
        let mut sums = vec![(0.0, 0.0); self.widths.0];
        let (fixed, categories) = weights.split_at_mut(self.first_category());
        for (column, weight) in self.columns.iter().zip(&*categories) {
            let (sum, count) = &mut sums[usize::from(*column)];
            *sum += weight;
            *count += 1.0;
        }
        let means: Vec<f64> = sums.iter().map(|(sum, count)| sum / count).collect();
        categories.iter_mut().zip(&self.columns).for_each(|(weight, column)| *weight -= means[usize::from(*column)]);
        fixed[0] += means.iter().sum::<f64>();
    }

    fn loss_and_gradient(&self, mut weights: Vec<f64>) -> (f64, Vec<f64>) {
        self.centre(&mut weights);
        let mut gradient: Vec<f64> = weights.iter().map(|weight| self.l2 * weight).collect();
        gradient[0] = 0.0;
        let mut loss = weights[1..].iter().map(|weight| weight * weight).sum::<f64>() * self.l2 / 2.0;
        for (row, [negatives, positives]) in self.counts.iter().enumerate() {
            let logit = self.logit(row, &weights);
            loss += (negatives + positives) * softplus(logit) - positives * logit;
            let error = (negatives + positives) * sigmoid(logit) - positives;
            self.values(row).for_each(|(index, value)| gradient[index] += error * value);
        }
        (loss, gradient)
    }
}

/// Starts from the base rate's weights. Also says whether it converged.
pub fn fit(problem: &Problem, start: Vec<f64>) -> Result<(Vec<f64>, bool)> {
    let examples: f64 = problem.counts.iter().flatten().sum();
    let variance = sigmoid(start[0]) * sigmoid(-start[0]);
    let is_small = examples * start.len() as f64 <= MAX_DENSE_CELLS;
    // linfa's line search gives up on some separable data.
    let dense = is_small.then(|| fit_dense(problem, start.len()).ok()).flatten();
    let dense = dense.filter(|weights| weights.iter().all(|weight| weight.is_finite()));
    fit_sparse(problem, dense.unwrap_or(start), variance)
}

fn fit_dense(problem: &Problem, width: usize) -> Result<Vec<f64>> {
    let mut cells = Vec::new();
    let mut labels = Vec::new();
    for (row, counts) in problem.counts.iter().enumerate() {
        let mut dense = vec![0.0; width];
        problem.values(row).for_each(|(index, value)| dense[index] = value);
        for label in [false, true].into_iter().flat_map(|label| vec![label; counts[usize::from(label)] as usize]) {
            cells.extend_from_slice(&dense[1..]);
            labels.push(label);
        }
    }
    let data = Dataset::new(Array2::from_shape_vec((labels.len(), width - 1), cells)?, Array1::from(labels));
    let fitted = LogisticRegression::default().alpha(problem.l2).fit(&data)?;
    // linfa takes the more frequent label for the positive one.
    let sign = if fitted.labels().pos.class { 1.0 } else { -1.0 };
    Ok([fitted.intercept()].iter().chain(fitted.params()).map(|weight| sign * weight).collect())
}

/// The problem with each weight in units of its rough standard error, so that rare and common ones converge together.
struct Scaled<'a> {
    problem: &'a Problem,
    units: Vec<f64>,
    /// A point, its loss and its gradient. The solver asks for the two apart, and more than once.
    last: RefCell<(Vec<f64>, f64, Vec<f64>)>,
}

impl Scaled<'_> {
    fn times_units(&self, values: &[f64]) -> Vec<f64> {
        values.iter().zip(&self.units).map(|(value, unit)| value * unit).collect()
    }

    fn at(&self, point: &[f64]) -> std::cell::Ref<'_, (Vec<f64>, f64, Vec<f64>)> {
        if self.last.borrow().0 != point {
            let (loss, gradient) = self.problem.loss_and_gradient(self.times_units(point));
            self.last.replace((point.to_vec(), loss, self.times_units(&gradient)));
        }
        self.last.borrow()
    }
}

impl CostFunction for &Scaled<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, SolverError> {
        Ok(self.at(point).1)
    }
}

impl Gradient for &Scaled<'_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, SolverError> {
        Ok(self.at(point).2.clone())
    }
}

fn fit_sparse(problem: &Problem, start: Vec<f64>, variance: f64) -> Result<(Vec<f64>, bool)> {
    let mut curvatures = vec![problem.l2.max(1e-3); start.len()];
    for (row, [negatives, positives]) in problem.counts.iter().enumerate() {
        let weight = (negatives + positives) * variance;
        problem.values(row).for_each(|(index, value)| curvatures[index] += weight * value * value);
    }
    let units: Vec<f64> = curvatures.into_iter().map(|curvature| curvature.sqrt().recip()).collect();
    let start: Vec<f64> = start.iter().zip(&units).map(|(weight, unit)| weight / unit).collect();
    let scaled = Scaled { problem, units, last: RefCell::default() };
    let failed = |error: SolverError| err!("the solver failed: {error:#}");
    let solver =
        LBFGS::new(MoreThuenteLineSearch::new(), REMEMBERED_STEPS).with_tolerance_grad(TOLERANCE).map_err(failed)?;
    let solved = Executor::new(&scaled, solver)
        .configure(|state| state.param(start).max_iters(MAX_ITERATIONS))
        .run()
        .map_err(failed)?;
    let best = solved.state().get_best_param().context("the solver found no weights")?;
    // On many rows, rounding in the loss ends the search a little short of the tolerance.
    let has_converged = scaled.at(best).2.iter().all(|slope| slope.abs() <= 100.0 * TOLERANCE);
    let mut weights = scaled.times_units(best);
    problem.centre(&mut weights);
    Ok((weights, has_converged))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dense_and_the_sparse_fit_agree_whichever_class_is_more_frequent() {
        for frequent in [0, 1] {
            let mut problem = Problem::new(2, 1, 0.5);
            let ids = [0, 0, 0, 1, 1].map(|column| problem.add_category(column));
            for row in 0..30 {
                problem.add_row(&[ids[row % 3], ids[3 + row % 2]], &[row as f64 / 10.0 - 1.0]);
                problem.counts[row][frequent] = (3 + row * row % 7) as f64;
                problem.counts[row][1 - frequent] = (row % 3 + row / 10) as f64;
            }
            let (sparse, has_converged) = fit_sparse(&problem, vec![0.0; 7], 0.25).unwrap();
            assert!(has_converged);
            assert_eq!(sparse[0] > 0.5, frequent == 1);
            for (dense, sparse) in fit_dense(&problem, 7).unwrap().iter().zip(sparse) {
                assert!((dense - sparse).abs() < 1e-3, "{dense} against {sparse}");
            }
        }
    }
}
