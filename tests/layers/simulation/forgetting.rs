//! Runs that erase and expire among their other steps. Each also has a crash that is aimed at one of their durable steps.

use std::collections::BTreeSet;

use futures::StreamExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::faults::Fault;
use super::process::Action;
use super::truth::Variant;
use super::{Step, action, run_seed, seeds, write};

const DRAWN_STEPS: usize = 6;
/// An erasure may wait a second for other processes.
const AT_ONCE: usize = 6;

/// A kind of durable step, and how many of that kind come before it.
type Aim = (&'static str, usize);

const OF_EXPIRY: [Aim; 8] = [
    ("a sealed file", 0),
    ("a seal", 0),
    ("a generation's file", 0),
    ("a manifest", 0),
    ("an events commit", 0),
    ("an archive file", 0),
    ("an archive commit", 0),
    ("a deletion", 0),
];
const OF_ERASURE: [Aim; 14] = [
    ("an erasure's subjects", 0),
    ("the list of erasures", 0),
    ("an archive file", 0),
    ("an archive commit", 0),
    ("a sealed file", 0),
    ("a seal", 0),
    ("a generation's file", 0),
    ("a manifest", 0),
    ("an events commit", 0),
    ("a deletion", 0),
    ("a purge of the links", 0),
    ("a purge of the log", 0),
    ("a receipt", 0),
    ("the list of erasures", 1),
];

/// Seeds take the aims in turn, each with a crash before the step and then with one after it.
fn aim_of(seed: u64, aims: &[Aim]) -> (Aim, Fault) {
    (aims[seed as usize / 2 % aims.len()], [Fault::CrashBefore, Fault::CrashAfter][seed as usize % 2])
}

fn aimed(action: Action, ((step, earlier), fault): (Aim, Fault)) -> Step {
    Step { who: 1, fault: Some((fault, earlier)), aim: Some(step), ..Step::safe(action) }
}

/// Both subjects have a good event in it.
fn write_both(id: u8) -> Action {
    let event = |k| format!(r#"{{"id": {id}, "at": "2025-01-01", "k": "{k}", "n": 1, "seq": 1}}"#);
    Action::Write(vec![vec![event("a"), event("b")]])
}

/// With where the aimed expiry and the aimed erasure are among them.
fn steps(seed: u64) -> (Vec<Step>, [usize; 2]) {
    let random = &mut StdRng::seed_from_u64(seed);
    let variant = random.random_range(Variant::ALL) | Variant::FORGETS;
    let recompute = Action::Recompute(brackish_batch::recompute::Mode::Incremental);
    let first =
        [Action::Apply(Variant(variant)), write_both(8), Action::Expire(100), write_both(9), write(random), recompute];
    let mut steps: Vec<Step> = first.into_iter().map(Step::safe).collect();
    let expiry = steps.len();
    steps.push(aimed(Action::Expire(100), aim_of(seed, &OF_EXPIRY)));
    steps.extend([write_both(7), write(random), Action::Archive].map(Step::safe));
    let erasure = steps.len();
    steps.push(aimed(Action::Erase(Some("a")), aim_of(seed, &OF_ERASURE)));
    let draw = |random: &mut StdRng| match (random.random_range(0..100), action(random)) {
        (0..20, _) => (Action::Expire(random.random_range(30..=100)), 25),
        (20..40, _) => (Action::Erase(*[None, None, Some("a"), Some("b")].choose(random).unwrap()), 35),
        // Any other change would give up the history.
        (_, (Action::Apply(other), steps)) => {
            (Action::Apply(Variant(variant | (other.0 % 2 * Variant::REWORDED))), steps)
        }
        (_, other) => other,
    };
    steps.extend((0..DRAWN_STEPS).map(|_| Step::drawn(random, draw)));
    (steps, [expiry, erasure])
}

#[test]
fn the_promises_hold_while_records_are_erased_and_expire() {
    // Each of these runs costs as much as several of the others.
    let all = seeds();
    let seeds = all.start..all.start + (all.end - all.start).div_ceil(7);
    let one = |seed| async move {
        let (steps, places) = steps(seed);
        let struck = run_seed(seed, steps).await;
        let aims = [("expiry", aim_of(seed, &OF_EXPIRY)), ("erasure", aim_of(seed, &OF_ERASURE))];
        aims.into_iter().zip(places).filter(|(_, place)| !struck[*place]).map(|(aim, _)| aim).collect::<Vec<_>>()
    };
    let missed = crate::world::run(futures::stream::iter(seeds).map(one).buffer_unordered(AT_ONCE).concat());
    assert_eq!(BTreeSet::from_iter(missed), BTreeSet::new(), "these steps were not taken");
}
