//! Clean-up that runs however a row ends. It is registered before the thing is made.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};

/// A daemon that has stopped answering must not hold the run for ever.
const TIMEOUT: Duration = Duration::from_secs(20);

type Action = (String, Duration, LocalBoxFuture<'static, Result<(), String>>);

#[derive(Clone, Default)]
pub struct Undo {
    actions: Rc<RefCell<Vec<Action>>>,
    branches: Rc<RefCell<Vec<Undo>>>,
}

impl Undo {
    /// `what` completes "could not …".
    pub fn push(
        &self,
        what: impl Into<String>,
        action: impl Future<Output = Result<(), String>> + 'static,
    ) {
        self.push_slow(what, TIMEOUT, action);
    }

    pub fn push_slow(
        &self,
        what: impl Into<String>,
        timeout: Duration,
        action: impl Future<Output = Result<(), String>> + 'static,
    ) {
        self.actions.borrow_mut().push((what.into(), timeout, action.boxed_local()));
    }

    /// Runs `make`, and later `unmake`. If the row is cancelled in between, `make` is finished
    /// first, since a request that was dropped halfway may still take effect after the removal.
    pub async fn guard<T: Clone + 'static>(
        &self,
        what: impl Into<String>,
        make: impl Future<Output = T> + 'static,
        unmake: impl Future<Output = Result<(), String>> + 'static,
    ) -> T {
        let making = make.boxed_local().shared();
        let made = making.clone();
        self.push(what, async move {
            made.await;
            unmake.await
        });
        making.await
    }

    /// Branches are undone side by side, before this one's own actions.
    pub fn branch(&self) -> Self {
        let branch = Self::default();
        self.branches.borrow_mut().push(branch.clone());
        branch
    }

    /// Undoes everything, last first, and says what could not be undone.
    pub fn run(&self) -> LocalBoxFuture<'_, Vec<String>> {
        async move {
            let branches = self.branches.take();
            let mut problems = join_all(branches.iter().map(Self::run)).await.concat();
            for (what, timeout, action) in self.actions.take().into_iter().rev() {
                let outcome = tokio::time::timeout(timeout, action)
                    .await
                    .unwrap_or_else(|_| Err("there was no answer".into()));
                problems
                    .extend(outcome.err().map(|problem| format!("could not {what}: {problem}")));
            }
            problems
        }
        .boxed_local()
    }
}
