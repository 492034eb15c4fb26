//! A chat page with a login, a topic and a private queue for each user.
//!
//!     cargo run -p stomp-broker --example chat [ADDRESS]

use axum::{Router, response::Html, routing::get, serve::ListenerExt};
use stomp_broker::{Action, Broker, Login, Request};

/// A real service would ask its database, or look at the session's cookie in `login.http()`.
const USERS: [(&str, &str); 2] = [("alice", "wonderland"), ("bob", "builder")];

fn inbox(user: &str) -> String {
    format!("/user/{user}/queue/inbox")
}

async fn check_login(login: Login) -> Option<String> {
    let name = login.name();
    USERS.iter().any(|(user, passcode)| *user == name && login.passcode_matches(passcode)).then_some(name)
}

/// The broker itself keeps each user's inbox from other subscribers.
fn is_allowed(request: &Request<'_>) -> bool {
    let destination = request.destination();
    let exists = destination == "/topic/chat" || USERS.iter().any(|(user, _)| destination == inbox(user));
    // The page shows this header as the author, so it has to be true.
    let is_signed = request.header("from").is_some_and(|from| request.user().is_some_and(|user| from == user));
    exists && (request.action() == Action::Subscribe || is_signed && request.body().len() <= 4096)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = Broker::builder().authorize(is_allowed).login(check_login);

    // The service publishes as any client does. These wait in the queues until their users log in.
    let client = broker.client().await?;
    for (user, _) in USERS {
        client.send(inbox(user), format!("Welcome, {user}.")).header("from", "server").await?;
    }

    let app = Router::new().route("/", get(Html(include_str!("index.html")))).route("/ws", broker.websocket());
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("Open http://{} and log in as alice (wonderland) or bob (builder).", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|socket| _ = stomp_tokio::configure_socket(socket)), app).await?)
}
