//! What the benchmark's view costs when a program does nothing else: rdkafka, `jiter` and one hash table.
//!
//! `brackish-limit BROKER TOPIC PARTITIONS` reads the topic to its end, and prints the view as CSV.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hashbrown::HashMap;
use jiter::{Jiter, NumberInt, Peek};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The carrier, the origin and the date, as `UA,EWR,2013-01-01`.
type Key = [u8; 17];

#[derive(Default)]
struct Group {
    flights: i64,
    arrived: i64,
    delay: i64,
    worst_start: Option<i64>,
    miles: i64,
    best_delay: Option<i64>,
}

impl Group {
    fn add(&mut self, other: &Self) {
        self.flights += other.flights;
        self.arrived += other.arrived;
        self.delay += other.delay;
        self.worst_start = self.worst_start.max(other.worst_start);
        self.miles += other.miles;
        self.best_delay = self.best_delay.into_iter().chain(other.best_delay).min();
    }
}

fn integer(json: &mut Jiter) -> Result<Option<i64>> {
    match json.peek()? {
        Peek::Null => Ok(json.known_null().map(|()| None)?),
        peek => match json.known_int(peek)? {
            NumberInt::Int(integer) => Ok(Some(integer)),
            NumberInt::BigInt(_) => bail!("a number is too large"),
        },
    }
}

fn copy_text(json: &mut Jiter, into: &mut [u8]) -> Result<()> {
    into.copy_from_slice(json.next_bytes()?.get(..into.len()).context("a text is too short")?);
    Ok(())
}

fn flight(record: &[u8]) -> Result<(Key, Group)> {
    let mut json = Jiter::new(record);
    let mut key = [b','; 17];
    let mut group = Group { flights: 1, ..Group::default() };
    let mut name = json.next_object_bytes()?;
    while let Some(found) = name {
        match found {
            b"carrier" => copy_text(&mut json, &mut key[..2])?,
            b"origin" => copy_text(&mut json, &mut key[3..6])?,
            b"time_hour" => copy_text(&mut json, &mut key[7..])?,
            b"arr_delay" => group.best_delay = integer(&mut json)?,
            b"dep_delay" => group.worst_start = integer(&mut json)?,
            b"distance" => group.miles = integer(&mut json)?.unwrap_or(0),
            _ => json.next_skip()?,
        }
        name = json.next_key_bytes()?;
    }
    group.arrived = group.best_delay.is_some().into();
    group.delay = group.best_delay.unwrap_or(0);
    Ok((key, group))
}

fn fold(broker: &str, topic: &str, partition: i32) -> Result<HashMap<Key, Group>> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", broker)
        .set("group.id", "limit")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        .set("fetch.queue.backoff.ms", "10")
        .set("fetch.wait.max.ms", "10")
        .set("queued.max.messages.kbytes", "8192")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    let mut groups = HashMap::<Key, Group>::new();
    assignment.add_partition_offset(topic, partition, Offset::Offset(0))?;
    consumer.assign(&assignment)?;
    loop {
        match consumer.poll(Duration::from_secs(1)) {
            Some(Err(KafkaError::PartitionEOF(_))) => break,
            Some(message) => {
                let (key, group) = flight(message?.payload().unwrap_or_default())?;
                groups.entry(key).or_default().add(&group);
            }
            None => {}
        }
    }
    // Closing it would only wait.
    std::mem::forget(consumer);
    Ok(groups)
}

fn main() -> Result<()> {
    let [broker, topic, partitions] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: brackish-limit BROKER TOPIC PARTITIONS");
    };
    let partitions = 0..partitions.parse()?;
    let mut view = HashMap::<Key, Group>::new();
    std::thread::scope(|scope| {
        let threads: Vec<_> = partitions.map(|partition| scope.spawn(move || fold(broker, topic, partition))).collect();
        for thread in threads {
            let groups = thread.join().map_err(|_| anyhow!("a thread panicked"))??;
            groups.iter().for_each(|(key, group)| view.entry(*key).or_default().add(group));
        }
        anyhow::Ok(())
    })?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    writeln!(out, "carrier,origin,event_date,flights,mean_delay,worst_start,miles,best_delay")?;
    for (key, Group { flights, arrived, delay, worst_start, miles, best_delay }) in view {
        let mean = if arrived > 0 { (delay as f64 / arrived as f64).to_string() } else { String::new() };
        let [worst, best] = [worst_start, best_delay].map(|value| value.map_or(String::new(), |n| n.to_string()));
        writeln!(out, "{},{flights},{mean},{worst},{miles},{best}", std::str::from_utf8(&key)?)?;
    }
    Ok(out.flush()?)
}
