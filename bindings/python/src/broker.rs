//! `stomp-broker` on a port of the loopback interface, for a user's tests.

use std::future::ready;
use std::sync::Mutex;
use std::time::Duration;

use pyo3::prelude::*;
use stomp_broker::Broker;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use crate::runtime::{Call, Local, Process, lock};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct TestBroker {
    running: Local<Running>,
    #[pyo3(get)]
    port: u16,
}

struct Running {
    broker: Broker,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Running {
    fn abort(&self) -> Option<JoinHandle<()>> {
        lock(&self.task).take().inspect(JoinHandle::abort)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.abort();
    }
}

#[pymethods]
impl TestBroker {
    #[new]
    fn new(port: u16, credentials: Option<(String, String)>) -> PyResult<Self> {
        let process = Process::current();
        let _context = process.runtime()?.enter();
        let listener = std::net::TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let broker = match credentials {
            Some((name, passcode)) => Broker::builder().login(move |login| {
                ready((login.name() == name && login.passcode_matches(&passcode)).then(|| name.clone()))
            }),
            None => Broker::anonymous(),
        };
        let task = tokio::spawn(serve(broker.clone(), TcpListener::from_std(listener)?, process));
        Ok(Self { running: Local::new(Running { broker, task: Mutex::new(Some(task)) }), port })
    }

    fn depth(&self, destination: &str) -> PyResult<usize> {
        Ok(self.running.get()?.broker.depth(destination))
    }

    fn unacked(&self, destination: &str) -> PyResult<usize> {
        Ok(self.running.get()?.broker.unacked(destination))
    }

    fn subscribers(&self, destination: &str) -> PyResult<usize> {
        Ok(self.running.get()?.broker.subscribers(destination))
    }

    fn purge(&self, destination: &str) -> PyResult<usize> {
        Ok(self.running.get()?.broker.purge(destination))
    }

    fn connections(&self) -> PyResult<usize> {
        Ok(self.running.get()?.broker.connections().len())
    }

    fn cut_all(&self) -> PyResult<()> {
        self.running.get().map(|running| running.broker.cut_all())
    }

    /// Ends once the port is free.
    fn close(&self) -> Call {
        let task = if self.running.is_inherited() { None } else { self.running.unchecked().abort() };
        Call::new(async {
            if let Some(task) = task {
                _ = task.await;
            }
            Ok(())
        })
    }
}

/// Not `Broker::serve`, since the connections must end with this future, and a fork's child must close them.
fn serve(broker: Broker, listener: TcpListener, process: &'static Process) -> impl Future<Output = ()> {
    let listener = (process.sockets.add(&listener), listener);
    async move {
        let (listener, mut connections) = (listener, JoinSet::new());
        loop {
            let Ok((mut socket, _)) = listener.1.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            _ = stomp_tokio::configure_socket(&socket);
            let broker = broker.clone();
            connections.spawn(async move {
                let _listed = process.sockets.add(&socket);
                broker.serve_stream(&mut socket).await;
            });
        }
    }
}
