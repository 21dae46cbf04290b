//! The one error type.
//!
//! An [`Error`] has a message for people, and a [`Code`] that belongs to one of seven [`Kind`]s. HTTP statuses,
//! SQLSTATEs, exit codes and retries follow from those, and never from the message. The code is stated where the error
//! arises, as in `bail!(NotFound, "there is no view {name}")`, or by the adapter that called a library, with
//! [`OrCode::or_code`]. An error that nobody has given a code is internal.

mod code;

use std::any::Any;
use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use code::{Code, Kind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `{}` shows the outermost message, and `{:#}` its causes too.
///
/// It is no [`std::error::Error`], so that `?` can convert any of those to it.
#[derive(Clone)]
pub struct Error(Box<Parts>);

#[derive(Clone)]
struct Parts {
    code: Code,
    /// The root cause first.
    messages: Vec<String>,
    details: Option<Arc<dyn Any + Send + Sync>>,
}

/// The details of an error that says how long to wait before the next try.
#[derive(Clone, Copy)]
pub struct RetryAfter(pub Duration);

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self(Box::new(Parts { code, messages: vec![message.to_string()], details: None }))
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn kind(&self) -> Kind {
        self.code().kind()
    }

    pub fn is(&self, code: Code) -> bool {
        self.code() == code
    }

    pub fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    /// Gives it a code, unless it has one.
    pub fn or_code(self, code: Code) -> Self {
        if self.is(Code::Internal) { self.with_code(code) } else { self }
    }

    /// Puts a message before those that it has.
    pub fn context(mut self, message: impl Display) -> Self {
        self.0.messages.push(message.to_string());
        self
    }

    pub fn root_cause(&self) -> &str {
        &self.0.messages[0]
    }

    /// Attaches what a caller needs in order to act, such as the path of a damaged file.
    pub fn with_details(mut self, details: impl Any + Send + Sync) -> Self {
        self.0.details = Some(Arc::new(details));
        self
    }

    /// Those of a library's error are that error itself, for the adapter that called the library.
    pub fn details<T: Any>(&self) -> Option<&T> {
        self.0.details.as_ref()?.downcast_ref()
    }

    /// For a way through a library, at the end of which [`Self::inside`] or `?` finds it again.
    pub fn boxed(self) -> Box<dyn std::error::Error + Send + Sync> {
        Box::new(Boxed(self))
    }

    pub fn inside<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        causes(error).find_map(|cause| cause.downcast_ref()).map(|Boxed(error)| error)
    }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        if let Some(own) = Self::inside(&error) {
            return own.clone();
        }
        let code = match (&error as &dyn Any).downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Code::BrokenPipe,
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Code::Transient,
            _ => Code::Internal,
        };
        let mut messages: Vec<String> = causes(&error).map(ToString::to_string).collect();
        messages.reverse();
        Self(Box::new(Parts { code, messages, details: Some(Arc::new(error)) }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if f.alternate() { usize::MAX } else { 1 };
        let messages: Vec<&str> = self.0.messages.iter().rev().take(shown).map(String::as_str).collect();
        f.write_str(&messages.join(": "))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#} ({:?})", self.code())
    }
}

#[derive(Debug)]
struct Boxed(Error);

impl Display for Boxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Boxed {}

/// Adds to the error of a `Result`, or makes one of a `None`.
pub trait Context<T>: Sized {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T>;

    fn context(self, message: impl Display) -> Result<T> {
        self.with_context(|| message)
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<M: Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.ok_or_else(|| Error::new(Code::Internal, message()))
    }
}

pub trait OrCode<T> {
    /// Gives the error a code, unless it has one.
    fn or_code(self, code: Code) -> Result<T>;
}

impl<T, E: Into<Error>> OrCode<T> for Result<T, E> {
    fn or_code(self, code: Code) -> Result<T> {
        self.map_err(|error| error.into().or_code(code))
    }
}

/// Makes an [`Error`] of a [`Code`]'s name and a format, or of a value that converts to one. With a format alone, it is
/// internal.
#[macro_export]
macro_rules! err {
    ($code:ident, $($format:tt)+) => { $crate::Error::new($crate::Code::$code, format!($($format)+)) };
    ($text:literal $($arguments:tt)*) => { $crate::err!(Internal, $text $($arguments)*) };
    ($error:expr $(,)?) => { $crate::Error::from($error) };
}

/// Returns an [`err`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::err!($($error)+)) };
}

/// Returns an [`err`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_internal_until_the_first_who_knows_gives_it_a_code() {
        let unknown = "x".parse::<u8>().context("reading the port");
        assert_eq!(unknown.clone().unwrap_err().kind(), Kind::Internal);
        let known = unknown.or_code(Code::Invalid).context("starting").or_code(Code::Transient).unwrap_err();
        assert_eq!(known.kind(), Kind::Invalid);
        assert_eq!(format!("{known}"), "starting");
        assert_eq!(format!("{known:#}"), "starting: reading the port: invalid digit found in string");
    }

    #[test]
    fn code_and_details_survive_a_way_through_a_library() {
        #[derive(Debug)]
        struct Library(Box<dyn std::error::Error + Send + Sync>);
        impl Display for Library {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("external error")
            }
        }
        impl std::error::Error for Library {
            fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
                Some(&*self.0)
            }
        }

        let found = Error::from(Library(err!(Damaged, "it is gone").with_details(7_u8).boxed()));
        assert_eq!((found.code(), found.details::<u8>()), (Code::Damaged, Some(&7)));
        assert_eq!(format!("{found:#}"), "it is gone");
    }
}
