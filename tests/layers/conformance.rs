//! One suite for each store, which its embedded and its real adapter must both pass.
//!
//! The real ones need the servers of `infra/services up --dir DIR`, with `BRACKISH_SERVICES` naming that folder.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Code, Result, err};
use brackish_runtime::now;
use brackish_schemas::CURSOR_HEADER;
use brackish_schemas::{Encoding, Offset, Partition, StartFrom, Time};
use brackish_stores::generations::GenerationId;
use brackish_stores::links::ChainKey;
use brackish_stores::log::{Batch, Batches, Claim, Log, Topic, batch};
use brackish_stores::storage::{FileRef, nonce};
use brackish_stores::{Stores, StoresConfig};
use serde_json::{Value, from_value, json};

use crate::world::run;

fn on_real_servers(config: StoresConfig) -> StoresConfig {
    let folder = std::env::var("BRACKISH_SERVICES").expect("BRACKISH_SERVICES must name the folder of running servers");
    let Value::Object(services) =
        serde_json::from_slice(&std::fs::read(format!("{folder}/services.json")).unwrap()).unwrap()
    else {
        panic!()
    };
    let s3 = &services["s3"];
    let name = format!("t{}", nonce());
    let options = json!({"endpoint": s3["endpoint"], "region": s3["region"], "allow_http": "true",
                         "access_key_id": s3["access_key_id"], "secret_access_key": s3["secret_access_key"]});
    StoresConfig {
        kafka: from_value(json!({"bootstrap_servers": services["kafka"]["bootstrap_servers"]})).unwrap(),
        cassandra: from_value(json!({"contact_points": services["cassandra"]["contact_points"], "keyspace": name}))
            .unwrap(),
        storage: from_value(
            json!({"url": format!("s3://{}/{name}", s3["bucket"].as_str().unwrap()), "options": options}),
        )
        .unwrap(),
        ..config
    }
}

fn check<F: Future<Output = ()> + Send + 'static>(
    configure: fn(StoresConfig) -> StoresConfig,
    suite: fn(Arc<Stores>) -> F,
) {
    let folder = tempfile::tempdir().unwrap();
    let config = configure(StoresConfig { data: folder.path().into(), ..StoresConfig::default() });
    run(async move { suite(Arc::new(Stores::open(&config).await.unwrap())).await });
}

macro_rules! on_both {
    ($($suite:ident)*) => {$(
        mod $suite {
            #[test]
            fn embedded() {
                super::check(std::convert::identity, super::$suite);
            }

            #[test]
            #[ignore = "needs real servers"]
            fn real() {
                super::check(super::on_real_servers, super::$suite);
            }
        }
    )*};
}

on_both!(log claims links storage);

fn batch_of(partition: i32, values: &[&str]) -> Result<Batch> {
    let packed = batch::encode(values.iter().map(|value| (Encoding::Cells, value.as_bytes())));
    Ok(Batch { partition, count: values.len(), values: packed, ..Batch::default() })
}

/// The topic once no transaction is open.
async fn once_readable(log: &dyn Log, name: &str) -> Topic {
    for _ in 0..3_000 {
        match log.describe(name).await.unwrap().unwrap() {
            topic if topic.ends == topic.written => return topic,
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
    panic!("a transaction stays open");
}

async fn values(log: &dyn Log, topic: &Topic, index: i32, mut range: std::ops::Range<Offset>) -> Vec<String> {
    let mut cursor = log.cursor(topic, Partition { epoch: 1, index });
    let mut values = Vec::new();
    while range.start < range.end {
        let records = cursor.read(range.clone()).await.unwrap().unwrap();
        assert!(records.start == range.start && records.end > range.start && records.end <= range.end);
        assert!(records.encodings.iter().all(|encoding| *encoding == Encoding::Cells));
        values.extend(records.values.iter().map(|value| String::from_utf8(value.unwrap().to_vec()).unwrap()));
        range.start = records.end;
    }
    values
}

async fn log(stores: Arc<Stores>) {
    let log = &*stores.log;
    let name = nonce();
    let other = nonce();
    assert!(log.describe(&name).await.unwrap().is_none());
    log.ensure(&name, 2).await.unwrap();
    log.ensure(&other, 1).await.unwrap();
    let topic = once_readable(log, &name).await;
    assert_eq!(topic.ends, [Offset(0); 2]);
    assert_ne!(topic.id, once_readable(log, &other).await.id);
    let append = |bytes, batches: Vec<_>| log.append(&topic, Batches { bytes, batches: Box::new(batches.into_iter()) });

    // Small, single and large appends may each take another way.
    let first = append(1, vec![batch_of(0, &["a", ""]), batch_of(1, &["b"]), batch_of(0, &["c"])]).await.unwrap();
    assert_eq!(first, [(0, Offset(3)), (1, Offset(1))]);
    for bytes in [1, 2 << 20] {
        assert!(append(bytes, vec![batch_of(0, &["never"]), Err(err!("the spool failed"))]).await.is_err());
    }
    tokio::time::sleep(Duration::from_millis(50)).await;
    let between = now();
    tokio::time::sleep(Duration::from_millis(50)).await;
    append(1, vec![batch_of(0, &["d"])]).await.unwrap();
    let many: Vec<String> = (0..20_000).map(|number| number.to_string()).collect();
    append(
        2 << 20,
        many.chunks(5_000).map(|chunk| batch_of(1, &chunk.iter().map(String::as_str).collect::<Vec<_>>())).collect(),
    )
    .await
    .unwrap();

    let now_there = once_readable(log, &name).await;
    let ends = &now_there.ends;
    assert_eq!(values(log, &topic, 0, Offset(0)..ends[0]).await, ["a", "", "c", "d"]);
    assert_eq!(values(log, &topic, 0, Offset(1)..Offset(2)).await, [""]);
    assert_eq!(values(log, &topic, 1, Offset(1)..ends[1]).await, many);
    assert_eq!(log.starts(&now_there, StartFrom::Earliest).await.unwrap(), [Offset(0); 2]);
    assert_eq!(log.starts(&now_there, StartFrom::Time(Time(now().0 + 60_000_000))).await.unwrap(), *ends);
    let since = log.starts(&now_there, StartFrom::Time(between)).await.unwrap()[0];
    assert_eq!(values(log, &topic, 0, since..ends[0]).await, ["d"]);

    log.trim(&topic, vec![(0, Offset(3))]).await.unwrap();
    assert_eq!(values(log, &topic, 0, Offset(3)..ends[0]).await, ["d"]);
    log.ensure(&name, 3).await.unwrap();
    log.ensure(&name, 1).await.unwrap();
    let wider = once_readable(log, &name).await;
    assert_eq!((wider.id, wider.ends), (topic.id.clone(), vec![ends[0], ends[1], Offset(0)]));
}

/// A broker that lags ends a partition before a range that the leader had made readable, as an open transaction does.
async fn early_end(stores: Arc<Stores>) {
    let log = Arc::clone(&stores.log);
    let name = nonce();
    log.ensure(&name, 1).await.unwrap();
    let topic = once_readable(&*log, &name).await;
    let (commit, committing) = std::sync::mpsc::channel::<()>();
    let batches =
        [batch_of(0, &["a", "b"])].into_iter().chain(std::iter::from_fn(move || committing.recv().ok().and(None)));
    let append = log.append(&topic, Batches { bytes: 2 << 20, batches: Box::new(batches) });
    let read = async {
        while log.describe(&name).await.unwrap().unwrap().written != [Offset(2)] {}
        let commit_later = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            drop(commit);
        };
        tokio::join!(values(&*log, &topic, 0, Offset(0)..Offset(2)), commit_later).0
    };
    let (appended, read) = tokio::join!(append, read);
    assert_eq!((appended.unwrap(), read), (vec![(0, Offset(2))], vec!["a".to_owned(), "b".to_owned()]));
}

#[test]
#[ignore = "needs real servers"]
fn an_early_end_of_a_partition_is_no_gap() {
    check(on_real_servers, early_end);
}

async fn claims(stores: Arc<Stores>) {
    let log = &*stores.log;
    let name = nonce();
    log.ensure(&name, 1).await.unwrap();
    let topic = once_readable(log, &name).await;
    let append = async |claim: &dyn Claim, value: &str| {
        let batch = batch_of(0, &[value, value]).map(|batch| Batch { cursor: Some(value.into()), ..batch });
        claim.append(Batches { bytes: 1, batches: Box::new([batch].into_iter()) }).await
    };
    let first = log.claim(&topic, &name).await.unwrap();
    let beside = log.claim(&topic, &nonce()).await.unwrap();
    append(&*first, "a").await.unwrap();
    let second = log.claim(&topic, &name).await.unwrap();
    assert!(append(&*first, "never").await.is_err());
    append(&*second, "b").await.unwrap();
    append(&*beside, "c").await.unwrap();

    let end = once_readable(log, &name).await.ends[0];
    assert_eq!(values(log, &topic, 0, Offset(0)..end).await.concat(), "aabbcc");
    let mut cursor = log.cursor(&topic, Partition { epoch: 1, index: 0 });
    let mut next = Offset(0);
    let mut cursors = Vec::<u8>::new();
    while next < end {
        let records = cursor.read(next..end).await.unwrap().unwrap();
        cursors.extend(records.headers(CURSOR_HEADER).flatten());
        next = records.end;
    }
    assert_eq!(cursors, b"abc");
}

async fn links(stores: Arc<Stores>) {
    let links = &stores.links.store;
    let key = |generation: &str, index| ChainKey {
        generation: GenerationId(generation.into()),
        stream: "s".into(),
        partition: Partition { epoch: 1, index },
    };
    let ours = key("new", 0);
    let beside = key("new", 1);
    let older = key("old", 0);
    let range = |start, end| Offset(start)..Offset(end);
    let large: Vec<u8> = (0..1_500_000_u32).flat_map(u32::to_le_bytes).collect();
    assert_eq!(links.chains().await.unwrap(), []);
    for (key, range, content) in [
        (&ours, range(0, 5), b"first".to_vec()),
        (&ours, range(0, 5), b"first".to_vec()),
        (&ours, range(5, 9), b"second".to_vec()),
        (&ours, range(0, 9), large.clone()),
        (&beside, range(0, 5), b"beside".to_vec()),
        (&older, range(0, 5), large.clone()),
    ] {
        links.put(key, range, content).await.unwrap();
    }

    assert_eq!(links.get(&ours, range(0, 5)).await.unwrap().unwrap(), b"first");
    assert!(links.get(&ours, range(0, 9)).await.unwrap() == Some(large));
    assert_eq!(links.get(&ours, range(0, 6)).await.unwrap(), None);
    let listed = async |after, until| {
        let mut listed: Vec<_> = links
            .list(&ours, Offset(after), Offset(until))
            .await
            .unwrap()
            .iter()
            .map(|link| (link.range.start.0, link.bytes))
            .collect();
        listed.sort_unstable();
        listed
    };
    assert_eq!(listed(5, 9).await, [(0, 6_000_000), (5, 6)]);
    assert_eq!(listed(0, 8).await, [(0, 5)]);

    links.drop_chain(&older).await.unwrap();
    assert_eq!(links.get(&older, range(0, 5)).await.unwrap(), None);
    let chains = links.chains().await.unwrap();
    assert!(chains.len() == 2 && chains.contains(&ours) && chains.contains(&beside));
}

async fn storage(stores: Arc<Stores>) {
    let storage = &stores.storage;
    assert_eq!((storage.get("a/none").await.unwrap(), storage.names("a").await.unwrap()), (None, Vec::new()));
    let won = futures::future::try_join_all((0..8).map(|writer| storage.create("a/race", vec![writer]))).await.unwrap();
    let winners: Vec<u8> = (0..).zip(won).filter_map(|(writer, won)| won.then_some(writer)).collect();
    assert_eq!(storage.get("a/race").await.unwrap().unwrap(), winners);

    let files = storage
        .stage_all((0..40).map(|number| (format!("a/hour={}/{number}", number % 2), vec![number; 3])).collect())
        .await
        .unwrap();
    let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
    storage.sync(&paths).await.unwrap();
    assert_eq!(
        storage.read_all(files.clone()).await.unwrap(),
        (0..40).map(|number| vec![number; 3]).collect::<Vec<_>>()
    );
    let mut names = storage.names("a").await.unwrap();
    names.sort();
    assert_eq!(names, ["hour=0", "hour=1", "race"]);
    assert_eq!(storage.list("a").await.unwrap().iter().map(|file| file.bytes).sum::<u64>(), 121);
    assert!(storage.read(&FileRef { checksum: 1, ..files[0].clone() }).await.unwrap_err().is(Code::Damaged));

    storage.delete(&paths).await.unwrap();
    storage.delete(&paths[..1]).await.unwrap();
    assert_eq!(storage.names("a").await.unwrap(), ["race"]);
    assert!(storage.read(&files[0]).await.unwrap_err().is(Code::Damaged));
}
