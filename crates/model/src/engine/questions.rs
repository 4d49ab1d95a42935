//! What Plan has read, and what it still wants to read.
//!
//! What is worth reading depends on what has been read: a live role decides whether another role matters. So a
//! planner simply asks. A question with no answer yet is noted, the caller fetches those, and planning runs again
//! until nothing is left to ask.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use crate::base::call::CallError;

/// What cannot be read is unknown, never absent.
#[derive(Debug)]
pub enum Seen<'a, T> {
    Present(&'a T),
    Absent,
    /// With no error if the question has not been put to AWS yet.
    Unknown(Option<&'a CallError>),
}

impl<T> Clone for Seen<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Seen<'_, T> {}

impl<'a, T> Seen<'a, T> {
    pub fn present(self) -> Option<&'a T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Unknown(_) => None,
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn error(self) -> Option<&'a CallError> {
        match self {
            Self::Unknown(error) => error,
            Self::Present(_) | Self::Absent => None,
        }
    }
}

pub type Answer<V> = Result<Option<V>, CallError>;

#[derive(Debug)]
pub struct Questions<K, V> {
    answers: BTreeMap<K, Answer<V>>,
    open: RefCell<BTreeSet<K>>,
    /// The failures among the answers that the planner could not do without.
    failures: RefCell<Vec<CallError>>,
}

impl<K, V> Default for Questions<K, V> {
    fn default() -> Self {
        Self { answers: BTreeMap::new(), open: RefCell::default(), failures: RefCell::default() }
    }
}

impl<K: Ord, V> Questions<K, V> {
    /// The reads that failed, of those that `ask` has been called for since the last time.
    pub fn take_failures(&self) -> Vec<CallError> {
        self.failures.take()
    }

    /// If a read of AWS fails, the plan is refused, so the caller need only tell present from absent. One of the
    /// Kubernetes API is the caller's to weigh, since the run may still get itself let in.
    pub fn ask(&self, key: impl Into<K>) -> Seen<'_, V> {
        let seen = self.try_ask(key);
        self.failures.borrow_mut().extend(seen.error().filter(|error| !error.is_kubernetes()).cloned());
        seen
    }

    /// For a caller that has a safe way to go on if the read fails.
    pub fn try_ask(&self, key: impl Into<K>) -> Seen<'_, V> {
        let key = key.into();
        match self.answers.get(&key) {
            Some(Ok(Some(value))) => Seen::Present(value),
            Some(Ok(None)) => Seen::Absent,
            Some(Err(error)) => Seen::Unknown(Some(error)),
            None => {
                self.open.borrow_mut().insert(key);
                Seen::Unknown(None)
            }
        }
    }

    pub fn take_open(&mut self) -> BTreeSet<K> {
        self.open.take()
    }

    pub fn present_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.answers.iter_mut().filter_map(|(key, answer)| Some((key, answer.as_mut().ok()?.as_mut()?)))
    }

    pub fn answer(&mut self, key: K, answer: Answer<V>) {
        self.answers.insert(key, answer);
    }
}

/// Declares a struct of [`Questions`], or of other such structs.
macro_rules! reads {
    ($(#[$about:meta])* pub struct $reads:ident { $($(#[$doc:meta])* pub $name:ident: $questions:ty,)* }) => {
        $(#[$about])*
        #[derive(Debug, Default)]
        pub struct $reads {
            $($(#[$doc])* pub $name: $questions,)*
        }

        impl $reads {
            pub fn take_failures(&self) -> Vec<$crate::base::call::CallError> {
                [$(self.$name.take_failures()),*].concat()
            }
        }
    };
}
pub(crate) use reads;
