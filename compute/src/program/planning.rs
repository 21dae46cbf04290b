//! Planning one view, model, sink or alert, once all that it reads has been planned.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brackish_dialect::{Bound, is_function, nullable};
use brackish_schemas::View;
use datafusion::common::{Result, plan_err};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{LogicalPlan, TableType};
use datafusion::sql::sqlparser::ast;

use super::binding::{analyse, bind, bind_named};
use super::compile::{Compiler, Way, digest, stored};
use super::sink::reads_events;
use super::split::{Split, split, split_only};
use super::{AlertPlan, Program, SinkPlan, ViewPlan};
use crate::model::{Model, Predict};
use crate::reading::{Source, sources};
use crate::{Fold, Needs, Select};

impl Compiler {
    pub async fn plan_sink(&mut self, name: &str, query: &ast::Query, fingerprint: String) -> Result<()> {
        let plan = bind_named(&self.program.session, query, "column").await?;
        // An event must give the same rows whenever it is delivered.
        let kept = reads_events(&plan)?;
        let sink =
            SinkPlan::compile(name, fingerprint, analyse(&self.program.session, plan, kept)?, &self.program.session)
                .await?;
        self.program.sinks.insert(name.to_owned(), Arc::new(sink));
        Ok(())
    }

    pub async fn plan_model(
        &mut self,
        definition: &brackish_schemas::Model,
        fingerprint: String,
        depth: usize,
    ) -> Result<()> {
        let name = &definition.name;
        let session = &self.program.session;
        let analysed = analyse(session, bind_named(session, &definition.query, "feature").await?, true)?;
        if is_function(name, session) {
            return plan_err!("a model is also a function, and there is one called {name} already");
        }
        let mut model = Model::new(definition, fingerprint.clone(), &nullable(analysed.schema()))?;
        let select = match definition.event_time {
            None => Select::compile(("model", name), &fingerprint, &analysed, session).await?.ok(),
            Some(_) => None,
        };
        if let Some(select) = select {
            model.streams.insert(select.fold.stream.clone());
            model.select = Some(select);
            self.known.insert(name.clone(), (fingerprint, depth));
        } else {
            model.streams = Needs::of(&analysed)?.streams;
            if model.streams.is_empty() {
                return plan_err!("a model learns from streams, and this one reads no stream");
            } else if model.window.is_some() && definition.event_time.is_none() {
                return plan_err!(
                    "a `window` over joined or grouped rows needs the option event_time, the column that dates them"
                );
            }
            let brackish_schemas::Model { origin, query, .. } = definition.clone();
            self.plan_view(
                &View { name: name.clone(), origin, materialized: true, keeps_history: false, query },
                fingerprint,
                depth,
            )
            .await?;
        }
        let model = Arc::new(model);
        let program = &mut self.program;
        program.session.register_udf(Predict::function(&model, None))?;
        match &model.select {
            Some(Select { fold, .. }) => {
                program.streams[&fold.stream].has_models.store(true, Ordering::Relaxed);
                program.models.entry(fold.stream.clone()).or_default().push(model);
            }
            None => program.view_models.push(model),
        }
        Ok(())
    }

    pub async fn plan_alert(&mut self, name: &str, query: &ast::Query, fingerprint: String) -> Result<()> {
        let Bound { plan, .. } = bind(&self.program.session, query, false).await?;
        self.program.alerts.insert(name.to_owned(), AlertPlan::new(fingerprint, plan));
        Ok(())
    }

    pub async fn plan_view(&mut self, view: &View, fingerprint: String, depth: usize) -> Result<()> {
        let session = &self.program.session;
        let Bound { plan: written, types, .. } = bind(session, &view.query, view.materialized).await?;
        let analysed = analyse(session, written.clone(), view.materialized)?;
        let sealed = if let Way::Plain(sealed) = &self.way { &sealed[..] } else { &[] };
        let sealed: Vec<_> = sealed.iter().filter(|(owner, _)| *owner == view.name).map(|(_, own)| own).collect();
        let planned = if view.materialized && matches!(self.way, Way::Folded(_)) {
            let is_spread = self.program.spread.contains(&fingerprint);
            // The indexes of a stage go with the very folds that are below it.
            let below: Vec<String> = Needs::of(&analysed)?.folds.iter().map(|fold| fold.id.clone()).collect();
            let layout = digest(&format!("{fingerprint} {is_spread} {below:?}"));
            let Split { finish, folds } = split(view, &layout, is_spread, analysed, session)?;
            self.program.check_history(view, &folds)?;
            for fold in &folds {
                fold.pipeline.load(session).await?;
            }
            let planned = ViewPlan::of_finish(&view.name, &layout, finish, fingerprint.clone(), session).await?;
            self.program.add_parts(folds, &planned)?;
            planned
        } else if !sealed.is_empty() {
            let Split { finish, folds } = split_only(view, &fingerprint, &sealed, analysed, session)?;
            for fold in &folds {
                fold.pipeline.load(session).await?;
            }
            let key = super::view::key_of(&written);
            let planned = ViewPlan { key, ..ViewPlan::of_query(finish, fingerprint.clone())? };
            self.program.add_parts(folds, &planned)?;
            planned
        } else {
            ViewPlan::of_query(written, fingerprint.clone())?
        };
        let plan =
            if view.materialized { stored(&planned.plan, &view.name)? } else { LogicalPlan::clone(&planned.plan) };
        let named = brackish_dialect::View { plan, types, table_type: TableType::View, changes: None };
        self.register(&view.name, named, fingerprint, depth)?;
        self.program.views.insert(view.name.clone(), planned);
        Ok(())
    }
}

impl Program {
    /// A view that would shrink as events expire must say that it may.
    fn check_history(&self, view: &View, folds: &[Arc<Fold>]) -> Result<()> {
        let expires =
            |fold: &&Arc<Fold>| view.keeps_history && self.streams[&fold.stream].definition.retention.is_some();
        match folds.iter().filter(expires).find(|fold| fold.signature().is_none()) {
            Some(fold) => plan_err!(
                "this view needs the single events of `{}`, which expire; only an aggregate over one stream, whose \
                 functions all merge, keeps its history. To let it cover the retained events alone, write \
                 WITH (history = 'retained') before AS",
                fold.stream
            ),
            None => Ok(()),
        }
    }

    /// Takes in the new folds and stages of a materialized view.
    fn add_parts(&mut self, folds: Vec<Arc<Fold>>, view: &ViewPlan) -> Result<()> {
        let read = sources(&view.plan)?;
        for fold in folds {
            if fold.has_rows() && !read.contains(&Source::Groups(Arc::clone(&fold))) {
                self.passing.insert(fold.id.clone());
            }
            self.folds.entry(fold.stream.clone()).or_default().push(fold);
        }
        for stage in &view.stages {
            if !self.stages.contains(stage) {
                if !stage.reads_its_output() && !view.needs.stages.contains(stage) {
                    self.passing.insert(stage.id.clone());
                }
                self.stages.push(Arc::clone(stage));
            }
        }
        Ok(())
    }
}
