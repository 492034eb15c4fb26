//! How a Rust future has Python code run, a handler or a hook, without calling it.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tokio::sync::{mpsc, oneshot};

use super::Received;
use crate::runtime::{Call, Local, lock};

/// What Python made of a question: nothing or some keywords, or the text of an exception.
pub type Answer = Result<Option<Changes>, String>;

/// What `before_connect` has set on its `Attempt`.
pub struct Changes {
    pub url: Option<String>,
    pub credentials: Option<(String, String)>,
    pub virtual_host: Option<String>,
    pub headers: Vec<(String, String)>,
    pub http_headers: Vec<(String, String)>,
}

#[derive(Clone, IntoPyObject)]
pub enum Subject {
    Address(String),
    Message(Received),
}

type Asked = (Subject, oneshot::Sender<Answer>);

/// The asking end.
pub struct Asker(mpsc::UnboundedSender<Asked>);

/// The answering end, which any number of threads or tasks can share.
#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Questions(Local<Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Asked>>>>);

/// The askers bound it: a worker by its concurrency, and a client by its one attempt at a time.
pub fn channel() -> (Asker, Questions) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Asker(sender), Questions(Local::new(Arc::new(receiver.into()))))
}

impl Asker {
    /// It gives `None` if Python drops the question.
    pub fn ask(&self, subject: Subject) -> impl Future<Output = Option<Answer>> + use<> {
        let (sender, answer) = oneshot::channel();
        _ = self.0.send((subject, sender));
        async { answer.await.ok() }
    }
}

#[pymethods]
impl Questions {
    /// The next question, or `None` once the asker is gone.
    fn next(&self) -> PyResult<Call> {
        let receiver = self.0.get()?.clone();
        Ok(Call::new(async move {
            let mut receiver = receiver.lock().await;
            while let Some((subject, answer)) = receiver.recv().await {
                if !answer.is_closed() {
                    return Ok(Some((subject, Question(Local::new(Mutex::new(Some(answer)))))));
                }
            }
            Ok(None)
        }))
    }
}

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Question(Local<Mutex<Option<oneshot::Sender<Answer>>>>);

#[pymethods]
impl Question {
    #[pyo3(signature = (attempt = None))]
    fn succeed(&self, attempt: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        self.answer(Ok(attempt.map(read_changes).transpose()?));
        Ok(())
    }

    fn fail(&self, why: &Bound<'_, pyo3::types::PyString>) {
        self.answer(Err(why.to_string_lossy().into()));
    }
}

impl Question {
    fn answer(&self, answer: Answer) {
        // A handler that forks returns in the child too.
        if !self.0.is_inherited()
            && let Some(sender) = lock(self.0.unchecked()).take()
        {
            _ = sender.send(answer);
        }
    }
}

fn read_changes(attempt: &Bound<'_, PyAny>) -> PyResult<Changes> {
    Ok(Changes {
        url: attempt.getattr("url")?.extract()?,
        credentials: attempt.getattr("credentials")?.extract()?,
        virtual_host: attempt.getattr("virtual_host")?.extract()?,
        headers: super::options::headers(&attempt.getattr("connect_headers")?)?,
        http_headers: super::options::headers(&attempt.getattr("http_headers")?)?,
    })
}
