//! A route with its description, and the OpenAPI document that the routes add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use serde_json::{Value, json};
use utoipa::openapi::path::ParameterIn;
use utoipa::{IntoParams, ToSchema};

use super::guard::{Needs, SESSION_COOKIE};
use super::render::{ARROW, Rows};
use crate::Gateway;
use crate::problem::ProblemBody;

pub struct Route {
    pub path: &'static str,
    pub needs: Needs,
    pub handler: MethodRouter<Arc<Gateway>>,
    method: Method,
    operation: Value,
    parameters: Vec<Value>,
    schemas: BTreeMap<String, Value>,
}

fn text(name: &str, place: &str) -> Value {
    json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}})
}

impl Route {
    pub fn new<T: 'static>(
        method: Method,
        path: &'static str,
        needs: Needs,
        handler: impl Handler<T, Arc<Gateway>>,
    ) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("routes have the usual methods");
        let named = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let handler = on(filter, handler);
        let parameters = named.map(|name| text(name, "path")).collect();
        let mut route =
            Self { path, needs, handler, method, operation: json!({}), parameters, schemas: BTreeMap::new() };
        let problem = json!({"application/problem+json": {"schema": route.schema::<ProblemBody>()}});
        route.operation["responses"] = json!({"default": {"description": "A refusal", "content": problem}});
        match needs {
            Needs::Nothing => route.operation["security"] = json!([]),
            Needs::Role(role) => route.operation["description"] = format!("Needs the role {role}.").into(),
            Needs::Credentials => {}
        }
        route
    }

    fn schema<T: ToSchema>(&mut self) -> Value {
        let mut found = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut found);
        self.schemas.extend(found.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!({"$ref": format!("#/components/schemas/{}", T::name())})
    }

    pub fn about(mut self, summary: &str) -> Self {
        self.operation["summary"] = summary.into();
        self
    }

    pub fn params<T: IntoParams>(mut self) -> Self {
        self.parameters.extend(T::into_params(|| Some(ParameterIn::Query)).iter().map(|parameter| json!(parameter)));
        self
    }

    pub fn header(mut self, name: &str) -> Self {
        self.parameters.push(text(name, "header"));
        self
    }

    /// It heeds entity tags.
    pub fn tagged(mut self) -> Self {
        self.parameters.push(text("If-None-Match", "header"));
        if self.method == Method::GET {
            return self.gives_nothing(304);
        }
        self.parameters.push(text("If-Match", "header"));
        self
    }

    pub fn takes<T: ToSchema>(mut self) -> Self {
        self.operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": self.schema::<T>()}}});
        self
    }

    pub fn takes_records(mut self) -> Self {
        let text = json!({"schema": {"type": "string"}});
        let record = json!({"type": "object"});
        let json = json!({"schema": {"oneOf": [record, {"type": "array", "items": record}]}});
        let content = json!({"application/json": json, "application/x-ndjson": text, "text/csv": text});
        self.operation["requestBody"] = json!({"required": true, "content": content});
        self
    }

    pub fn gives_nothing(mut self, status: u16) -> Self {
        let reason = axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        self.operation["responses"][status.to_string()]["description"] = reason.into();
        self
    }

    pub fn gives<T: ToSchema>(mut self, status: u16) -> Self {
        self.operation["responses"][status.to_string()]["content"]["application/json"]["schema"] = self.schema::<T>();
        self.gives_nothing(status)
    }

    pub fn gives_text(mut self, kind: &str) -> Self {
        self.operation["responses"]["200"]["content"][kind] = json!({});
        self.gives_nothing(200)
    }

    pub fn gives_rows(mut self) -> Self {
        self.parameters.push(text("If-None-Match", "header"));
        self.gives::<Rows>(200).gives_text("text/csv").gives_text(ARROW).gives_nothing(304)
    }
}

pub fn describe(routes: &[Route]) -> Value {
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Brackish", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}, {"session": []}],
        "components": {"securitySchemes": {
            "token": {"type": "http", "scheme": "bearer"},
            "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
        }},
    });
    for route in routes {
        let operation = &mut document["paths"][route.path][route.method.as_str().to_lowercase()];
        *operation = route.operation.clone();
        operation["parameters"] = route.parameters.clone().into();
        for (name, schema) in &route.schemas {
            document["components"]["schemas"][name] = schema.clone();
        }
    }
    document
}
