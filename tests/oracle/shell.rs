//! Running things on the lab's host.

use std::process::Command;
use std::sync::Mutex;

use crate::common::Outcome;

/// Busybox runs most of its programs without an exec, which adds up over thousands of postures.
#[track_caller]
pub fn sh(script: &str) -> Outcome {
    let outcome = Outcome::of(Command::new("busybox").args(["sh", "-ec", script]));
    assert!(outcome.code == 0, "{script}\n{}", outcome.stderr);
    outcome
}

/// A command that writes `text`, in which nothing is expanded.
pub fn write(path: &str, text: &str) -> String {
    format!("cat >{path} <<'END'\n{}\nEND\n", text.trim_end())
}

/// `map`, on up to `width` threads.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (queue, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..width {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    done.lock().unwrap().push((index, result));
                }
            });
        }
    });
    let mut done = done.into_inner().unwrap();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
