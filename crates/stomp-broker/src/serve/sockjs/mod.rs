//! SockJS's WebSocket transport, for axum.

mod decoder;
mod stream;

use std::hash::{BuildHasher, RandomState};

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::stream::SockJs;
use super::Broker;

impl Broker {
    /// The routes that sockjs-client connects to, for `axum::Router::nest`.
    ///
    /// Only its WebSocket transport is served, and none of its fallbacks over HTTP. Origins are checked as for
    /// [`websocket`](Self::websocket), and `/websocket` under these routes is such a plain one.
    pub fn sockjs<S: Clone + Send + Sync + 'static>(&self) -> axum::Router<S> {
        let (for_info, for_upgrade) = (self.clone(), self.clone());
        let upgrade = |request: Request| async move { for_upgrade.upgrade(request, SockJs::open) };
        axum::Router::new()
            .route("/", get("Welcome to SockJS!\n"))
            .route("/info", get(|request: Request| async move { for_info.info(request) }))
            .route("/websocket", self.websocket())
            .route("/{server}/{session}/websocket", get(upgrade))
    }

    fn info(&self, request: Request) -> Response {
        let request = request.into_parts().0;
        if let Some(refusal) = self.refuse_origin(&request) {
            return refusal;
        }
        let entropy = RandomState::new().hash_one(()) as u32;
        let body = format!(r#"{{"websocket":true,"origins":["*:*"],"cookie_needed":false,"entropy":{entropy}}}"#);
        let fixed =
            [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store"), (header::VARY, "origin")];
        let mut response = (fixed, body).into_response();
        // A page from an allowed origin asks with its cookies, so a wildcard would not do.
        if let Some(origin) = request.headers.get(header::ORIGIN) {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
        response
    }
}
