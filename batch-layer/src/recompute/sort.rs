//! Sorting events by their time, on disk if need be.
//!
//! DataFusion's sort cuts its batches by a count of rows, which bounds nothing when one event may take 16 MiB. Here
//! every batch, run and merge is bounded in bytes.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use brackish_compute::StreamPlan;
use brackish_error::{Code, Context, OrCode, Result};
use brackish_runtime::{BATCH_ROWS, blocking};
use brackish_schemas::{Place, bytes_in_memory};
use tempfile::TempDir;
use tokio::task::JoinHandle;

/// What one sorter holds before it spills.
const RUN_BYTES: usize = 64 << 20;
/// A sorted batch ends with the event that takes it past this.
const SORTED_BYTES: usize = 2 << 20;
/// A merge holds a batch and an open file for each of its runs.
const MERGE_BYTES: usize = 128 << 20;
const MERGE_RUNS: usize = 32;
const SPILL_FILE: &str = "run.arrows";

/// The event's time, the log's timestamp if that counts, and the place. So the first copy of a duplicate comes first.
type Key = (i64, i64, Place);
type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone)]
pub struct Sort {
    pub plan: Arc<StreamPlan>,
    pub is_log_timed: bool,
    /// Where spills go.
    pub scratch: PathBuf,
}

/// A batch of events, with the key and the size of each.
struct Block {
    events: RecordBatch,
    keys: Vec<Key>,
    sizes: Vec<usize>,
}

/// Sorted events.
pub struct Run {
    store: Store,
    /// The size of its largest batch.
    largest: usize,
}

enum Store {
    Memory(Vec<RecordBatch>),
    Disk(TempDir),
}

impl Run {
    fn read(self) -> Result<Batches> {
        Ok(match self.store {
            Store::Memory(batches) => Box::new(batches.into_iter().map(Ok)),
            // The open file outlives its folder.
            Store::Disk(folder) => {
                let reader = StreamReader::try_new_buffered(File::open(folder.path().join(SPILL_FILE))?, None)?;
                Box::new(reader.map(|batch| Ok(batch?)))
            }
        })
    }
}

/// Adds the bytes of each value to the size of its row.
fn add_sizes(column: &dyn Array, sizes: &mut [usize]) {
    match column.data_type() {
        DataType::Utf8 => {
            let ends = column.as_string::<i32>().value_offsets();
            sizes.iter_mut().zip(ends.windows(2)).for_each(|(size, pair)| *size += 4 + (pair[1] - pair[0]) as usize);
        }
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            let mut items = vec![0; list.values().len()];
            add_sizes(list.values(), &mut items);
            for (size, pair) in sizes.iter_mut().zip(list.value_offsets().windows(2)) {
                *size += 4 + items[pair[0] as usize..pair[1] as usize].iter().sum::<usize>();
            }
        }
        other => {
            let width = other.primitive_width().unwrap_or(1);
            sizes.iter_mut().for_each(|size| *size += width);
        }
    }
}

/// The rows of a sorted batch that is being put together, each as the index of its source and its row there.
#[derive(Default)]
struct Picked {
    rows: Vec<(usize, usize)>,
    bytes: usize,
}

impl Picked {
    fn add(&mut self, source: usize, block: &Block, row: usize) {
        self.rows.push((source, row));
        self.bytes += block.sizes[row];
    }

    fn is_full(&self) -> bool {
        self.rows.len() >= BATCH_ROWS || self.bytes >= SORTED_BYTES
    }
}

impl Sort {
    fn block(&self, events: RecordBatch) -> Result<Block> {
        let logged = events.column(self.plan.definition.columns.len()).as_primitive::<TimestampMicrosecondType>();
        let logged = logged.values().iter().map(|time| if self.is_log_timed { *time } else { 0 });
        let keys = self.plan.times(&events)?.into_iter().zip(logged).zip(self.plan.places(&events));
        let keys = keys.map(|((time, logged), place)| (time, logged, place)).collect();
        let mut sizes = vec![0; events.num_rows()];
        events.columns().iter().for_each(|column| add_sizes(column, &mut sizes));
        Ok(Block { events, keys, sizes })
    }

    fn spill(&self, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Run> {
        std::fs::create_dir_all(&self.scratch)?;
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let mut writer =
            StreamWriter::try_new_buffered(File::create(folder.path().join(SPILL_FILE))?, &self.plan.schema)?;
        let mut largest = 0;
        for batch in batches {
            let batch = batch?;
            largest = largest.max(bytes_in_memory(&batch));
            writer.write(&batch).context("cannot spill the sort of new events").or_code(Code::Transient)?;
        }
        writer.finish()?;
        writer.flush()?;
        Ok(Run { store: Store::Disk(folder), largest })
    }

    /// Merges all runs, in several passes if they are too many or too wide for one.
    pub async fn merge(self, runs: Vec<Run>) -> Result<Sorted> {
        let mut runs = VecDeque::from(runs);
        loop {
            let mut bytes = 0;
            let fitting = runs.iter().take(MERGE_RUNS).take_while(|run| {
                bytes += run.largest;
                bytes <= MERGE_BYTES
            });
            let count = fitting.count().max(2).min(runs.len());
            let sort = self.clone();
            let first = runs.drain(..count).collect();
            if runs.is_empty() {
                return Ok(Sorted::start(blocking(move || Merge::of(sort, first)).await?));
            }
            runs.push_back(blocking(move || sort.spill(Merge::of(sort.clone(), first)?)).await?);
        }
    }
}

/// Makes runs of the events that it is given.
pub struct Sorter {
    sort: Sort,
    blocks: Vec<Block>,
    bytes: usize,
    runs: Vec<Run>,
}

impl Sorter {
    pub fn new(sort: &Sort) -> Self {
        Self { sort: sort.clone(), blocks: Vec::new(), bytes: 0, runs: Vec::new() }
    }

    pub fn take(mut self, events: RecordBatch) -> Result<Self> {
        if events.num_rows() > 0 {
            let block = self.sort.block(events)?;
            // Sorting copies the keys.
            self.bytes += block.events.get_array_memory_size() + 2 * size_of_val(&block.keys[..]);
            self.blocks.push(block);
        }
        if self.bytes >= RUN_BYTES {
            self.runs.push(self.sort.spill(in_order(&self.blocks))?);
            self.blocks.clear();
            self.bytes = 0;
        }
        Ok(self)
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        let batches = in_order(&self.blocks).collect::<Result<Vec<_>>>()?;
        if let Some(largest) = batches.iter().map(bytes_in_memory).max() {
            self.runs.push(Run { store: Store::Memory(batches), largest });
        }
        Ok(self.runs)
    }
}

fn in_order(blocks: &[Block]) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut order: Vec<(Key, u32, u32)> = Vec::new();
    for (source, block) in (0..).zip(blocks) {
        order.extend((0..).zip(&block.keys).map(|(row, key)| (*key, source, row)));
    }
    // Events mostly come in long stretches that are in order, which this sort finds.
    order.sort_by_key(|(key, ..)| *key);
    let sources: Vec<&RecordBatch> = blocks.iter().map(|block| &block.events).collect();
    let mut order = order.into_iter();
    std::iter::from_fn(move || {
        let mut picked = Picked::default();
        while !picked.is_full()
            && let Some((_, source, row)) = order.next()
        {
            picked.add(source as usize, &blocks[source as usize], row as usize);
        }
        (!picked.rows.is_empty()).then(|| Ok(interleave_record_batch(&sources, &picked.rows)?))
    })
}

/// Where a merge is in one of its runs.
struct Cursor {
    rest: Batches,
    block: Block,
    row: usize,
}

struct Merge {
    sort: Sort,
    cursors: Vec<Cursor>,
    /// The next key of each cursor that has one.
    heads: BinaryHeap<Reverse<(Key, usize)>>,
}

impl Merge {
    fn of(sort: Sort, mut runs: Vec<Run>) -> Result<Batches> {
        if runs.len() == 1 {
            return runs.remove(0).read();
        }
        let mut merge = Self { sort, cursors: Vec::new(), heads: BinaryHeap::new() };
        for run in runs {
            let mut rest = run.read()?;
            let block = merge.sort.block(rest.next().context("a sorted run is empty")??)?;
            merge.heads.push(Reverse((block.keys[0], merge.cursors.len())));
            merge.cursors.push(Cursor { rest, block, row: 0 });
        }
        Ok(Box::new(std::iter::from_fn(move || merge.next_batch().transpose())))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut picked = Picked::default();
        let mut sources = Vec::new();
        // Which of the sources each cursor's present block is.
        let mut source_of = vec![None; self.cursors.len()];
        while !picked.is_full()
            && let Some(mut head) = self.heads.peek_mut()
        {
            let index = head.0.1;
            let cursor = &mut self.cursors[index];
            let source = *source_of[index].get_or_insert_with(|| {
                sources.push(cursor.block.events.clone());
                sources.len() - 1
            });
            picked.add(source, &cursor.block, cursor.row);
            cursor.row += 1;
            if cursor.row == cursor.block.keys.len() {
                let Some(events) = cursor.rest.next() else {
                    PeekMut::pop(head);
                    continue;
                };
                cursor.block = self.sort.block(events?)?;
                cursor.row = 0;
                source_of[index] = None;
            }
            *head = Reverse((cursor.block.keys[cursor.row], index));
        }
        if sources.is_empty() {
            return Ok(None);
        }
        Ok(Some(interleave_record_batch(&sources.iter().collect::<Vec<_>>(), &picked.rows)?))
    }
}

/// The sorted events. The next batch is merged while the caller works on the last.
pub struct Sorted(Option<JoinHandle<(Option<Result<RecordBatch>>, Batches)>>);

impl Sorted {
    fn start(mut batches: Batches) -> Self {
        Self(Some(tokio::task::spawn_blocking(move || (batches.next(), batches))))
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(merging) = self.0.take() else { return Ok(None) };
        let (Some(batch), rest) = merging.await? else { return Ok(None) };
        *self = Self::start(rest);
        batch.map(Some)
    }
}
