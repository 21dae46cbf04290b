//! Changing one definition through the API, as a revision that differs from the current one in that statement.

use brackish_connectors::Connections;
use brackish_operations::apply::Base;
use brackish_schemas::sql::{parse, tokenize};
use brackish_schemas::{Origin, SourceFile, did_you_mean};
use brackish_stores::catalog::Revision;

use crate::Problem;
use crate::access::{Caller, Role};
use crate::http::conditions::{Conditions, etag};

const MAX_OWNED: usize = 1_000;

/// A definition as a revision has it.
pub struct Stated<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub origin: &'a Origin,
    /// `None` for one from the project's files.
    pub owner: Option<&'a String>,
}

impl<'a> Stated<'a> {
    pub fn all(base: &'a Base) -> impl Iterator<Item = Self> {
        let stated = |(name, kind, origin): (&'a str, _, &'a Origin)| Self {
            name,
            kind,
            origin,
            owner: base.revision.owners.get(&origin.file.path),
        };
        base.program.definitions.origins().map(stated)
    }

    pub fn find(base: &'a Base, name: &str) -> Result<Self, Problem> {
        Self::all(base).find(|stated| stated.name == name).ok_or_else(|| {
            let hint = did_you_mean(name, Self::all(base).map(|stated| stated.name));
            Problem::missing(format!("there is no definition `{name}`{hint}"))
        })
    }

    pub fn sql(&self) -> &'a str {
        let text = &self.origin.file.text;
        if self.owner.is_some() { text } else { &text[self.origin.range()] }
    }

    pub fn etag(&self) -> String {
        etag(&format!("{:?} {}", self.owner, self.sql()))
    }
}

pub struct Edit {
    pub caller: Caller,
    pub name: String,
    /// `None` removes it.
    pub sql: Option<String>,
    pub conditions: Conditions,
}

impl Edit {
    pub fn revise(&self, base: &Base, connections: &Connections) -> Result<Revision, Problem> {
        let old = match Stated::find(base, &self.name) {
            Err(missing) if self.sql.is_none() => return Err(missing),
            found => found.ok(),
        };
        old.as_ref().map_or(Ok(()), |old| self.caller.check_owns(&self.name, old.owner))?;
        self.conditions.check(old.as_ref().map(Stated::etag).as_deref())?;
        self.revised(base, old, connections)
    }

    /// Whoever owns it now.
    pub fn revised(&self, base: &Base, old: Option<Stated>, connections: &Connections) -> Result<Revision, Problem> {
        let mut revision = base.revision.clone();
        let path = format!("{}{}.sql", brackish_operations::apply::API_FOLDER, self.name);
        let new = self.sql.clone().map(|text| self.statement(SourceFile { path: path.clone(), text }, connections));
        match (old, new.transpose()?) {
            (Some(Stated { owner: None, origin, .. }), new) => {
                let text = new.as_ref().map_or("", |(_, new)| &new.file.text[new.range()]);
                let file = revision.files.iter_mut().find(|file| **file == *origin.file);
                file.into_iter().for_each(|file| file.text.replace_range(origin.range(), text));
            }
            (_, new) => {
                revision.files.retain(|file| file.path != path);
                let owner = revision.owners.remove(&path);
                if let Some((kind, new)) = new {
                    // A source or sink runs on its owner's rights, so whoever saves one beyond those takes it over.
                    let may_keep =
                        |owner: &String| connections.objection(self.caller.standing_of(owner), kind, &new).is_none();
                    revision.files.push(SourceFile::clone(&new.file));
                    revision.owners.insert(path, owner.filter(may_keep).unwrap_or_else(|| self.caller.owner.clone()));
                }
            }
        }
        if revision.owners.len() > MAX_OWNED {
            return Err(Problem::conflict(format!(
                "the limit of {MAX_OWNED} definitions made through the API is reached"
            )));
        }
        Ok(revision)
    }

    /// Checks what can be told from the statement alone, and returns its kind and origin.
    fn statement(&self, file: SourceFile, connections: &Connections) -> Result<(&'static str, Origin), Problem> {
        if tokenize(&file.text).is_ok_and(|statements| statements.len() != 1) {
            return Err(Problem::invalid("`sql` must be one CREATE statement"));
        }
        let (definitions, mistakes) = parse(&[file]);
        let (name, kind, origin) = definitions.origins().next().ok_or(mistakes)?;
        let has = |option| origin.options.get(option).map(|(value, _)| value);
        if name != self.name {
            Err(Problem::invalid(format!("the statement defines `{name}`, and the address names `{}`", self.name)))
        } else if kind == "table" {
            Err(Problem::invalid("a table reads a file, so it is defined in the project's files"))
        } else if self.caller.role == Role::Admin {
            Ok((kind, origin.clone()))
        } else if kind == "stream" && has("topic").or(has("writable")).is_some() {
            Err(Problem::forbidden("only an admin may give a stream a `topic`, or make one `writable`"))
        } else if let Some(objection) = connections.objection(self.caller.role.into(), kind, origin) {
            Err(Problem::forbidden(objection))
        } else {
            Ok((kind, origin.clone()))
        }
    }
}
