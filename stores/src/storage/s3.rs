//! S3, and the stores that speak its protocol.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Context, Result, ensure, err};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, RetryConfig};
use serde::Deserialize;
use url::Url;

use crate::aws::Profile;

/// The one option that is not the library's.
const PROFILE: &str = "profile";

/// `[storage]`. It has secrets, so it is not `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StorageSettings {
    /// Without it, the project's `data` folder.
    pub url: Option<String>,
    /// Override the usual AWS variables. With keys among them, none of those is read.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    /// Accepts a `data` folder on NFS or its like.
    #[serde(default)]
    pub allow_network_file_system: bool,
}

pub struct Bucket {
    pub store: AmazonS3,
    pub prefix: Path,
    pub name: String,
    /// What messages call the server.
    pub server: String,
}

impl Bucket {
    pub fn open(location: &str, options: &BTreeMap<String, String>) -> Result<Self> {
        let (bucket, prefix) =
            location.strip_prefix("s3://").map(|rest| rest.split_once('/').unwrap_or((rest, ""))).unwrap_or_default();
        ensure!(
            !bucket.is_empty() && !bucket.contains(['@', ':']),
            Invalid,
            "expected a location such as s3://bucket/prefix"
        );
        // Roles try again by themselves, and a command should soon say what is wrong.
        let backoff =
            BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(1), base: 2.0 };
        let retry = RetryConfig { backoff, max_retries: 5, retry_timeout: Duration::from_secs(10) };
        let builder = configured(options)?.with_bucket_name(bucket).with_retry(retry);
        let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
        let endpoint = endpoints.iter().find_map(|key| builder.get_config_value(key));
        let host = endpoint.and_then(|endpoint| Some(Url::parse(&endpoint).ok()?.origin().ascii_serialization()));
        let prefix = Path::parse(prefix)?;
        let server = format!("S3 (bucket {bucket}{})", host.map(|host| format!(" at {host}")).unwrap_or_default());
        Ok(Self { store: builder.build().with_context(|| server.clone())?, prefix, name: bucket.to_owned(), server })
    }
}

fn configured(options: &BTreeMap<String, String>) -> Result<AmazonS3Builder> {
    let mut own = HashMap::new();
    for (key, value) in options.iter().filter(|(key, _)| *key != PROFILE) {
        let key: AmazonS3ConfigKey = key.parse().map_err(|_| err!(Invalid, "storage.options: unknown key `{key}`"))?;
        own.insert(key, value);
    }
    // The library would prefer AWS_ENDPOINT_URL_S3 to the option.
    if let Some(&endpoint) = own.get(&AmazonS3ConfigKey::Endpoint) {
        own.entry(AmazonS3ConfigKey::S3Endpoint).or_insert(endpoint);
    }
    // The environment describes another identity, whose session token and encryption key this server must not be sent.
    let has_keys =
        own.contains_key(&AmazonS3ConfigKey::AccessKeyId) || own.contains_key(&AmazonS3ConfigKey::SecretAccessKey);
    let mut builder = if has_keys { AmazonS3Builder::new() } else { AmazonS3Builder::from_env() };
    ensure!(!has_keys || !options.contains_key(PROFILE), Invalid, "storage.options: give either keys or a `{PROFILE}`");
    // As in AWS's own tools, keys in the environment come before the profile that it names.
    let lacks_keys = !has_keys && builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none();
    let of_environment = std::env::var("AWS_PROFILE").ok().filter(|name| lacks_keys && !name.is_empty());
    if let Some(name) = options.get(PROFILE).cloned().or(of_environment) {
        let profile = Profile::load(&name)?;
        for (key, value) in
            [(AmazonS3ConfigKey::Region, &profile.region), (AmazonS3ConfigKey::Endpoint, &profile.endpoint)]
        {
            if let Some(value) = value.as_ref().filter(|_| builder.get_config_value(&key).is_none()) {
                builder = builder.with_config(key, value);
            }
        }
        builder = builder.with_credentials(Arc::new(profile));
    }
    Ok(own.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}
