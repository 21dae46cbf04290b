//! Inferring a stream from a file.
//!
//! Each field starts with every way to read it, and the real decoder rules out those that a value does not fit. All of
//! the input is read, so the stream takes that input.
//!
//! | Part | Job |
//! | --- | --- |
//! | `survey` | Reads the input, and notices a missing header or wrapped records |
//! | `evidence` | What a field's values look like |
//! | `candidates` | The ways to read a field, and the choice among those that fit |
//! | `project` | The SQL of a new project |

mod candidates;
mod evidence;
mod project;
mod survey;

use brackish_error::{Result, ensure};
use brackish_ingest::input::Input;
use brackish_schemas::decode::fold_name;
use brackish_schemas::{Column, ColumnType};

pub use project::{Project, following, plain_name, project};
pub use survey::Mislaid;

use survey::Survey;

pub struct Inferred {
    pub columns: Vec<Guess>,
    /// The stream needs `envelope = 'connect'`.
    pub has_envelope: bool,
    /// No column's type would make these good.
    pub bad_rows: usize,
    /// About the input as a whole.
    pub warnings: Vec<String>,
}

pub struct Guess {
    pub column: Column,
    /// What else the values may mean, and how to declare that.
    pub doubt: Option<String>,
}

impl Inferred {
    pub fn event_time(&self) -> Option<&Column> {
        let columns = || self.columns.iter().map(|guess| &guess.column);
        let dating = |kind| columns().find(|column| column.required && column.kind == kind);
        dating(ColumnType::Timestamp).or_else(|| dating(ColumnType::Date))
    }

    pub fn doubts(&self) -> impl Iterator<Item = String> {
        self.columns.iter().filter_map(|guess| Some(format!("`{}`: {}", guess.column.name, guess.doubt.as_ref()?)))
    }
}

/// Fails with [`Mislaid`] if the inputs should be read with another layout.
pub fn columns(inputs: impl IntoIterator<Item = Result<Input>>) -> Result<Inferred> {
    let mut survey = Survey::default();
    let mut source = String::new();
    for input in inputs {
        let input = input?;
        source.clone_from(&input.name);
        survey.read(input)?;
    }
    survey.check_rows()?;
    ensure!(!survey.fields.is_empty(), Invalid, "{source} has no rows to infer columns from");
    let mut columns = candidates::choose_all(&survey.fields, survey.good_rows);
    name(&mut columns);
    Ok(Inferred { columns, has_envelope: survey.has_envelope, bad_rows: survey.bad_rows, warnings: survey.warnings })
}

/// Gives each column a name of its own, and a `path` if that would not find its field.
fn name(guesses: &mut [Guess]) {
    let fields: Vec<String> = guesses.iter().map(|guess| fold_name(&guess.column.field)).collect();
    let mut taken = Vec::new();
    for (number, (Guess { column, .. }, field)) in (1..).zip(guesses.iter_mut().zip(&fields)) {
        let mut name = if field.is_empty() || field.starts_with('_') { format!("field{field}") } else { field.clone() };
        while taken.contains(&name) {
            name = format!("{name}_{number}");
        }
        if name != *field || fields.iter().filter(|other| **other == name).count() > 1 {
            column.options.insert(0, ("path".into(), format!("[\"{}\"]", column.field)));
        }
        taken.push(name.clone());
        column.name = name;
    }
}
