//! A future that a Python thread or task polls for itself.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PySystemExit};
use pyo3::prelude::*;

use super::{Bell, Local};

/// The longest that Ctrl-C goes unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Step = Box<dyn FnMut(Python<'_>, &mut Context<'_>) -> Poll<PyResult<Py<PyAny>>> + Send>;

/// One call of either client. It starts at its first poll, and its result is taken only by the poll that returns it.
#[pyclass(module = "stomp_proto._native")]
pub struct Call {
    /// `None` once it is over. The mutex is never locked: it only makes the class `Sync`.
    step: Local<Mutex<Option<Step>>>,
}

impl Call {
    pub fn new<T>(future: impl Future<Output = PyResult<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py>,
    {
        let mut future = Box::pin(future);
        let step: Step = Box::new(move |py, cx| future.as_mut().poll(cx).map(|result| result?.into_py_any(py)));
        Self { step: Local::new(Mutex::new(Some(step))) }
    }

    fn slot(&mut self) -> &mut Option<Step> {
        self.step.unchecked_mut().get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn poll_with(&mut self, py: Python<'_>, waker: &Waker) -> Poll<PyResult<Py<PyAny>>> {
        self.step.process.check_not_inherited()?;
        // The future's timers belong to the I/O thread's runtime.
        let _context = self.step.process.runtime()?.enter();
        let step = self.slot().as_mut().ok_or_else(|| PyRuntimeError::new_err("the call is over"))?;
        let result = ready!(step(py, &mut Context::from_waker(waker)));
        self.cancel();
        Poll::Ready(result)
    }

    fn block(&mut self, py: Python<'_>, park: fn(), check: impl Fn() -> PyResult<()>) -> PyResult<Py<PyAny>> {
        thread_local!(static UNPARK: Waker = Arc::new(Unpark(thread::current())).into());
        loop {
            check().inspect_err(|_| self.cancel())?;
            match UNPARK.with(|waker| self.poll_with(py, waker)) {
                Poll::Ready(result) => return result,
                Poll::Pending => py.detach(park),
            }
        }
    }
}

#[pymethods]
impl Call {
    /// Goes as far as it can without waiting, and raises if it fails by then. A result is kept for the next poll.
    fn begin(&mut self, py: Python<'_>) -> PyResult<()> {
        if let Poll::Ready(result) = self.poll_with(py, Waker::noop()) {
            let value = result?;
            *self = Self::new(async { Ok(value) });
        }
        Ok(())
    }

    /// Blocks without the GIL. An exception from a signal's handler cancels the call.
    fn wait(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let process = self.step.process;
        // It ends a daemon thread in silence. One that prints a traceback as the interpreter ends can abort it.
        let check = || if process.is_left_behind() { Err(PySystemExit::new_err(())) } else { py.check_signals() };
        self.block(py, || thread::park_timeout(SIGNAL_INTERVAL), check)
    }

    /// Blocks one of the package's own threads, which gets no signals and still serves during the exit.
    fn wait_in_background(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.block(py, thread::park, || Ok(()))
    }

    /// The result, or `...` if there is none yet. The bell then gets the key when it is worth polling again.
    fn poll(&mut self, py: Python<'_>, bell: &Bell, key: u64) -> PyResult<Py<PyAny>> {
        match self.poll_with(py, &bell.waker(key)?) {
            // asyncio would print any exception, even `SystemExit`, so the task of a daemon thread just stays pending.
            Poll::Ready(Err(_)) if self.step.process.is_left_behind() => Ok(py.Ellipsis()),
            Poll::Ready(result) => result,
            Poll::Pending => Ok(py.Ellipsis()),
        }
    }

    /// Drops the future now, since a traceback may keep this object for long.
    fn cancel(&mut self) {
        if !self.step.is_inherited() {
            *self.slot() = None;
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs a future that may yield but never waits, such as an ack.
pub fn at_once<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}
