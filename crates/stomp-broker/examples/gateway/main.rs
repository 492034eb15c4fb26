//! A Spring application, ported. The original is `tests/interop/java/spring-gateway/Peer.java`.
//!
//!     cargo run -p stomp-broker --example gateway --features sockjs [ADDRESS [RELAY_URL]]

use axum::serve::ListenerExt;
use stomp_broker::{BoxError, Broker, Call, Login, Session};

/// A real service would ask its database, or look at the session's cookie in `login.http()`.
async fn check_login(login: Login) -> Option<String> {
    login.passcode_matches("secret").then(|| login.name())
}

fn signed(call: &Call) -> Result<String, BoxError> {
    Ok(format!("{}: {}", call.session().user().unwrap_or("someone"), call.text()?))
}

async fn say(call: Call) -> Result<(), BoxError> {
    Ok(call.broker().publish(format!("/topic/room/{}", call.raw_param("room")), signed(&call)?).await?)
}

async fn tell(call: Call) -> Result<(), BoxError> {
    call.broker().send_to_user(call.param("user"), "/queue/inbox", signed(&call)?).await?;
    Ok(())
}

async fn announce(session: Session, what: &str) -> Result<(), BoxError> {
    Ok(session.broker().publish("/topic/presence", format!("{} {what}", session.user().unwrap_or("someone"))).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Failed handlers, unknown routes and the state of the relay are logged.
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let mut builder = Broker::builder()
        .route("/app/say/{room}", say)
        .route("/app/tell/{user}", tell)
        .route("/app/ping", |call: Call| async move { Ok(call.session().send("/queue/reply", "pong").await?) })
        .route("/app/fail", |_| async { Err("this handler always fails".into()) })
        .on_subscribe("/app/snapshot/{name}", |call: Call| async move {
            Ok(call.reply(format!("snapshot of {}", call.param("name"))).await?)
        })
        .on_connect(|session| announce(session, "came"))
        .on_disconnect(|session| announce(session, "left"))
        .topic_prefix("/queue")
        .topic_prefix("/sub")
        .allow_send("/topic/open")
        .allow_send("/queue/open")
        .allow_send("/sub/open");
    if let Some(url) = std::env::args().nth(2) {
        builder = builder.relay(stomp_tokio::Client::builder([url]).connect_lazily()?, "/topic/gateway");
    }
    let broker = builder.login(check_login);

    let app = axum::Router::new().route("/ws", broker.websocket()).nest("/sockjs", broker.sockjs());
    let listener = tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into())).await?;
    println!("Listening on {}, at /ws and /sockjs.", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|socket| _ = stomp_tokio::configure_socket(socket)), app).await?)
}
