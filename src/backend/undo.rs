//! Clean-up that runs however a row ends. It is registered before the thing is made.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};

/// A daemon that has stopped answering must not hold the run for ever.
const TIMEOUT: Duration = Duration::from_secs(20);

struct Action {
    what: String,
    timeout: Duration,
    work: LocalBoxFuture<'static, Result<(), String>>,
}

#[derive(Clone, Default)]
pub struct Undo {
    actions: Rc<RefCell<Vec<Action>>>,
    branches: Rc<RefCell<Vec<Undo>>>,
}

impl Undo {
    /// `what` completes "could not …". It is logged, so it holds no secret.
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
        let action = Action { what: what.into(), timeout, work: action.boxed_local() };
        self.actions.borrow_mut().push(action);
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
            for Action { what, timeout, work } in self.actions.take().into_iter().rev() {
                log::debug!("cleaning up: {what}");
                let outcome = tokio::time::timeout(timeout, work).await;
                if let Err(problem) = outcome.unwrap_or(Err("there was no answer".into())) {
                    problems.push(format!("could not {what}: {problem}"));
                }
            }
            problems
        }
        .boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn branches_go_first_and_then_the_last_action_whatever_fails() {
        let undo = Undo::default();
        undo.push("first", async { Err("a".into()) });
        undo.branch().push("branch", async { Err("b".into()) });
        undo.push("fine", async { Ok(()) });
        undo.push("last", async { Err("c".into()) });
        let expected = ["could not branch: b", "could not last: c", "could not first: a"];
        assert_eq!(undo.run().await, expected);
        assert!(undo.run().await.is_empty());
    }

    #[tokio::test]
    async fn what_was_cancelled_halfway_is_finished_before_it_is_removed() {
        let undo = Undo::default();
        let exists = Rc::new(std::cell::Cell::new(false));
        let made = exists.clone();
        let make = async move {
            tokio::task::yield_now().await;
            made.set(true);
        };
        let unmake = async move { Err(format!("it exists: {}", exists.get())) };
        assert_eq!(undo.guard("remove", make, unmake).now_or_never(), None);
        assert_eq!(undo.run().await, ["could not remove: it exists: true"]);
    }
}
