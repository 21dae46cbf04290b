//! Mistakes in definitions, each pointing at a file, a line and a word.

use std::fmt;
use std::sync::Arc;

use brackish_error::Error;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, Report, SourceOffset};
use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::{Location, Span};

/// One `*.sql` file of a project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Mistake {
    pub file: Arc<SourceFile>,
    pub span: Span,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.span.start;
        let text = &self.file.text;
        let offset = |at: Location| SourceOffset::from_location(text, at.line as usize, at.column as usize).offset();
        let word = LabeledSpan::underline(offset(start)..offset(self.span.end).max(offset(start)));
        let headline = format!("{}:{}:{}: {}", self.file.path, start.line, start.column, self.message);
        let report = Report::new(MietteDiagnostic::new(headline).with_label(word)).with_source_code(text.clone());
        let handler =
            GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_context_lines(1).with_wrap_lines(false);
        let mut drawn = String::new();
        handler.render_report(&mut drawn, report.as_ref())?;
        // The path comes first, where editors and terminals look for it.
        f.write_str(drawn.trim_start().trim_start_matches("x ").trim_end())
    }
}

/// Every mistake found in one pass, so that the user can correct them together.
#[derive(Clone, Debug, Default)]
pub struct Mistakes(pub Vec<Mistake>);

impl Mistakes {
    /// Keeps the mistake, if `result` is one.
    pub fn note<T>(&mut self, result: Result<T, Mistake>) -> Option<T> {
        result.map_err(|mistake| self.0.push(mistake)).ok()
    }

    pub fn into_result(mut self) -> Result<(), Self> {
        self.0.sort_by(|a, b| (&a.file.path, a.span.start).cmp(&(&b.file.path, b.span.start)));
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} mistake{} in the definitions", self.0.len(), if self.0.len() == 1 { "" } else { "s" })?;
        self.0.iter().try_for_each(|mistake| write!(f, "\n\n{mistake}"))
    }
}

impl From<Mistakes> for Error {
    fn from(mistakes: Mistakes) -> Self {
        Self::invalid(&mistakes).with_details(mistakes)
    }
}

/// The end of a message about an unknown word: the nearest known one, or all of them if they are few.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let word = word.to_lowercase();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&word, &candidate.to_lowercase());
    match known.iter().min_by_key(|candidate| distance(candidate)) {
        Some(nearest) if distance(nearest) <= 1 + word.len() / 4 => format!("; did you mean `{nearest}`?"),
        Some(_) if known.len() <= 12 => format!("; the choices are {}", known.join(", ")),
        _ => String::new(),
    }
}
