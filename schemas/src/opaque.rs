//! A box that keeps the compiler from looking inside.

use std::fmt;
use std::ops::{Deref, DerefMut};

/// Holds a syntax tree or a plan, in a value that futures refer to.
///
/// For each future, the compiler proves `Send` of all that it can reach. These trees have hundreds of types that refer to
/// each other, and the proof is not remembered, which would take most of a build's time. A trait object ends the search.
pub struct Opaque<T>(Box<dyn Holder<T>>);

trait Holder<T>: Send + Sync {
    fn get(&self) -> &T;
    fn get_mut(&mut self) -> &mut T;
    fn take(self: Box<Self>) -> T;
    fn copy(&self) -> Box<dyn Holder<T>>;
}

impl<T: Clone + Send + Sync + 'static> Holder<T> for T {
    fn get(&self) -> &T {
        self
    }

    fn get_mut(&mut self) -> &mut T {
        self
    }

    fn take(self: Box<Self>) -> T {
        *self
    }

    fn copy(&self) -> Box<dyn Holder<T>> {
        Box::new(self.clone())
    }
}

impl<T: Clone + Send + Sync + 'static> From<T> for Opaque<T> {
    fn from(value: T) -> Self {
        Self(Box::new(value))
    }
}

impl<T> Opaque<T> {
    pub fn into_inner(self) -> T {
        self.0.take()
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).get()
    }
}

impl<T> DerefMut for Opaque<T> {
    fn deref_mut(&mut self) -> &mut T {
        (*self.0).get_mut()
    }
}

impl<T> Clone for Opaque<T> {
    fn clone(&self) -> Self {
        Self((*self.0).copy())
    }
}

impl<T: fmt::Debug> fmt::Debug for Opaque<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
