//! The other ways to use the client, each beside the plainest way to do as much.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::SIZES;
use crate::clients::{Iridium, Library, Ours, builder};
use crate::servers::Servers;
use crate::table::{Cost, Row, measure, rounds};
use crate::work::{self, Load, in_tasks};

pub async fn run(servers: &Servers) {
    for (name, size, count) in SIZES {
        transports(servers, name, size, count / 2).await;
    }

    let load = Load::new(&servers.mio, 64, 30_000);
    let [requests, sends, _] = rounds(async || {
        [requests(&load).await, work::send::<Ours>(&load, 64).await, work::consume::<Ours>(&load).await]
    })
    .await;
    Row::new("64 tasks, requests with their replies", requests, "confirmed sends", sends).print_rate();

    let loads = Vec::from_iter((0..1000).map(|number| Load {
        destination: format!("/queue/{number}"),
        count: 50,
        ..load.clone()
    }));
    let [ours, theirs] =
        rounds(async || [many_queues::<Ours>(&loads).await, many_queues::<Iridium>(&loads).await]).await;
    Row::new("Consume and ack on 1,000 subscriptions", ours, Iridium::NAME, theirs).print_rate();

    let [websocket, tcp] = rounds(async || [fan_out(&servers.websocket).await, fan_out(&servers.tcp).await]).await;
    Row::new("Fan-out to 1,000 WebSocket clients, deliveries", websocket, "TCP", tcp).print_rate();
}

/// The client's CPU to subscribe, take a message and unsubscribe, with 10,000 subscriptions at once and with 1,000.
pub async fn many_subscriptions(broker: &str, load: &Load) {
    let each = async |count: usize| {
        let client = builder(load).timeout(Duration::from_secs(240)).connect().await.unwrap();
        let cost = measure(count, async {
            let subscribe = |_| client.subscribe("/topic/many").into_future();
            let all = JoinSet::from_iter((0..count).map(subscribe)).join_all().await;
            client.send("/topic/many", &load.body[..]).await.unwrap();
            let finish = all.into_iter().map(async |news| {
                let mut news = news.unwrap();
                news.next().await.unwrap().unwrap().ack().await.unwrap();
                news.unsubscribe().await.unwrap();
            });
            JoinSet::from_iter(finish).join_all().await;
        });
        let cost = cost.await;
        client.shutdown().await.unwrap();
        cost
    };
    let [many, few] = rounds(async || [each(10_000).await, each(1000).await]).await;
    Row::new(format!("One of 10,000 subscriptions, {broker}"), many, "one of 1,000", few).print_cpu();
}

async fn transports(servers: &Servers, name: &str, size: usize, count: usize) {
    let roots = |url: &String| (*url == servers.tls).then(|| servers.certificate.clone());
    let load = |url| Load { roots: roots(url), ..Load::new(url, size, count) };
    let loads = [&servers.tcp, &servers.tls, &servers.websocket].map(load);
    let costs: [Cost; 6] = rounds(async || {
        let mut costs = Vec::new();
        for load in &loads {
            costs.extend([work::send::<Ours>(load, 64).await, work::consume::<Ours>(load).await]);
        }
        std::array::from_fn(|index| costs[index])
    })
    .await;
    for (transport, first) in [("TLS", 2), ("WebSocket", 4)] {
        for (work, index) in [("64 tasks, confirmed sends", 0), ("Consume and ack", 1)] {
            Row::new(format!("{work}, {name}, {transport}"), costs[first + index], "TCP", costs[index]).print_rate();
        }
    }
}

/// The service is another client in this process, which answers without waiting for a confirmation.
async fn requests(load: &Load) -> Cost {
    let (Ours(client), Ours(service)) = (Ours::connect(load).await, Ours::connect(load).await);
    let mut requests = service.subscribe("/queue/requests").await.unwrap();
    tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            request.reply(request.body()).unconfirmed().await.and(request.ack().await).unwrap();
        }
    });
    let cost = in_tasks(64, load.count, |calls| {
        let (client, body) = (client.clone(), load.body.clone());
        async move {
            for _ in calls {
                assert_eq!(client.request("/queue/requests", &body[..]).await.unwrap().body(), &body[..]);
            }
        }
    });
    let cost = cost.await;
    service.shutdown().await.and(client.shutdown().await).unwrap();
    cost
}

async fn many_queues<L: Library>(loads: &[Load]) -> Cost {
    let client = Ours::connect(&loads[0]).await;
    for load in loads {
        client.flood(load).await;
    }
    client.close().await;
    work::consume_all::<L>(loads).await
}

/// The subscribers take each message without an ack, as a page in a browser does.
async fn fan_out(url: &str) -> Cost {
    const SUBSCRIBERS: usize = 1000;
    let (load, mut readers) = (Load { destination: "/topic/news".into(), ..Load::new(url, 256, 100) }, JoinSet::new());
    for _ in 0..SUBSCRIBERS {
        let Ours(client) = Ours::connect(&load).await;
        let mut news = client.subscribe(&load.destination).mode(stomp_tokio::AckMode::Auto).await.unwrap();
        readers.spawn(async move {
            for _ in 0..load.count {
                news.next().await.unwrap().unwrap();
            }
            client
        });
    }
    let (publisher, mut clients) = (Ours::connect(&load).await, Vec::new());
    let cost = measure(SUBSCRIBERS * load.count, async {
        for _ in 0..load.count {
            publisher.send(&load).await;
        }
        clients = readers.join_all().await;
    });
    let cost = cost.await;
    for client in clients {
        client.shutdown().await.unwrap();
    }
    cost
}
