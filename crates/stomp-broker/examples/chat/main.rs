//! A chat page with a login, a room, private messages and a history.
//!
//!     cargo run -p stomp-broker --example chat [ADDRESS]

use std::collections::VecDeque;
use std::time::UNIX_EPOCH;

use axum::{Router, response::Html, routing::get, serve::ListenerExt};
use serde_json::{Value, json};
use stomp_broker::{BoxError, Broker, Call, Login};
use tokio::sync::Mutex;

/// A real service would ask its database, or look at the session's cookie in `login.http()`.
const USERS: [(&str, &str); 2] = [("alice", "wonderland"), ("bob", "builder")];
/// The latest lines, which a real service would keep in its database.
static HISTORY: Mutex<VecDeque<Value>> = Mutex::const_new(VecDeque::new());

async fn check_login(login: Login) -> Option<String> {
    let name = login.name();
    USERS.iter().any(|(user, passcode)| *user == name && login.passcode_matches(passcode)).then_some(name)
}

/// Clients can send only here, so the author is always the one who has logged in.
async fn say(call: Call) -> Result<(), BoxError> {
    let (from, to, key) = (call.session().user().ok_or("no user")?, call.param("to"), call.param("key"));
    if call.body().len() > 4096 || to != "everyone" && USERS.iter().all(|(user, _)| *user != to) {
        return Err("the text is too long, or for nobody".into());
    }
    // The lock is held to the end, so that the lines go out in the order of their ids.
    let mut history = HISTORY.lock().await;
    // The page sends a line again, with the same key, if its receipt was lost.
    if history.iter().any(|line| line["key"] == key && line["from"] == from) {
        return Ok(());
    }
    // Ids from the clock go on rising after a restart.
    let next = history.back().and_then(|line| line["id"].as_u64()).map_or(0, |id| id + 1);
    let id = next.max(UNIX_EPOCH.elapsed()?.as_millis().try_into()?);
    let line = json!({ "id": id, "key": key, "from": from, "to": to, "text": call.text()? });
    let body = line.to_string();
    history.push_back(line);
    if history.len() > 100 {
        history.pop_front();
    }
    if to == "everyone" {
        return Ok(call.broker().publish("/topic/chat", body).await?);
    }
    for user in [from, to] {
        call.broker().send_to_user(user, "/queue/chat", &body).await?;
    }
    Ok(())
}

async fn show_history(call: Call) -> Result<(), BoxError> {
    let (user, history) = (call.session().user().ok_or("no user")?, HISTORY.lock().await);
    let lines = history.iter().filter(|line| line["to"] == "everyone" || line["to"] == user || line["from"] == user);
    Ok(call.reply(Value::from_iter(lines.cloned()).to_string()).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let routes = Broker::builder().route("/app/say/{to}/{key}", say).on_subscribe("/app/history", show_history);
    let broker = routes.login(check_login);
    let app = Router::new().route("/", get(Html(include_str!("index.html")))).route("/ws", broker.websocket());
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("Open http://{} and log in as alice (wonderland) or bob (builder).", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|socket| _ = stomp_tokio::configure_socket(socket)), app).await?)
}
