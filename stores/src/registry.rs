//! A client of the Confluent schema registry's HTTP API.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Code, Context, OrCode, Result, bail, ensure, err};
use brackish_runtime::plain_text;
use brackish_schemas::registered::Registered;
use moka::future::Cache;
use reqwest::{Client, Method, StatusCode, Url};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// How long the id of a schema that we registered is used without asking again.
const REGISTERED_FOR: Duration = Duration::from_secs(60);
const MAX_REGISTERED: u64 = 10_000;
const MAX_REFERENCES: usize = 100;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

/// `[schema_registry]`. It has secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistrySettings {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
    /// Accepts `http://` to a host other than loopback.
    #[serde(default)]
    pub plain_text: bool,
}

impl RegistrySettings {
    pub fn check_encrypted(&self) -> Result<()> {
        plain_text::check_url(&self.url, self.plain_text).context("schema_registry")
    }
}

#[derive(Deserialize)]
struct Answer {
    id: Option<u32>,
    schema: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
    error_code: Option<u32>,
    message: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Reference {
    #[serde(default)]
    name: String,
    subject: String,
    version: i64,
}

pub struct Registry {
    client: Client,
    url: Url,
    pub settings: RegistrySettings,
    /// By topic and schema.
    registered: Cache<(String, String), u32>,
}

impl Registry {
    pub fn new(settings: &RegistrySettings) -> Result<Self> {
        let url = Url::parse(&settings.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("schema_registry.url must be an http or https address").or_code(Code::Invalid)?;
        let builder = plain_text::client_for(&url);
        let client = builder.timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        let registered = Cache::builder().max_capacity(MAX_REGISTERED).time_to_live(REGISTERED_FOR).build();
        Ok(Self { client, url, settings: settings.clone(), registered })
    }

    /// `None` only if the registry itself says that it has no such thing. A proxy's 404 is an outage.
    async fn call(&self, method: Method, path: &[&str], body: Option<serde_json::Value>) -> Result<Option<Answer>> {
        let called = async {
            let mut url = self.url.clone();
            url.path_segments_mut().map_err(|()| err!("its address has no path"))?.pop_if_empty().extend(path);
            let mut request = self.client.request(method, url);
            if let Some(username) = &self.settings.username {
                request = request.basic_auth(username, self.settings.password.as_ref());
            }
            if let Some(body) = body {
                request =
                    request.header("content-type", "application/vnd.schemaregistry.v1+json").body(body.to_string());
            }
            let (status, body) = brackish_runtime::web::send(request, MAX_ANSWER_BYTES).await?;
            match (status, serde_json::from_slice::<Answer>(&body).ok()) {
                (StatusCode::OK, Some(answer)) => Ok(Some(answer)),
                (StatusCode::NOT_FOUND, Some(Answer { error_code: Some(code), .. })) if NOT_FOUND.contains(&code) => {
                    Ok(None)
                }
                (status, answer) => bail!(
                    Transient,
                    "{status}: {}",
                    answer.and_then(|answer| answer.message).unwrap_or("this is no registry's answer".into())
                ),
            }
        };
        called
            .await
            .with_context(|| format!("the schema registry at {}", self.url.origin().ascii_serialization()))
            .or_code(Code::Transient)
    }

    async fn schema(&self, path: &[&str]) -> Result<Option<Registered>> {
        let Some(Answer { schema, references: mut named, .. }) = self.call(Method::GET, path, None).await? else {
            return Ok(None);
        };
        let mut registered = Registered {
            schema: schema.context("the schema registry's answer has no schema").or_code(Code::Transient)?,
            references: Vec::new(),
            names: Vec::new(),
        };
        while let Some(Reference { name, subject, version }) = named.get(registered.references.len()).cloned() {
            ensure!(
                named.len() <= MAX_REFERENCES,
                Transient,
                "a schema has more than the limit of {MAX_REFERENCES} references"
            );
            let answer =
                self.call(Method::GET, &["subjects", &subject, "versions", &version.to_string()], None).await?;
            let answer = answer
                .with_context(|| {
                    format!("the schema registry lacks version {version} of `{subject}`, which a schema names")
                })
                .or_code(Code::Transient)?;
            registered.names.push(name);
            registered.references.push(answer.schema.unwrap_or_default());
            let new: Vec<_> = answer.references.into_iter().filter(|reference| !named.contains(reference)).collect();
            named.extend(new);
        }
        Ok(Some(registered))
    }

    pub async fn by_id(&self, id: u32) -> Result<Option<Registered>> {
        self.schema(&["schemas", "ids", &id.to_string()]).await
    }

    /// The latest schema of a topic's values.
    pub async fn latest(&self, topic: &str) -> Result<Option<Registered>> {
        self.schema(&["subjects", &format!("{topic}-value"), "versions", "latest"]).await
    }

    /// Returns the schema's id, which is the old one if it was registered before.
    pub async fn register(&self, topic: &str, schema: &str) -> Result<u32> {
        let register = async {
            let body = serde_json::json!({"schema": schema});
            let answer =
                self.call(Method::POST, &["subjects", &format!("{topic}-value"), "versions"], Some(body)).await?;
            answer.and_then(|answer| answer.id).context("the schema registry gave no id").or_code(Code::Transient)
        };
        self.registered
            .try_get_with((topic.to_owned(), schema.to_owned()), register)
            .await
            .map_err(Arc::unwrap_or_clone)
    }
}
