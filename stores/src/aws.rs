//! AWS identities: a named profile for S3, and the signed token that Amazon MSK takes for a login.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use brackish_error::{Context, Error, Result};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use url::Url;

/// Credentials are fetched again this long before they expire.
const MARGIN: Duration = Duration::from_mins(5);
/// Keys in a file name no end, though a tool may replace them.
const FILE_KEYS_TIME: Duration = Duration::from_mins(1);
const MSK_TOKEN_TIME: Duration = Duration::from_mins(15);

/// A profile of `~/.aws/config` and `~/.aws/credentials`: keys, a role to assume, single sign-on or a process.
#[derive(Debug)]
pub struct Profile {
    name: String,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    provider: ProfileFileCredentialsProvider,
    /// With the time until which they are used.
    cached: tokio::sync::Mutex<Option<(SystemTime, Arc<AwsCredential>)>>,
}

impl Profile {
    /// Reads the two files, and asks no server.
    pub fn load(name: &str) -> Result<Self> {
        let (files, environment, usual) = Default::default();
        let loading = aws_config::profile::load(&files, &environment, &usual, None);
        let profiles = futures::executor::block_on(loading).context("cannot read the AWS profiles")?;
        let profile = profiles.get_profile(name).with_context(|| format!("there is no AWS profile `{name}`"))?;
        let [region, endpoint] = ["region", "endpoint_url"].map(|key| profile.get(key).map(str::to_owned));
        // A role is assumed through the STS of some region.
        let sts = Region::new(region.clone().unwrap_or_else(|| "us-east-1".into()));
        let config = ProviderConfig::without_region().with_region(Some(sts));
        let provider = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name).build();
        Ok(Self { name: name.to_owned(), region, endpoint, provider, cached: Default::default() })
    }
}

#[async_trait]
impl CredentialProvider for Profile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        if let Some((_, known)) = cached.as_ref().filter(|(until, _)| SystemTime::now() < *until) {
            return Ok(Arc::clone(known));
        }
        let given = self.provider.provide_credentials().await.map_err(|error| {
            let cause = format!("the AWS profile `{}`: {:#}", self.name, Error::from(error));
            object_store::Error::Generic { store: "S3", source: cause.into() }
        })?;
        let credential = AwsCredential {
            key_id: given.access_key_id().to_owned(),
            secret_key: given.secret_access_key().to_owned(),
            token: given.session_token().map(str::to_owned),
        };
        let until = given.expiry().map_or_else(|| SystemTime::now() + FILE_KEYS_TIME, |expiry| expiry - MARGIN);
        Ok(Arc::clone(&cached.insert((until, Arc::new(credential))).1))
    }
}

/// A token for MSK's IAM access control, by AWS's usual search for credentials, and when it expires.
pub async fn msk_token(region: &str) -> Result<(String, SystemTime)> {
    let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_owned())).build().await;
    let credentials = chain.provide_credentials().await.context("no AWS credentials")?;
    let now = SystemTime::now();
    let expiry = credentials.expiry().into_iter().fold(now + MSK_TOKEN_TIME, SystemTime::min);
    Ok((sign_msk_token(credentials, region, now)?, expiry))
}

/// The token is a presigned address for the action `kafka-cluster:Connect`, in Base64.
fn sign_msk_token(credentials: Credentials, region: &str, time: SystemTime) -> Result<String> {
    let mut url = Url::parse(&format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"))?;
    let identity = credentials.into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(MSK_TOKEN_TIME);
    let parameters =
        SigningParams::builder().identity(&identity).region(region).name("kafka-cluster").time(time).settings(settings);
    let request = SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::Bytes(&[]))?;
    let (signed, _) = sign(request, &parameters.build()?.into())?.into_parts();
    url.query_pairs_mut().extend_pairs(signed.params()).append_pair("User-Agent", "brackish");
    Ok(BASE64_URL_SAFE_NO_PAD.encode(url.as_str()))
}
