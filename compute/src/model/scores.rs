//! How well examples were predicted before they were learned. Scores are whole numbers, so they add up in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{sigmoid, softplus};

/// For the AUC, logits are counted in this many bins for each unit, out to `MAX_LOGIT`.
const BINS_EACH_UNIT: f64 = 50.0;
const MAX_LOGIT: f64 = 16.0;
const BINS: usize = (2.0 * MAX_LOGIT * BINS_EACH_UNIT) as usize + 1;
const LOSS_UNIT: f64 = 1e-7;
/// The loss of a probability of 10⁻¹⁶.
const MAX_LOSS: f64 = 37.0;

/// The logits that the live weights, the batch weights and the base rate gave one example.
pub struct Logits {
    pub live: f64,
    pub batch: f64,
    pub base: f64,
}

/// Negative and positive examples.
type Bin = [u64; 2];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Live, batch and base.
    losses: [u64; 3],
    /// Live and batch.
    bins: [BTreeMap<u16, Bin>; 2],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measures {
    pub log_loss: f64,
    /// `None` until both classes have been seen.
    pub auc: Option<f64>,
    /// The mean probability, to within 1% of itself. The base rate has none.
    pub mean: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quality {
    pub examples: u64,
    pub positives: u64,
    pub live: Measures,
    pub batch: Measures,
    pub base_rate: Measures,
}

impl Scores {
    pub fn add(&mut self, other: &Self) {
        self.losses.iter_mut().zip(other.losses).for_each(|(sum, loss)| *sum += loss);
        for (sums, bins) in self.bins.iter_mut().zip(&other.bins) {
            for (bin, [negatives, positives]) in bins {
                let sum = sums.entry(*bin).or_default();
                *sum = [sum[0] + negatives, sum[1] + positives];
            }
        }
    }

    /// `None` if nothing was scored.
    pub fn quality(&self) -> Option<Quality> {
        let [negatives, positives] = [0, 1].map(|class| self.bins[0].values().map(|bin| bin[class]).sum::<u64>());
        let examples = negatives + positives;
        let pairs = negatives as f64 * positives as f64;
        let auc = |bins: &BTreeMap<u16, Bin>| {
            let rank = |(below, ordered): (f64, f64), bin: &Bin| {
                (below + bin[0] as f64, ordered + bin[1] as f64 * (below + bin[0] as f64 / 2.0))
            };
            bins.values().fold((0.0, 0.0), rank).1 / pairs
        };
        let mean = |bins: &BTreeMap<u16, Bin>| {
            let middle = |bin: u16| sigmoid((f64::from(bin) + 0.5) / BINS_EACH_UNIT - MAX_LOGIT);
            bins.iter().map(|(bin, counts)| middle(*bin) * (counts[0] + counts[1]) as f64).sum::<f64>()
                / examples as f64
        };
        let measures = |index: usize| Measures {
            log_loss: self.losses[index] as f64 * LOSS_UNIT / examples as f64,
            auc: (pairs > 0.0).then(|| self.bins.get(index).map_or(0.5, auc)),
            mean: self.bins.get(index).map(mean),
        };
        (examples > 0).then(|| Quality {
            examples,
            positives,
            live: measures(0),
            batch: measures(1),
            base_rate: measures(2),
        })
    }
}

/// Scores in the making.
pub struct Scoring {
    losses: [u64; 3],
    bins: [Vec<Bin>; 2],
}

impl Scoring {
    pub fn new() -> Self {
        Self { losses: [0; 3], bins: [vec![[0; 2]; BINS], vec![[0; 2]; BINS]] }
    }

    pub fn add(&mut self, Logits { live, batch, base }: Logits, label: bool) {
        for (sum, logit) in self.losses.iter_mut().zip([live, batch, base]) {
            *sum += (softplus(if label { -logit } else { logit }).min(MAX_LOSS) / LOSS_UNIT + 0.5) as u64;
        }
        for (bins, logit) in self.bins.iter_mut().zip([live, batch]) {
            bins[((logit.clamp(-MAX_LOGIT, MAX_LOGIT) + MAX_LOGIT) * BINS_EACH_UNIT) as usize][usize::from(label)] += 1;
        }
    }

    /// The scores since this was last called.
    pub fn take(&mut self) -> Scores {
        let used = |bins: &mut Vec<Bin>| {
            (0..)
                .zip(bins)
                .filter(|(_, bin)| **bin != [0; 2])
                .map(|(index, bin)| (index, std::mem::take(bin)))
                .collect()
        };
        Scores { losses: std::mem::take(&mut self.losses), bins: self.bins.each_mut().map(used) }
    }
}
