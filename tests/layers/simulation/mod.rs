//! Processes write, link, archive, recompute, clean up, erase, expire and change the definitions, while they crash, freeze and meet
//! store errors. The four promises are checked after every step.
//!
//! `BRACKISH_SEEDS=17..18` runs other seeds. A seed fixes the steps and the faults, though not the order of the writes
//! that one step makes at once.

mod faults;
mod forgetting;
mod loops;
mod process;
mod truth;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use brackish_batch::recompute::Mode;
use brackish_batch::replay::{copy_in, replay};
use brackish_error::Result;
use brackish_runtime::clock::shift_by;
use brackish_serving::Level;
use futures::StreamExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;

use crate::world::runtime;
use faults::{Fault, STRUCK};
use process::{Action, Process, Site};
use truth::{PARTITIONS, Variant};

const STEPS: usize = 12;
const DURABLE_STEPS: [&str; 11] = [
    "an append",
    "a trim",
    "a link",
    "an archive file",
    "an archive commit",
    "an events file",
    "an events commit",
    "a generation's file",
    "a manifest",
    "a revision",
    "a deletion",
];

fn event(random: &mut StdRng) -> String {
    let id = random.random_range(0..4);
    let day = random.random_range(1..3);
    let k = ["a", "b"][random.random_range(0..2)];
    let choice = random.random_range(0..8);
    let n = ["-1", "1", "2", "3", "5", "8", "0.5", "\"oops\""][choice];
    // Events of one version are alike, so it does not matter which partition was written last.
    let seq = 8 * day + choice;
    format!(r#"{{"id": {id}, "at": "2025-01-0{day}", "k": "{k}", "n": {n}, "seq": {seq}}}"#)
}

/// Some are messages with several events.
fn record(random: &mut StdRng) -> String {
    match random.random_range(0..12) {
        count @ 2..4 => (0..count).map(|_| event(random)).collect::<Vec<_>>().join("\n"),
        _ => event(random),
    }
}

fn write(random: &mut StdRng) -> Action {
    let records = |_| (0..random.random_range(0..5)).map(|_| record(random)).collect();
    Action::Write((0..PARTITIONS).map(records).collect())
}

/// With about how many durable steps it takes.
fn action(random: &mut StdRng) -> (Action, usize) {
    let partition = random.random_range(0..PARTITIONS);
    let percent = random.random_range(50..150);
    let stale = random.random();
    match random.random_range(0..100) {
        0..24 => (write(random), 1),
        24..44 => (Action::Link { partition, percent, stale }, 1),
        44..48 => (Action::ForgetLinks, 1),
        48..58 => (Action::Archive, 4),
        58..70 => (Action::Recompute(Mode::Incremental), 11),
        70..74 => (Action::Recompute(if stale { Mode::Full } else { Mode::Replay }), 11),
        74..85 => (Action::Vacuum, 4),
        85..92 => (Action::Apply(Variant(random.random_range(Variant::ALL))), if stale { 1 } else { 12 }),
        92..95 => (Action::Rollback, 4),
        _ => (Action::Query([Level::Batch, Level::Live, Level::Strong].choose(random).unwrap().clone()), 1),
    }
}

fn fault(random: &mut StdRng, steps: usize) -> Option<(Fault, usize)> {
    use Fault::{CrashAfter, CrashBefore, FailedRead, Freeze, LostAnswer, Refusal};
    let all = [CrashBefore, CrashBefore, CrashAfter, CrashAfter, Freeze, Freeze, Refusal, LostAnswer, FailedRead];
    let fault = *all.choose(random).unwrap();
    let steps = if fault == FailedRead { 8 * steps } else { steps };
    random.random_bool(0.6).then(|| (fault, random.random_range(0..steps)))
}

async fn check(observer: &Process) -> Result<()> {
    for level in [Level::Live, Level::Batch, Level::Strong] {
        observer.check_answer(level).await?;
    }
    observer.check_ledger().await?;
    observer.check_archive().await.map(drop)
}

/// A process that wakes may find its work overtaken, and fail.
async fn wake((process, work): (Arc<Process>, JoinHandle<Result<()>>)) -> Result<()> {
    process.faults.woken.notify_one();
    work.await.map(drop).map_err(Into::into)
}

/// What one process is to do, and what befalls it.
struct Step {
    who: usize,
    action: Action,
    fault: Option<(Fault, usize)>,
    /// See [`faults::Faults::aim`].
    aim: Option<&'static str>,
    /// The oldest frozen process wakes after it.
    wakes: bool,
}

impl Step {
    fn safe(action: Action) -> Self {
        Self { who: 0, action, fault: None, aim: None, wakes: false }
    }

    fn drawn(random: &mut StdRng, draw: impl FnOnce(&mut StdRng) -> (Action, usize)) -> Self {
        let who = random.random_range(0..2);
        let (action, steps) = draw(random);
        Self { who, action, fault: fault(random, steps), aim: None, wakes: random.random_bool(0.2) }
    }
}

fn steps(seed: u64) -> Vec<Step> {
    let random = &mut StdRng::seed_from_u64(seed);
    let first = [Action::Apply(Variant(random.random_range(Variant::ALL))), write(random)];
    first.into_iter().map(Step::safe).chain((0..STEPS).map(|_| Step::drawn(random, action))).collect()
}

/// Returns, for each step, whether its fault struck.
async fn simulate(steps: Vec<Step>, story: Arc<std::sync::Mutex<Vec<String>>>) -> Result<Vec<bool>> {
    let site = Site::new(Arc::default());
    let mut processes = [0, 1].map(|_| Process::start(&site));
    let mut frozen = Vec::new();
    let mut struck = Vec::new();
    let tell = |line: String| story.lock().unwrap().push(line);
    for Step { who, action, fault, aim, wakes } in steps {
        let process = Arc::clone(&processes[who]);
        *process.faults.aim.lock().unwrap() = aim;
        tell(format!("{who}: {action:?} with {fault:?} at {aim:?}"));
        *process.faults.waiting.lock().unwrap() = fault;
        let mut work = tokio::spawn(Arc::clone(&process).act(action));
        let outcome = tokio::select! {
            outcome = &mut work => Some(outcome?),
            () = process.faults.frozen.notified() => None,
        };
        let has_struck = process.faults.waiting.lock().unwrap().take().is_none() && fault.is_some();
        struck.push(has_struck);
        if outcome.is_none() || process.faults.is_dead.load(Ordering::SeqCst) {
            processes[who] = Process::start(&site);
        }
        match outcome {
            None => frozen.push((process, work)),
            Some(Err(error)) if has_struck => tell(format!("   {error:#}")),
            Some(outcome) => outcome?,
        }
        check(&processes[0]).await?;
        if wakes && !frozen.is_empty() {
            tell("the oldest frozen process wakes".into());
            wake(frozen.remove(0)).await?;
            check(&processes[0]).await?;
        }
    }
    for process in frozen {
        tell("the oldest frozen process wakes".into());
        wake(process).await?;
        check(&processes[0]).await?;
    }

    tell("any erasure that is pending is finished".into());
    Arc::clone(&processes[1]).act(Action::Erase(None)).await?;
    check(&processes[0]).await?;

    tell("the archive and the catalog alone are replayed on new stores".into());
    let archived = processes[1].check_archive().await?;
    let elsewhere = Site::new(Arc::clone(&site.truth));
    let restored = Process::start(&elsewhere);
    copy_in(&restored.node, &processes[1].node.stores.storage).await?;
    replay(&restored.node).await?;
    assert_eq!(restored.check_answer(Level::Batch).await?, archived);
    Ok(struck)
}

async fn run_seed(seed: u64, steps: Vec<Step>) -> Vec<bool> {
    let story = Arc::default();
    let outcome = tokio::spawn(simulate(steps, Arc::clone(&story))).await.unwrap_or_else(|panic| Err(panic.into()));
    outcome.unwrap_or_else(|error| {
        panic!("seed {seed} failed: {error:#}\nafter these steps:\n{}", story.lock().unwrap().join("\n"))
    })
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("BRACKISH_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_loops_of_up_keep_healthy_streams_advancing() {
    let seeds = std::sync::Mutex::new(seeds());
    // A clock belongs to a runtime's threads, so each runtime has one run at a time.
    let run_seeds = || {
        let shift = Arc::new(AtomicI64::new(0));
        let of_threads = Arc::clone(&shift);
        let runtime = runtime().worker_threads(2).on_thread_start(move || shift_by(&of_threads)).build().unwrap();
        for seed in std::iter::from_fn(|| seeds.lock().unwrap().next()) {
            let story = Arc::new(std::sync::Mutex::new(Vec::new()));
            let told = Arc::clone(&story);
            let run =
                runtime.spawn(loops::simulate(seed, Arc::clone(&shift), move |line| told.lock().unwrap().push(line)));
            if let Err(error) = runtime.block_on(run).unwrap_or_else(|panic| Err(panic.into())) {
                panic!("seed {seed} failed: {error:#}\nafter these steps:\n{}", story.lock().unwrap().join("\n"));
            }
        }
        runtime.shutdown_background();
    };
    // A run waits for its loops about as long as it computes.
    std::thread::scope(|threads| (0..2 * brackish_runtime::cores()).for_each(|_| _ = threads.spawn(run_seeds)));
}

#[test]
fn the_promises_hold_after_every_step() {
    let Range { start: first, end } = seeds();
    crate::world::run(async move {
        let one = |seed| async move { drop(run_seed(seed, steps(seed)).await) };
        futures::stream::iter(first..end).for_each_concurrent(brackish_runtime::cores(), one).await;
    });

    let struck = STRUCK.lock().unwrap();
    for step in DURABLE_STEPS.into_iter().filter(|_| end - first >= 200) {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::Freeze] {
            assert!(struck.contains(&(step, fault)), "no seed had {fault:?} at {step}");
        }
    }
}
