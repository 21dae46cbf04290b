//! The calls of librdkafka and OpenSSL that rust-rdkafka does not wrap. This is the project's only unsafe code.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use brackish_error::{Result, bail, ensure};
use rdkafka::admin::AdminClient;
use rdkafka::bindings as c;
use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::client::Context;
use super::oauth::Token;

/// Few enough for their messages to stay in the processor's cache until they are read.
const TAKEN_AT_ONCE: usize = 256;

/// Keeps OpenSSL from freeing its state at exit, under librdkafka's threads, which then crash. Must come before its use.
pub fn keep_openssl_at_exit() {
    const OPENSSL_INIT_NO_ATEXIT: u64 = 0x0008_0000;
    unsafe extern "C" {
        fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> std::ffi::c_int;
    }
    // SAFETY: this is the function's signature in OpenSSL 1.1 and later. It takes null settings, from any thread.
    unsafe { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, std::ptr::null()) };
}

/// A pointer from librdkafka, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> Result<Self> {
        ensure!(!pointer.is_null(), Transient, "the brokers did not answer");
        Ok(Self(pointer, free))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer is not null, is ours alone, and was paired with its own destructor.
        unsafe { (self.1)(self.0) }
    }
}

/// The topic's id, which is all that tells it from an earlier one of the same name, and its count of partitions. `None`
/// if the brokers say that there is no such topic.
pub fn describe_topic<C: ClientContext>(
    client: &Client<C>,
    name: &str,
    timeout: Duration,
) -> Result<Option<(String, usize)>> {
    let name = CString::new(name)?;
    let millis = timeout.as_millis() as i32;
    let mut names = [name.as_ptr()];
    let mut complaint = [0; 256];
    // SAFETY: the client and the name outlive the calls, and librdkafka copies what it keeps of its arguments. Every
    // pointer that is read through belongs to `event`, which lives to the end of the block, and is checked first.
    unsafe {
        let handle = client.native_ptr();
        let queue = Owned::new(c::rd_kafka_queue_new(handle), c::rd_kafka_queue_destroy)?;
        let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = Owned::new(c::rd_kafka_AdminOptions_new(handle, operation), c::rd_kafka_AdminOptions_destroy)?;
        c::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, complaint.as_mut_ptr(), complaint.len());
        let topics = Owned::new(
            c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), 1),
            c::rd_kafka_TopicCollection_destroy,
        )?;
        c::rd_kafka_DescribeTopics(handle, topics.0, options.0, queue.0);
        let event = Owned::new(c::rd_kafka_queue_poll(queue.0, 2 * millis), c::rd_kafka_event_destroy)?;
        match c::rd_kafka_event_error(event.0) {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {}
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__TIMED_OUT => bail!(Transient, "no broker answered within {timeout:?}"),
            failure => bail!(Transient, "{}", RDKafkaErrorCode::from(failure)),
        }

        let result = c::rd_kafka_event_DescribeTopics_result(event.0);
        let mut count = 0;
        ensure!(!result.is_null(), Transient, "the brokers' answer is of another kind");
        let described = c::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        ensure!(count == 1, Transient, "the brokers described {count} topics");
        let topic = *described;
        let failure = c::rd_kafka_TopicDescription_error(*described);
        match if failure.is_null() {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
        } else {
            c::rd_kafka_error_code(failure)
        } {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {}
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => return Ok(None),
            failure => bail!(Transient, "the topic {name:?}: {}", RDKafkaErrorCode::from(failure)),
        }
        c::rd_kafka_TopicDescription_partitions(topic, &raw mut count);
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let high = c::rd_kafka_Uuid_most_significant_bits(id);
        let low = c::rd_kafka_Uuid_least_significant_bits(id);
        ensure!((high, low) != (0, 0), Transient, "the brokers give no topic ids; Brackish needs Kafka 2.8 or later");
        Ok(Some((format!("{high:016x}{low:016x}"), count)))
    }
}

/// A client of any kind.
pub trait Authenticated: Send + Sync + 'static {
    /// Its connections log in with this from now on.
    fn set_token(&self, token: &Token) -> Result<()>;
}

impl<C: ConsumerContext + 'static> Authenticated for BaseConsumer<C> {
    fn set_token(&self, token: &Token) -> Result<()> {
        set_token(self.client(), token)
    }
}

impl<C: ProducerContext + 'static> Authenticated for ThreadedProducer<C> {
    fn set_token(&self, token: &Token) -> Result<()> {
        set_token(self.client(), token)
    }
}

impl<C: ClientContext + 'static> Authenticated for AdminClient<C> {
    fn set_token(&self, token: &Token) -> Result<()> {
        set_token(self.inner(), token)
    }
}

fn set_token<C: ClientContext>(client: &Client<C>, token: &Token) -> Result<()> {
    let value = CString::new(&*token.value)?;
    let expiry = token.expiry.duration_since(UNIX_EPOCH)?.as_millis() as i64;
    let extensions = token.extensions.iter().map(|text| CString::new(&**text)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers = extensions.iter().map(|text| text.as_ptr()).collect::<Vec<_>>();
    let mut complaint = [0_u8; 256];
    // SAFETY: every text outlives the call, which copies what it keeps, and each length is that of its array. The
    // brokers take the principal from the token, so the name here is only for the library's own log.
    let outcome = unsafe {
        c::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            value.as_ptr(),
            expiry,
            c"brackish".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            complaint.as_mut_ptr().cast(),
            complaint.len(),
        )
    };
    let complaint = CStr::from_bytes_until_nul(&complaint)?.to_string_lossy();
    ensure!(outcome == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, Transient, "the token cannot be used: {complaint}");
    Ok(())
}

/// What a consumer fetches from one partition, taken many messages at a time. Polling for each one, which is all that
/// rust-rdkafka offers, reads the clock and takes several locks every time.
pub struct Fetched {
    // Fields are dropped in this order, and each must go before the next.
    taken: VecDeque<Message>,
    queue: Owned<c::rd_kafka_queue_t>,
    _consumer: Arc<BaseConsumer<Context>>,
}

// SAFETY: librdkafka's queues and messages belong to no thread, and are reached only through `&mut self`.
unsafe impl Send for Fetched {}
unsafe impl Sync for Fetched {}

impl Fetched {
    /// Must come before the partition is assigned. From then on, the consumer's `poll` does not see it.
    pub fn divert(consumer: &Arc<BaseConsumer<Context>>, topic: &str, partition: i32) -> Result<Self> {
        let handle = consumer.client().native_ptr();
        let topic = CString::new(topic)?;
        // SAFETY: the name outlives the call, the consumer outlives the queue, and null is the way to say "nowhere".
        let queue = unsafe {
            let queue = c::rd_kafka_queue_get_partition(handle, topic.as_ptr(), partition);
            let queue = Owned::new(queue, c::rd_kafka_queue_destroy)?;
            c::rd_kafka_queue_forward(queue.0, std::ptr::null_mut());
            queue
        };
        Ok(Self { taken: VecDeque::with_capacity(TAKEN_AT_ONCE), queue, _consumer: Arc::clone(consumer) })
    }

    /// The next message or error, which stays the next until [`Self::pop`]. The consumer's position may be past it.
    #[inline]
    pub fn peek(&mut self, wait: Duration) -> Option<&Message> {
        if self.taken.is_empty() {
            // The library waits until it has as many as were asked for.
            let mut messages = [std::ptr::null_mut(); TAKEN_AT_ONCE];
            let most = if wait.is_zero() { TAKEN_AT_ONCE } else { 1 };
            let millis = wait.as_millis() as i32;
            // SAFETY: the array has room for `most` pointers. Those that are filled in are ours to destroy.
            let count = unsafe { c::rd_kafka_consume_batch_queue(self.queue.0, millis, messages.as_mut_ptr(), most) };
            let messages = messages[..count.max(0) as usize].iter();
            self.taken.extend(messages.map(|message| Message(Owned(*message, c::rd_kafka_message_destroy))));
        }
        self.taken.front()
    }

    #[inline]
    pub fn pop(&mut self) {
        self.taken.pop_front();
    }
}

pub struct Message(Owned<c::rd_kafka_message_t>);

impl Message {
    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped, and these fields do not change.
        unsafe { &*self.0.0 }
    }

    /// Takes a pointer and a length that the library gave for this message.
    fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: what a message points to lives as long as it does.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        Some(self.fields().err).filter(|code| *code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).map(Into::into)
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// Negative if it has none.
    pub fn millis(&self) -> i64 {
        // SAFETY: the message is alive, and the second argument may be null.
        unsafe { c::rd_kafka_message_timestamp(self.0.0, std::ptr::null_mut()) }
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(self.fields().key, self.fields().key_len)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(self.fields().payload, self.fields().len)
    }

    /// Each one's name and value. `None` if it has none.
    pub fn headers(&self) -> Option<impl Iterator<Item = (&[u8], Option<&[u8]>)>> {
        let mut list = std::ptr::null_mut();
        let fine = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        // SAFETY: the list and its texts belong to the message, and are read only after the library has said "fine".
        (unsafe { c::rd_kafka_message_headers(self.0.0, &raw mut list) } == fine).then(|| {
            (0..).map_while(move |index| unsafe {
                let mut name = std::ptr::null();
                let mut value = std::ptr::null();
                let mut length = 0;
                let found = c::rd_kafka_header_get_all(list, index, &raw mut name, &raw mut value, &raw mut length);
                (found == fine).then(|| (CStr::from_ptr(name).to_bytes(), self.bytes(value, length)))
            })
        })
    }
}
