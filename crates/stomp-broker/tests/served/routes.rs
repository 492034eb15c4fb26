use std::sync::{Arc, Mutex};
use std::time::Duration;

use stomp_broker::{BoxError, Broker, Builder, Call, Login, Session};
use tokio::time::{Instant, sleep};

use crate::harness::{Peer, check_secret, enter};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Waits, and then notes the text.
    fn note(&self, seconds: u64, text: String) -> impl Future<Output = Result<(), BoxError>> + use<> {
        let log = self.clone();
        async move {
            sleep(Duration::from_secs(seconds)).await;
            log.0.lock().unwrap().push(text);
            Ok(())
        }
    }

    /// On the paused clock, all that can happen has happened by then.
    async fn settled(&self) -> Vec<String> {
        sleep(Duration::from_secs(1000)).await;
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn builder(&self) -> Builder {
        let log = self.clone();
        Broker::builder()
            .route("/app/note/{seconds}", move |call| {
                log.note(call.param("seconds").parse().unwrap(), call.text().unwrap().into())
            })
            .route("/app/say/{room}", async |call: Call| {
                Ok(call.broker().publish("/topic/said", format!("{}: {}", call.param("room"), call.text()?)).await?)
            })
            .route("/app/fail", async |_| Err("the database's password is wrong".into()))
            .route("/app/panic", async |_| panic!("on purpose"))
    }

    fn with_events(&self) -> Builder {
        let (came, left) = (self.clone(), self.clone());
        self.builder()
            .on_connect(move |_| came.note(2, "came".into()))
            .on_disconnect(move |_| left.note(2, "left".into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_handler_holds_up_its_own_session_and_receipt_alone() {
    let log = Log::default();
    let broker = log.builder().login(check_secret);
    let (mut alice, mut bob, began) = (enter(&broker, "alice").await, enter(&broker, "bob").await, Instant::now());
    alice.subscribe("/topic/said").await;
    alice.write("SEND\ndestination:/app/note/30\nreceipt:slow", "slow").await;
    alice.write("SEND\ndestination:/app/note/0", &"large".repeat(10_000)).await;
    bob.request("SEND\ndestination:/app/note/1", "bob's").await;
    bob.request("SEND\ndestination:/app/say/a%2Fb%20%C5%BC", "hello").await;
    alice.expect_message("a/b ż: hello").await;
    assert_eq!(began.elapsed().as_secs(), 1);
    alice.expect("RECEIPT").await;
    assert_eq!(began.elapsed().as_secs(), 30);
    assert_eq!(log.settled().await, ["bob's", "slow", &"large".repeat(10_000)]);
    assert_eq!(broker.memory(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failure_closes_the_connection_only_for_a_receipt() {
    let broker = Log::default().builder().handler_timeout(Duration::from_secs(5)).login(check_secret);
    for (head, cause) in [
        ("SEND\ndestination:/app/fail", "the handler of /app/fail has failed"),
        ("SEND\ndestination:/app/panic", "the handler of /app/panic has failed"),
        ("SEND\ndestination:/app/note/6", "the handler of /app/note/6 has failed"),
        ("SEND\ndestination:/app/none", "no route"),
        ("SEND\ndestination:/app/say/%ff", "no route"),
        ("SUBSCRIBE\ndestination:/app/none\nid:", "no route"),
    ] {
        let mut alice = enter(&broker, "alice").await;
        let id = |id| if head.ends_with(':') { id } else { "" };
        alice.write(&format!("{head}{}", id("1")), "").await;
        alice.request("SEND\ndestination:/app/note/0", "").await;
        alice.write(&format!("{head}{}\nreceipt:mine", id("2")), "").await;
        let error = alice.expect_refusal(cause).await;
        assert!(error.header("receipt-id").unwrap() == "mine" && !format!("{error:?}").contains("password"));
    }
}

#[tokio::test(start_paused = true)]
async fn with_routes_clients_send_only_where_the_host_says() {
    let builder = Log::default().builder().allow_send("/topic/open");
    let broker = builder.authorize(|request| request.destination() != "/app/say/admin").login(check_secret);
    enter(&broker, "alice").await.request("SEND\ndestination:/topic/open/a", "").await;
    for name in
        ["/topic/said", "/topic/opened", "/queue/a", "/user/bob/queue/inbox", "/app/say/admin", "/app/say/%61dmin"]
    {
        let mut alice = enter(&broker, "alice").await;
        alice.write(&format!("SEND\ndestination:{name}"), "forged").await;
        alice.expect_refusal("not allowed").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_transaction_calls_its_routes_at_commit_and_in_order() {
    let broker = Log::default().builder().allow_send("/topic").login(check_secret);
    let mut alice = enter(&broker, "alice").await;
    alice.subscribe("/topic/said").await;
    for ending in ["ABORT", "COMMIT"] {
        alice.request("BEGIN\ntransaction:t", "").await;
        for (name, body) in [("/topic/said", "1"), ("/app/say/a", "2"), ("/topic/said", "3"), ("/app/say/b", "4")] {
            alice.request(&format!("SEND\ndestination:{name}\ntransaction:t"), body).await;
        }
        alice.write(&format!("{ending}\ntransaction:t\nreceipt:r"), "").await;
        for body in ["1", "a: 2", "3", "b: 4"].into_iter().filter(|_| ending == "COMMIT") {
            alice.expect_message(body).await;
        }
        alice.expect("RECEIPT").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_goes_to_its_subscription_alone_and_handlers_see_the_login() {
    struct Role(&'static str);
    let show = async |call: Call| Ok(call.reply(call.session().attached::<Role>().unwrap().0).await?);
    let broker = Broker::builder()
        .on_subscribe("/app/role", show)
        .on_subscribe("/topic/live", show)
        .authorize(|request| request.attached::<Role>().unwrap().0 == "admin")
        .login(async |login: Login| {
            login.attach(Role(if login.name() == "alice" { "admin" } else { "guest" }));
            Some(login.name())
        });
    let mut alice = Peer::new(broker.stream());
    alice.ask_to_enter("alice", "").await;
    assert!(alice.expect("CONNECTED").await.header("user-name").unwrap() == "alice");
    for (id, name) in [("1", "/app/role"), ("2", "/app/role"), ("3", "/topic/live"), ("4", "/topic/live")] {
        alice.write(&format!("SUBSCRIBE\nid:{id}\ndestination:{name}\nreceipt:r"), "").await;
        let snapshot = alice.expect_message("admin").await;
        assert!(snapshot.header("subscription").unwrap() == id && snapshot.header("destination").unwrap() == name);
        alice.expect("RECEIPT").await;
    }
    broker.publish("/topic/live", "news").await.unwrap();
    alice.expect_message("news").await;
    let mut bob = enter(&broker, "bob").await;
    bob.write("SUBSCRIBE\nid:1\ndestination:/app/role", "").await;
    bob.expect_refusal("not allowed").await;
}

#[tokio::test(start_paused = true)]
async fn on_disconnect_runs_once_and_last_however_the_connection_ends() {
    for ending in ["DISCONNECT", "nonsense", "EOF", "silence", "cut", "shutdown"] {
        let log = Log::default();
        let broker = log.with_events().login(check_secret);
        let mut alice = Peer::new(broker.stream());
        alice.write("CONNECT\naccept-version:1.2\npasscode:secret\nheart-beat:3000,0", "").await;
        alice.write("SEND\ndestination:/app/note/20", "first").await;
        alice.write("SEND\ndestination:/app/note/1", "second").await;
        sleep(Duration::from_secs(3)).await;
        match ending {
            "EOF" => drop(alice),
            "silence" => {}
            "cut" => broker.cut_all(),
            "shutdown" => {
                broker.shutdown().await;
                assert_eq!(log.0.lock().unwrap().last().unwrap(), "left");
            }
            command => alice.write(command, "").await,
        }
        let mut expected = vec!["came", "first", "second", "left"];
        // These two drop the input that has not been parsed.
        expected.retain(|&text| text != "second" || !["cut", "shutdown"].contains(&ending));
        assert_eq!(log.settled().await, expected, "{ending}");
        assert_eq!((broker.connections().len(), broker.memory()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_was_not_let_in_is_not_announced() {
    let log = Log::default();
    let broker = log.with_events().login(check_secret);
    let mut stranger = Peer::new(broker.stream());
    stranger.ask_to_enter("alice", "wrong").await;
    stranger.expect_refusal("wrong login").await;
    broker.client().await.unwrap().shutdown().await.unwrap();
    assert!(log.settled().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_session_outlives_its_connection_and_reaches_no_successor() {
    let kept = Arc::new(Mutex::new(Vec::<Session>::new()));
    let sessions = kept.clone();
    let keep = move |session| {
        sessions.lock().unwrap().push(session);
        async { Ok(()) }
    };
    let broker = Broker::builder().on_connect(keep).anonymous();
    drop(enter(&broker, "").await);
    sleep(Duration::from_secs(5)).await;
    let mut successor = enter(&broker, "").await;
    successor.subscribe("/user/queue/x").await;
    let sessions = kept.lock().unwrap().clone();
    sessions[0].send("/queue/x", "for the first").await.unwrap();
    sessions[1].send("/queue/x", "for the second").await.unwrap();
    successor.expect_message("for the second").await;
}

#[tokio::test(start_paused = true)]
async fn no_encoding_of_a_route_gets_past_authorize() {
    let reply = async |call: Call| Ok(call.reply(call.param("id")).await?);
    let templates = ["/user/queue/doc/{id}", "/topic/inbox/{id}", "/app/orders/{page}/{id}", "/app/files/{*id}"];
    let broker = templates
        .into_iter()
        .fold(Broker::builder(), |builder, template| builder.on_subscribe(template, reply))
        .authorize(|request| match request.destination().split('/').collect::<Vec<_>>()[1..] {
            ["user", _, "queue", "doc", id] => id != "secret",
            ["topic", "inbox", owner] | ["app", "orders", _, owner, ..] => request.user() == Some(owner),
            ["app", "files", "a", "b"] => false,
            _ => true,
        })
        .login(check_secret);
    for (name, answer) in [
        ("/user/queue/doc/%6Fpen", Some("open")),
        ("/user/queue/doc/%73ecret", None),
        ("/topic/inbox/e ve", Some("e ve")),
        ("/topic/inbox/e%20ve", None),
        ("/app/orders/1/e%20ve", Some("e ve")),
        ("/app/orders/1%2Fe ve/alice", None),
        ("/app/files/a%2Fc", Some("a/c")),
        ("/app/files/a%2Fb", None),
    ] {
        let mut eve = enter(&broker, "e ve").await;
        eve.write(&format!("SUBSCRIBE\nid:0\ndestination:{name}"), "").await;
        match answer {
            Some(body) => eve.expect_message(body).await,
            None => eve.expect_refusal("not allowed").await,
        };
    }
}

#[tokio::test(start_paused = true)]
async fn a_raw_parameter_names_the_topic_that_the_page_has_subscribed_to() {
    let say = async |call: Call| {
        Ok(call.broker().publish(format!("/topic/{}", call.raw_param("room")), call.param("room")).await?)
    };
    let broker = Broker::builder().route("/app/say/{room}", say).login(check_secret);
    let mut alice = enter(&broker, "alice").await;
    alice.subscribe("/topic/caf%C3%A9").await;
    alice.write("SEND\ndestination:/app/say/caf%C3%A9", "").await;
    alice.expect_message("café").await;
}
