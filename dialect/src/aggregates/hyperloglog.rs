//! `approx_distinct`: exact up to 1,024 values, then a HyperLogLog with a standard error of 0.8%.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use datafusion::common::Result;

use super::{Kind, Rows};
use brackish_schemas::stable_hashes;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const MAX_RANK: usize = 65 - INDEX_BITS as usize;
/// Saved, these are half the size of the registers, so the length tells the two forms apart.
const MAX_HASHES: usize = 1_024;

#[derive(Clone)]
pub struct HyperLogLog;

/// Which form a sketch has depends only on the set of values, so merging in any order gives the same one.
pub enum Sketch {
    Hashes(Vec<u64>),
    Registers(Vec<u8>),
}

impl Default for Sketch {
    fn default() -> Self {
        Self::Hashes(Vec::new())
    }
}

impl Sketch {
    #[inline]
    fn add(&mut self, hash: u64) {
        match self {
            Self::Hashes(hashes) => match hashes.binary_search(&hash) {
                Ok(_) => {}
                Err(at) if hashes.len() < MAX_HASHES => hashes.insert(at, hash),
                Err(_) => {
                    let mut registers = vec![0; REGISTERS];
                    raise(&mut registers, hash);
                    self.add_registers(&registers);
                }
            },
            Self::Registers(registers) => raise(registers, hash),
        }
    }

    fn add_registers(&mut self, others: &[u8]) {
        match self {
            Self::Hashes(hashes) => {
                let mut registers = others.to_vec();
                hashes.iter().for_each(|hash| raise(&mut registers, *hash));
                *self = Self::Registers(registers);
            }
            Self::Registers(registers) => {
                registers.iter_mut().zip(others).for_each(|(own, other)| *own = *other.max(own))
            }
        }
    }

    /// Ertl's improved estimator, which needs no table of biases. Its correction for saturated registers is left out:
    /// it matters only near 2^64 values.
    pub fn estimate(&self) -> i64 {
        let registers = match self {
            Self::Hashes(hashes) => return hashes.len() as i64,
            Self::Registers(registers) => registers,
        };
        let mut with_rank = [0.0; MAX_RANK + 1];
        registers.iter().for_each(|rank| with_rank[usize::from(*rank).min(MAX_RANK)] += 1.0);
        let size = REGISTERS as f64;
        let occupied = with_rank[1..].iter().rev().fold(0.0, |sum, count| (sum + count) / 2.0);
        let mut power = with_rank[0] / size;
        let mut empty = power;
        for doubling in 0..32 {
            power *= power;
            empty += power * (1_u64 << doubling) as f64;
        }
        (size * size / (2.0 * std::f64::consts::LN_2 * (occupied + size * empty))).round() as i64
    }
}

#[inline]
fn raise(registers: &mut [u8], hash: u64) {
    let rank = ((hash >> INDEX_BITS).trailing_zeros() as usize + 1).min(MAX_RANK) as u8;
    let register = &mut registers[hash as usize % REGISTERS];
    *register = rank.max(*register);
}

/// A saved sketch without some values. One that has registers no longer holds any value's hash.
pub fn without_hashes(saved: &[u8], is_dropped: impl Fn(u64) -> bool) -> Vec<u8> {
    let stays = |hash: &&[u8; 8]| saved.len() == REGISTERS || !is_dropped(u64::from_le_bytes(**hash));
    saved.as_chunks().0.iter().filter(stays).flatten().copied().collect()
}

impl Kind for HyperLogLog {
    type State = Sketch;

    const MAX_HEAP_BYTES: usize = REGISTERS;

    fn update(&mut self, states: &mut [Sketch], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let hashes = stable_hashes(&arguments[0])?;
        rows.without_nulls_of(&arguments[0]).for_each(|row, group| states[group].add(hashes[row]));
        Ok(())
    }

    fn merge(&mut self, state: &mut Sketch, saved: &[u8]) -> Option<()> {
        if saved.len() == REGISTERS {
            state.add_registers(saved);
            return Some(());
        }
        let (hashes, rest) = saved.as_chunks();
        hashes.iter().for_each(|hash| state.add(u64::from_le_bytes(*hash)));
        rest.is_empty().then_some(())
    }

    fn save(&self, state: &Sketch, out: &mut Vec<u8>) {
        match state {
            Sketch::Hashes(hashes) => out.extend(hashes.iter().flat_map(|hash| hash.to_le_bytes())),
            Sketch::Registers(registers) => out.extend_from_slice(registers),
        }
    }

    fn finish(&self, states: &[Sketch]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(Sketch::estimate))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch(values: std::ops::Range<u64>) -> Sketch {
        let mut sketch = Sketch::default();
        values.for_each(|value| sketch.add(xxhash_rust::xxh3::xxh3_64(&value.to_le_bytes())));
        sketch
    }

    #[test]
    fn small_sets_are_exact_and_large_ones_within_three_standard_errors() {
        assert_eq!(sketch(0..1_024).estimate(), 1_024);
        for count in [1_025, 5_000, 40_000, 500_000] {
            let error = sketch(0..count).estimate() as f64 / count as f64 - 1.0;
            assert!(error.abs() < 0.025, "{count} values: {error}");
        }
    }

    #[test]
    fn merging_gives_the_sketch_of_the_union_in_either_form() {
        let saved = |sketch: &Sketch| {
            let mut bytes = Vec::new();
            HyperLogLog.save(sketch, &mut bytes);
            bytes
        };
        for (left, right) in [(0..300, 200..900), (0..900, 500..1_400), (0..10, 5..3_000), (0..3_000, 2_995..3_005)] {
            let mut merged = sketch(left);
            HyperLogLog.merge(&mut merged, &saved(&sketch(right.clone()))).unwrap();
            assert_eq!(saved(&merged), saved(&sketch(0..right.end)));
        }
    }
}
