//! The server's CPU for each delivery over WebSocket: the example `gateway`, its Spring original, and a bare writer.

use std::env;
use std::process::{Child, Command};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::page::{Page, send_to};
use crate::servers::{built, spawn};
use crate::table::{Cost, Row, measure_other, rounds};

const PAGES: usize = 1000;
const BURST: usize = 100;

struct Server {
    url: String,
    pid: u32,
    child: Option<Child>,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let (child, greeting) = spawn(command);
        let address = greeting.split([' ', ',']).nth(2).unwrap();
        Self { url: format!("ws://{address}/ws"), pid: child.id(), child: Some(child) }
    }

    /// `benches/loopback` has started it.
    fn spring() -> Self {
        let pid = env::var("SPRING_PID").unwrap().parse().unwrap();
        Self { url: env::var("SPRING_URL").unwrap(), pid, child: None }
    }

    async fn pages(&self, topics: impl Iterator<Item = String>) -> Vec<Page> {
        let mut pages = Vec::new();
        for topic in topics {
            pages.push(Page::subscribed(&self.url, &topic).await);
        }
        // Spring confirms no SUBSCRIBE. One that came too late would show as a hang.
        sleep(Duration::from_millis(500)).await;
        pages
    }

    /// A burst is sent when every page has the one before.
    async fn fan_out(&self, burst: usize, bursts: usize) -> Cost {
        let mut pages = self.pages((0..PAGES).map(|_| "/topic/open/0".into())).await;
        let (mut publisher, frames) = (Page::open(&self.url).await, vec![send_to("/topic/open/0"); burst]);
        measure_other(self.pid, PAGES * burst * bursts, async {
            for _ in 0..bursts {
                publisher.write(&frames).await;
                join_all(pages.iter_mut().map(|page| page.expect(burst))).await;
            }
        })
        .await
    }

    /// The messages of a burst go to different topics, so none can share a write.
    async fn own_topics(&self, turns: usize) -> Cost {
        let topics = Vec::from_iter((0..PAGES).map(|number| format!("/topic/open/{number}")));
        let mut pages = self.pages(topics.iter().cloned()).await;
        let (mut publisher, frames) =
            (Page::open(&self.url).await, Vec::from_iter(topics.iter().map(|it| send_to(it))));
        measure_other(self.pid, PAGES * turns, async {
            for _ in 0..turns {
                for (frames, pages) in frames.chunks(BURST).zip(pages.chunks_mut(BURST)) {
                    publisher.write(frames).await;
                    join_all(pages.iter_mut().map(|page| page.expect(1))).await;
                }
            }
        })
        .await
    }

    /// A hundred pages, each of which waits for its message before it sends the next.
    async fn round_trips(&self, turns: usize) -> Cost {
        let pages = self.pages((0..BURST).map(|room| format!("/topic/room/{room}"))).await;
        let talk = async |(room, mut page): (usize, Page)| {
            let frame = [send_to(&format!("/app/say/{room}"))];
            for _ in 0..turns {
                page.write(&frame).await;
                page.expect(1).await;
            }
            page
        };
        measure_other(self.pid, BURST * turns, join_all(pages.into_iter().enumerate().map(talk))).await
    }

    async fn all_work(&self) -> [Cost; 4] {
        [
            self.fan_out(1, 50).await,
            self.fan_out(BURST, 2).await,
            self.own_topics(30).await,
            self.round_trips(300).await,
        ]
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            _ = child.kill().and(child.wait());
        }
    }
}

pub async fn run() {
    let ours = Server::start(Command::new(built("examples/gateway")).arg("127.0.0.1:0"));
    let (bare, spring) = (Server::start(Command::new(built("loopback")).arg("bare-writer")), Server::spring());
    // Its compiler's time must not count.
    for _ in 0..2 {
        spring.all_work().await;
    }
    let costs: [Cost; 10] = rounds(async || {
        let bare = [bare.fan_out(1, 50).await, bare.fan_out(BURST, 2).await];
        [&bare[..], &ours.all_work().await, &spring.all_work().await].concat().try_into().ok().unwrap()
    })
    .await;
    let works = [
        "1,000 subscribers, one message at a time",
        "1,000 subscribers, bursts of 100",
        "1,000 topics with one subscriber each, bursts of 100",
        "A SEND through a route and back, 100 pages",
    ];
    for (index, work) in works.into_iter().enumerate() {
        Row::new(work, costs[2 + index], "Spring", costs[6 + index]).print_cpu();
        if index < 2 {
            Row::new(work, costs[2 + index], "the bare writer", costs[index]).print_cpu();
        }
    }
}
