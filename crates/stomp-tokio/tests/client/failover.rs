//! Lists of URLs in one string, and the options of `failover:`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use stomp_tokio::{Client, ClientBuilder, Config, ErrorKind, Status};
use tokio::time::{Instant, timeout};

use crate::connecting::broker_for;
use crate::support::*;

/// The addresses in their order, as `Debug` shows them.
fn addresses(list: &str) -> Vec<String> {
    format!("{:?}", Client::builder([list])).split('"').skip(1).step_by(2).map(String::from).collect()
}

/// The time of each attempt. The hook fails them all once `allowed` have gone ahead.
fn record_attempts(builder: ClientBuilder, allowed: usize) -> (Client, Arc<Mutex<Vec<Instant>>>) {
    let times = Arc::<Mutex<Vec<_>>>::default();
    let shared = times.clone();
    let builder = builder.before_connect(move |attempt| {
        let mut times = shared.lock().unwrap();
        times.push(Instant::now());
        std::future::ready(if times.len() <= allowed { Ok(attempt) } else { Err("not now".into()) })
    });
    (builder.connect_lazily().unwrap(), times)
}

async fn closed(client: &Client) {
    timeout(60 * SECOND, client.status().wait_for(|status| matches!(status, Status::Closed))).await.unwrap().unwrap();
}

#[test]
fn each_spelling_of_a_list_gives_its_urls() {
    for list in [
        "tcp://a:1,tcp://b:2",
        " tcp://a:1 , tcp://b:2\n",
        "tcp://me:p,w@a:1,tcp://me:(1,2),@b:2",
        "failover:(tcp://a:1,tcp://b:2)?randomize=false",
        "failover://(tcp://a:1, tcp://b:2)?randomize=false&backup=false&maxReconnectAttempts=-1",
        "failover:(tcp://me:p),w@a:1,tcp://me:(p,w)@b:2)?randomize=false",
    ] {
        assert_eq!(addresses(list), ["tcp://a:1", "tcp://b:2"], "{list}");
    }
    if cfg!(all(feature = "tls-no-provider", feature = "websocket")) {
        let amazon = "failover:(stomp+ssl://b-1.example:61614,stomp+ssl://b-2.example:61614)?randomize=false";
        assert_eq!(addresses(amazon), ["stomp+ssl://b-1.example:61614", "stomp+ssl://b-2.example:61614"]);
        assert_eq!(addresses("wss://a/ws?token=x,y"), ["wss://a:443"]);
        let with_tokens = "failover:(wss://a/ws?token=x,y,wss://b/ws?token=(z))?randomize=false";
        assert_eq!(addresses(with_tokens), ["wss://a:443", "wss://b:443"]);
    }
}

#[test]
fn a_failover_url_has_a_random_order_by_default() {
    for list in ["failover:(tcp://a,tcp://b)", "failover:tcp://a,tcp://b", "failover:(tcp://a,tcp://b)?randomize=true"]
    {
        let orders = HashSet::<_>::from_iter((0..64).map(|_| addresses(list).join(" ")));
        assert_eq!(orders, ["tcp://a:61613 tcp://b:61613", "tcp://b:61613 tcp://a:61613"].map(String::from).into());
    }
}

#[test]
fn what_would_be_ignored_is_refused() {
    for (list, words) in [
        ("failover:(tcp://a)?timeout=3000", "timeout would be ignored"),
        ("failover:(tcp://a)?priorityBackup=true", "priorityBackup would be ignored"),
        ("failover:(tcp://a)?nested.wireFormat.maxInactivityDuration=1", "nested.* would be ignored"),
        ("failover:(tcp://a)?randomize=false&randomise=false", "option 2 of the failover URL is unknown"),
        ("failover:(tcp://a)?randomize=no", "randomize must be true or false"),
        ("failover:(tcp://a)?maxReconnectAttempts=-2", "a count, or -1"),
        ("failover:(tcp://a?soTimeout=1,tcp://b)", "would be ignored"),
        ("failover:tcp://a,tcp://b?randomize=false", "after the brackets"),
        ("failover:(tcp://a,tcp://b", "has the form"),
        ("failover:()", "must start with"),
        ("failover:(amqp+ssl://a:5671)", "another protocol"),
        ("tcp://a:1,b:2", "between whole URLs"),
        ("tcp://a,", "between whole URLs"),
    ] {
        assert_fails(Client::builder([list]).connect_lazily(), ErrorKind::Invalid, words);
    }
    let twice = Client::builder(["failover:(tcp://a)?maxReconnectAttempts=1"; 2]);
    assert_fails(twice.connect_lazily(), ErrorKind::Invalid, "only one");
}

#[tokio::test]
async fn a_list_fails_over_with_passcodes_that_hold_commas() {
    for (start, end) in [("", ""), ("failover:(", ")?randomize=false")] {
        let ((first, one, _), (_second, two, logins)) = (broker_for("a,b").await, broker_for("c),d").await);
        let list = format!("{start}tcp://one:a,b@127.0.0.1:{one},stomp+nio://two:c),d@127.0.0.1:{two}{end}");
        let client = Client::connect(list).await.unwrap();
        assert!(logins.lock().unwrap().is_empty());
        first.cut_all();
        eventually("it has moved", || client.stats().reconnects == 1).await;
        client.send("/queue/a", "1").await.unwrap();
        assert_eq!(*logins.lock().unwrap(), ["two"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_delays_of_the_url_go_before_those_of_the_config() {
    for (options, longest) in [("maxReconnectDelay=4000", [1, 2, 4, 4]), ("useExponentialBackOff=false", [1; 4])] {
        let url = format!("failover:(tcp://localhost)?initialReconnectDelay=1000&{options}");
        let config = Config::new().reconnect_delay(3600 * SECOND, 3600 * SECOND);
        let (_client, times) = record_attempts(Client::builder([url]).config(config), 0);
        eventually("it has tried often", || times.lock().unwrap().len() > 5).await;
        let times = times.lock().unwrap();
        let delays = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|delay| !delay.is_zero());
        for (delay, longest) in delays.zip(longest.map(|seconds| seconds * SECOND)) {
            assert!(longest / 2 <= delay && delay <= longest + SECOND / 100, "{options}: {delay:?} for {longest:?}");
        }
    }
}

#[tokio::test]
async fn max_reconnect_attempts_counts_rounds_and_the_lower_limit_holds() {
    // The last three are the limit of the `Config`, whether there is a session first, and the attempts in all.
    for (rounds, limit, sessions, attempts) in [(0, 9, 1, 1), (2, 9, 1, 5), (2, 0, 1, 1), (0, 9, 0, 2), (2, 9, 0, 4)] {
        let (broker, port, _) = broker_for("1").await;
        let url = format!("tcp://me:1@127.0.0.1:{port}");
        let list = format!("failover:({url},{url})?initialReconnectDelay=1&maxReconnectAttempts={rounds}");
        let builder = Client::builder([list]).config(Config::new().max_reconnects(limit));
        let (client, times) = record_attempts(builder, sessions);
        if sessions > 0 {
            client.send("/queue/a", "1").await.unwrap();
            broker.cut_all();
        }
        closed(&client).await;
        assert_eq!(times.lock().unwrap().len(), attempts, "{rounds} {limit} {sessions}");
    }
}
