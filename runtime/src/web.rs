//! Asking the small web services that stand beside Kafka: a schema registry, or an issuer of tokens.

use brackish_error::{Result, ensure};
use reqwest::{Error, RequestBuilder, StatusCode};

/// The whole answer. No error repeats the address, which may have a secret in it.
pub async fn send(request: RequestBuilder, max_bytes: usize) -> Result<(StatusCode, Vec<u8>)> {
    let mut response = request.send().await.map_err(Error::without_url)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= max_bytes, Transient, "its answer is larger than the limit of {max_bytes} bytes");
    }
    Ok((response.status(), body))
}
