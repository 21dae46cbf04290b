//! Reading the parts of a request, with a [`Problem`] for each way in which that can fail.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use brackish_error::Code;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;

use crate::access::Caller;
use crate::{Gateway, Problem};

/// A body takes one share for each 256 KiB: 256 MiB, or 1,024 small bodies, can be under way at once.
pub const SHARES: usize = 1_024;
const SHARE_BYTES: usize = 256 << 10;
const SHARE_WAIT: Duration = Duration::from_secs(2);
/// A client has this long to send its body.
const BODY_TIME: Duration = Duration::from_secs(60);
/// The limit for a body with no SQL or events in it. One so small needs no share.
const SMALL_BYTES: usize = 16 << 10;

/// The one name in a route's path.
pub struct Named(pub String);

impl FromRequestParts<Arc<Gateway>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, gateway).await;
        path.map(|Path(name)| Self(name)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

pub struct Params<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Arc<Gateway>> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<Gateway>) -> Result<Self, Problem> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(params)| Self(params)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<Gateway>) -> Result<Self, Problem> {
        parts.extensions.remove().ok_or_else(|| Problem::forbidden("this route has no caller"))
    }
}

/// The size of a body, and what a refusal calls that limit.
#[derive(Clone, Copy)]
pub struct BodyLimit(pub usize, pub &'static str);

pub const SMALL: BodyLimit = BodyLimit(SMALL_BYTES, "this route's limit");

/// The memory stays counted for as long as the permit lives.
pub async fn read(
    shares: &Semaphore,
    body: Body,
    BodyLimit(limit, name): BodyLimit,
) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Problem> {
    let too_large = || Problem::new(Code::BodyLimit, format!("the body is larger than {name} of {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let receive = async {
        let mut bytes = Vec::new();
        let mut permit = None::<SemaphorePermit>;
        let mut chunks = body.into_data_stream();
        // Shares are taken as the bytes come, so that a slow client holds no more than it has sent.
        while let Some(chunk) = chunks.try_next().await.map_err(|_| Problem::invalid("the body was cut short"))? {
            let size = bytes.len() + chunk.len();
            let held = permit.as_ref().map_or(0, SemaphorePermit::num_permits);
            let wanted = if size > SMALL_BYTES { size.div_ceil(SHARE_BYTES).min(SHARES) } else { 0 };
            if size > limit {
                return Err(too_large());
            } else if wanted > held {
                // Those that hold some would wait for each other.
                let wait = if held == 0 { SHARE_WAIT } else { Duration::ZERO };
                let more = tokio::time::timeout(wait, unconstrained(shares.acquire_many((wanted - held) as u32))).await;
                let busy = || Problem::busy("too many large requests are under way; send this one again");
                let mut more = more.ok().and_then(Result::ok).ok_or_else(busy)?;
                permit.take().into_iter().for_each(|earlier| more.merge(earlier));
                permit = Some(more);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into(), permit))
    };
    let late = |_| Problem::new(Code::SlowBody, format!("the body did not arrive within {BODY_TIME:?}"));
    tokio::time::timeout(BODY_TIME, receive).await.map_err(late)?
}

impl Gateway {
    pub(super) fn sql_limit(&self) -> BodyLimit {
        BodyLimit(self.limits.sql_body(), "what the limit `sql_length` allows, a size")
    }

    pub(super) fn data_limit(&self) -> BodyLimit {
        BodyLimit(self.limits.body_size.0 as usize, "the limit `body_size`")
    }

    /// `example` shows what was expected.
    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        body: Body,
        limit: BodyLimit,
        example: &str,
    ) -> Result<T, Problem> {
        Ok(self.json_held(body, limit, example).await?.0)
    }

    pub(super) async fn json_held<T: DeserializeOwned>(
        &self,
        body: Body,
        limit: BodyLimit,
        example: &str,
    ) -> Result<(T, Option<SemaphorePermit<'_>>), Problem> {
        let (body, permit) = read(&self.bodies, body, limit).await?;
        let refusal = |error| Problem::invalid(format!("expected JSON such as {example}: {error}"));
        Ok((serde_json::from_slice(&body).map_err(refusal)?, permit))
    }
}
