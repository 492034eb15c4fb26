//! Counts the bytes asked of the allocator. The client and its server run on the test's own thread.

use fastrand::Rng;
use stomp_broker::Broker;
use stomp_tokio::ErrorKind;
use stomp_tokio::proto::Command;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::cancelling::maybe;
use crate::support::*;

const MIB: u64 = 1 << 20;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

fn peak_of(work: impl Future<Output = ()>) -> u64 {
    allocation_counter::measure(|| runtime().block_on(work)).bytes_max
}

#[test]
fn a_flood_that_nobody_reads_stays_within_the_default_limit() {
    let peak = peak_of(async {
        let (client, mut wire, _server) = connected().await;
        let (mut unread, flooded) = wire.subscribe(client.subscribe("/topic/flood")).await;
        let (mut other, id) = wire.subscribe(client.subscribe("/queue/other")).await;
        let body = "x".repeat(20_000);
        for number in 0..20_000 {
            wire.deliver(&flooded, &number.to_string(), &body).await;
        }
        wire.deliver(&id, "last", "behind 400 MB").await;
        assert_eq!(text(&*next(&mut other).await), "behind 400 MB");
        wire.expect(Command::Unsubscribe).await;
        tokio::join!(client.send("/queue/a", "1"), wire.confirm_next(Command::Send)).0.unwrap();
        assert_fails(std::iter::from_fn(|| unread.try_recv()).last().unwrap(), ErrorKind::Overflow, "buffer_limit");
    });
    println!("{} MiB at the peak", peak / MIB);
    assert!((120 * MIB..145 * MIB).contains(&peak), "{peak}");
}

#[test]
fn small_unread_messages_do_not_keep_the_buffers_of_other_traffic() {
    let peak = peak_of(async {
        let (client, mut wire, _server) = connected().await;
        let (_unread, idle) = wire.subscribe(client.subscribe("/topic/idle")).await;
        let (mut busy, id) = wire.subscribe(client.subscribe("/topic/busy").mode(stomp_tokio::AckMode::Auto)).await;
        let body = "x".repeat(20_000);
        for number in 0..3000 {
            wire.deliver(&idle, &number.to_string(), "small").await;
            wire.deliver(&id, "", &body).await;
            next(&mut busy).await;
        }
    });
    assert!(peak < 16 * MIB, "{peak}");
}

#[test]
fn cancelled_calls_leave_no_memory_behind() {
    let (runtime, mut random) = (runtime(), Rng::with_seed(3));
    let (_broker, client) = runtime.block_on(Broker::with_client()).unwrap();
    let mut growth_over = |rounds: u32| {
        let cancel = async {
            for _ in 0..rounds {
                maybe(&mut random, client.send("/topic/nobody", "body").retry(1)).await;
                maybe(&mut random, client.send("/topic/nobody", "body").pipeline()).await;
                maybe(&mut random, client.request("/topic/nobody", "body")).await;
                maybe(&mut random, client.subscribe("/topic/quiet")).await;
                maybe(&mut random, async { client.begin().await?.commit().await }).await;
            }
            sleep(120 * SECOND).await;
        };
        allocation_counter::measure(|| runtime.block_on(cancel)).bytes_current
    };
    growth_over(1000);
    let growth = growth_over(4000);
    println!("{growth} bytes more after 20,000 calls");
    assert!(growth < 20_000, "{growth}");
}
