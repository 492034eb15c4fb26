//! The route for axum.
//!
//! It upgrades through hyper, since axum's own WebSocket holds each message whole: that would let
//! anyone who has not logged in take as much memory as the largest frame does.

use std::io;

use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use stomp_tokio::{WebSocket, upgrade_response};
use tokio::io::{AsyncRead, AsyncWrite};

use super::Broker;
use super::connection::{Entrance, run};

type Socket = WebSocket<TokioIo<Upgraded>>;

impl Broker {
    /// A route that serves STOMP over WebSocket, for `axum::Router::route`.
    ///
    /// A browser is let in only if its page is from the host that it connects to, or from an origin
    /// that was [allowed](super::Builder::allow_origin). Any other gets 403. Programs send no
    /// `Origin`, and are judged by the login hook alone.
    pub fn websocket<S: Clone + Send + Sync + 'static>(&self) -> MethodRouter<S> {
        let broker = self.clone();
        get(|request: Request| async move { broker.upgrade(request, |socket| std::future::ready(Ok(socket))) })
    }

    /// `wrap` makes the stream that STOMP is spoken on.
    pub(super) fn upgrade<F, S>(self, mut request: Request, wrap: impl FnOnce(Socket) -> F + Send + 'static) -> Response
    where
        F: Future<Output = io::Result<S>> + Send,
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let upgrade = request.extensions_mut().remove::<OnUpgrade>();
        let (Ok(response), Some(upgrade)) = (upgrade_response(&request), upgrade) else {
            return (StatusCode::BAD_REQUEST, "this path serves STOMP over WebSocket\n").into_response();
        };
        let request = Box::new(request.into_parts().0);
        if let Some(refusal) = self.refuse_origin(&request) {
            return refusal;
        }
        tokio::spawn(async move {
            let stream =
                async { wrap(WebSocket::from_upgraded(TokioIo::new(upgrade.await.map_err(io::Error::other)?))).await };
            let serve = match stream.await {
                Ok(stream) => run(self.shared, stream, Entrance::WebSocket(Some(request))),
                Err(error) => return tracing::debug!(%error, "a client left during the upgrade to WebSocket"),
            };
            // A task of its own holds nothing of the upgrade.
            tokio::spawn(serve);
        });
        response.map(|()| axum::body::Body::empty())
    }

    pub(super) fn refuse_origin(&self, request: &Parts) -> Option<Response> {
        if is_origin_allowed(request, &self.shared.settings.origins) {
            return None;
        }
        tracing::warn!(origin = ?request.headers[header::ORIGIN], "refused a page from another origin; see allow_origin");
        Some((StatusCode::FORBIDDEN, "pages from this origin may not connect\n").into_response())
    }
}

/// Browsers send a site's cookies with any page's WebSocket, so without this check every page could act as the user.
fn is_origin_allowed(request: &Parts, allowed: &[String]) -> bool {
    let Some(origin) = request.headers.get(header::ORIGIN) else { return true };
    let Ok(origin) = origin.to_str() else { return false };
    let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let page_host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
    page_host.zip(host).is_some_and(|(page_host, host)| page_host.eq_ignore_ascii_case(host))
        || allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin))
}
