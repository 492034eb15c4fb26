//! One server under test, and the kinds of traffic that it is given.

use std::env;
use std::process::{Child, Command};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::page::{BODY, Page, Wire, send_to};
use crate::servers::spawn;
use crate::table::{Cost, measure_other};

const PAGES: usize = 1000;
const BURST: usize = 100;

#[derive(Clone, Copy)]
pub enum Work {
    /// To one topic. A burst is sent when every page has the one before.
    FanOut { wire: Wire, burst: usize, bursts: usize, body: fn() -> String },
    /// The messages of a burst go to different topics, so none can share a write. Each page subscribes to a name or a
    /// pattern that ends as given.
    OwnTopics(&'static str),
    /// A hundred pages, each of which waits for its message before it sends the next.
    RoundTrips,
}

pub struct Server {
    address: String,
    pid: u32,
    child: Option<Child>,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let (child, greeting) = spawn(command);
        Self { address: greeting.split([' ', ',']).nth(2).unwrap().into(), pid: child.id(), child: Some(child) }
    }

    /// `benches/loopback` has started it.
    pub fn spring() -> Self {
        let pid = env::var("SPRING_PID").unwrap().parse().unwrap();
        Self { address: env::var("SPRING_ADDRESS").unwrap(), pid, child: None }
    }

    pub async fn measure(&self, work: Work) -> Cost {
        match work {
            Work::FanOut { wire, burst, bursts, body } => {
                self.fan_out(wire, &vec![send_to("/topic/open/0", &body()); burst], bursts).await
            }
            Work::OwnTopics(end) => self.own_topics(end, 30).await,
            Work::RoundTrips => self.round_trips(300).await,
        }
    }

    async fn pages(&self, wire: Wire, topics: impl Iterator<Item = String>) -> Vec<Page> {
        let mut pages = Vec::new();
        for topic in topics {
            let mut page = Page::open(&self.address, wire).await;
            page.subscribe(&topic).await;
            pages.push(page);
        }
        // Spring confirms no SUBSCRIBE. One that came too late would show as a hang.
        sleep(Duration::from_millis(500)).await;
        pages
    }

    async fn fan_out(&self, wire: Wire, burst: &[String], bursts: usize) -> Cost {
        let mut pages = self.pages(wire, (0..PAGES).map(|_| "/topic/open/0".into())).await;
        let mut publisher = Page::open(&self.address, wire).await;
        measure_other(self.pid, PAGES * burst.len() * bursts, async {
            for _ in 0..bursts {
                publisher.write(burst).await;
                join_all(pages.iter_mut().map(|page| page.expect(burst.len()))).await;
            }
        })
        .await
    }

    async fn own_topics(&self, end: &str, turns: usize) -> Cost {
        let names = |end| (0..PAGES).map(move |number| format!("/topic/open/{number}/{end}"));
        let mut pages = self.pages(Wire::WebSocket, names(end)).await;
        let mut publisher = Page::open(&self.address, Wire::WebSocket).await;
        let frames = Vec::from_iter(names("news").map(|name| send_to(&name, BODY)));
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

    async fn round_trips(&self, turns: usize) -> Cost {
        let pages = self.pages(Wire::WebSocket, (0..BURST).map(|room| format!("/topic/room/{room}"))).await;
        let talk = async |(room, mut page): (usize, Page)| {
            let frame = [send_to(&format!("/app/say/{room}"), BODY)];
            for _ in 0..turns {
                page.write(&frame).await;
                page.expect(1).await;
            }
            page
        };
        measure_other(self.pid, BURST * turns, join_all(pages.into_iter().enumerate().map(talk))).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            _ = child.kill().and(child.wait());
        }
    }
}
