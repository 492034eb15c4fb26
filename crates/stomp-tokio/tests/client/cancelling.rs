use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use fastrand::Rng;
use stomp_broker::Broker;
use stomp_tokio::{Client, Config, Message};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::support::*;

const ROUNDS: u32 = 10_000;

/// Polls a call a few times with other work in between, and drops it at a random point.
pub async fn maybe<T>(random: &mut Rng, call: impl IntoFuture<Output = T>) -> Option<T> {
    let mut call = pin!(call.into_future());
    for _ in 0..random.u8(0..6) {
        if let Poll::Ready(output) = poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
            return Some(output);
        }
        for _ in 0..random.u8(0..3) {
            yield_now().await;
        }
    }
    None
}

fn number(message: &Message) -> u32 {
    text(message).parse().unwrap()
}

async fn drain(client: &Client, broker: &Broker, queue: &str) -> Vec<u32> {
    let (count, mut messages, mut numbers) = (broker.depth(queue), client.subscribe(queue).await.unwrap(), Vec::new());
    for _ in 0..count {
        let message = next(&mut messages).await;
        numbers.push(number(&message));
        message.ack().await.unwrap();
    }
    numbers
}

#[tokio::test(start_paused = true)]
async fn cancelling_any_call_anywhere_leaks_nothing_and_loses_nothing() {
    let (mut random, broker) = (Rng::with_seed(1), Broker::anonymous());
    let host = broker.clone();
    let connect = move || std::future::ready(Ok(host.stream()));
    let builder = Client::with_connector(connect).config(Config::new().reconnect_delay(SECOND / 1000, SECOND / 1000));
    let client = builder.max_unconfirmed(2).connect().await.unwrap();
    let mut requests = client.subscribe("/queue/echo").await.unwrap();
    let echo = tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            _ = request.reply(request.body()).await;
            request.ack().await.unwrap();
        }
    });
    let mut input = client.subscribe("/queue/in").prefetch(4).await.unwrap();
    let (mut confirmed, mut consumed, mut cancelled) = (BTreeSet::new(), BTreeSet::new(), 0);
    for round in 0..ROUNDS {
        let random = &mut random;
        let outcome = match random.u8(..8) {
            0..=2 => maybe(random, client.send("/queue/in", round.to_string()).retry(1)).await.map(|sent| {
                confirmed.extend(sent.map(|()| round));
            }),
            3 => maybe(random, client.send("/queue/in", round.to_string()).pipeline()).await.map(drop),
            4 => maybe(random, client.request("/queue/echo", round.to_string())).await.map(|reply| {
                assert!(reply.is_err() || number(&reply.unwrap()) == round);
            }),
            5 => {
                let look = async { client.subscribe("/queue/in").await?.unsubscribe().await };
                maybe(random, look).await.map(drop)
            }
            kind => match maybe(random, input.next()).await {
                Some(message) => {
                    let message = message.unwrap().unwrap();
                    let moved = async {
                        let transaction = client.begin().await?;
                        transaction.send("/queue/out", message.body()).await?;
                        transaction.ack(&message).await?;
                        transaction.commit().await
                    };
                    if kind == 6 {
                        // If the transaction has not taken it, it goes back.
                        let outcome = maybe(random, moved).await.map(drop);
                        _ = message.nack().await;
                        outcome
                    } else {
                        consumed.insert(number(&message));
                        message.ack().await.map(drop).ok()
                    }
                }
                None => None,
            },
        };
        cancelled += u32::from(outcome.is_none());
        if random.u16(..200) == 0 {
            broker.cut_all();
            sleep(SECOND / 100).await;
        }
    }
    assert!(cancelled > 3000 && confirmed.len() > 300, "{cancelled} cancelled, {} confirmed", confirmed.len());

    drop(input);
    sleep(5 * SECOND).await;
    let stats = client.stats();
    assert_eq!((stats.open_calls, stats.open_confirmations), (0, 0));
    assert_eq!((broker.subscribers("/queue/in"), broker.unacked("/queue/in")), (0, 0));
    let moved = drain(&client, &broker, "/queue/out").await;
    let mut stored = [drain(&client, &broker, "/queue/in").await, moved.clone()].concat();
    stored.sort();
    assert!(!moved.is_empty() && confirmed.iter().all(|n| consumed.contains(n) || stored.binary_search(n).is_ok()));

    // Nothing that was cancelled has kept the client alive.
    echo.abort();
    drop(client);
    eventually("it has disconnected", || broker.connections().is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_connect_or_shutdown_leaves_no_connection() {
    let (mut random, broker) = (Rng::with_seed(2), Broker::anonymous());
    for _ in 0..1000 {
        if let Some(client) = maybe(&mut random, broker.client()).await {
            maybe(&mut random, client.unwrap().shutdown()).await;
        }
    }
    sleep(30 * SECOND).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_is_cancelled_while_it_waits_is_not_sent() {
    let (client, wire, mut server) = connected().await;
    drop(wire);
    outage(&client).await;
    assert!(tokio::time::timeout(SECOND, client.send("/queue/a", "1")).await.is_err());
    server.accept().await.expect_silence().await;
}
