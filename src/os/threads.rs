//! A thread pool for work that may block the event loop: file access, name lookups, and starting a program.
//!
//! A job can use up the pod's limit on pids, which threads count against. So a few threads are started early, and no
//! thread ever exits. tokio's blocking pool is not used, because it panics when it cannot start a thread.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use nix::sys::signal::{SigSet, SigmaskHow};
use tokio::sync::oneshot;

/// The most threads in the pool. A stalled disk blocks every thread that touches it; at this limit, new work waits for
/// a free thread.
const MAX_THREADS: usize = 16;

struct Pool {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    busy: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { queue: VecDeque::new(), threads: 0, busy: 0 });
static WORK_QUEUED: Condvar = Condvar::new();

/// A future for the result of work on another thread. Dropping the future does not cancel the work.
pub struct Pending<T>(oneshot::Receiver<T>);

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        match Pin::new(&mut self.0).poll(context) {
            Poll::Ready(Ok(result)) => Poll::Ready(result),
            // Only a panic drops the sender, and in a release build that ends the process.
            Poll::Ready(Err(_)) | Poll::Pending => Poll::Pending,
        }
    }
}

/// Queues `work` for the pool at once, without waiting to be polled. The work runs on the caller's thread only if the
/// pool has never been able to start a thread.
pub fn off_loop<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
    let (sender, receiver) = oneshot::channel();
    let mut pool = lock(&POOL);
    if pool.queue.len() + pool.busy >= pool.threads {
        pool.grow();
    }
    if pool.threads == 0 {
        drop(pool);
        let _ = sender.send(work());
    } else {
        pool.queue.push_back(Box::new(move || {
            let result = work();
            // The thread counts as free before the result wakes the caller. Otherwise the caller's next work would
            // start another thread.
            lock(&POOL).busy -= 1;
            let _ = sender.send(result);
        }));
        WORK_QUEUED.notify_one();
    }
    Pending(receiver)
}

/// Starts threads for `off_loop` until the pool has `wanted` of them. Returns false if the pool has no thread at all.
pub fn keep_threads(wanted: usize) -> bool {
    let mut pool = lock(&POOL);
    (pool.threads..wanted).for_each(|_| pool.grow());
    pool.threads > 0
}

impl Pool {
    fn grow(&mut self) {
        if self.threads < MAX_THREADS && start_thread("off-loop", serve).is_ok() {
            self.threads += 1;
        }
    }
}

fn serve() {
    loop {
        let waited = WORK_QUEUED.wait_while(lock(&POOL), |pool| pool.queue.is_empty());
        let mut pool = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some(work) = pool.queue.pop_front() {
            pool.busy += 1;
            drop(pool);
            work();
        }
    }
}

/// Starts a thread with every signal blocked. Otherwise the kernel could deliver a signal to a thread that is stuck on
/// a disk.
pub fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let own_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    let _ = own_mask.thread_set_mask();
    started.map(drop)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
