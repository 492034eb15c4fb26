//! Times `stomp send --lines` and `stomp listen` beside the client that they wrap, against `stomp serve`.
//!
//!     cargo bench -p stomp-cli

use std::collections::VecDeque;
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use stomp_tokio::{Bytes, Client, Confirmation};

const BINARY: &str = env!("CARGO_BIN_EXE_stomp");
const QUEUE: &str = "/queue/bench";
const COUNT: usize = 500_000;
const ROUNDS: usize = 7;
const BODY: [u8; 64] = [b'x'; 64];
/// The command's own window and prefetch.
const IN_FLIGHT: (usize, u32) = (1000, 256);

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

async fn send(url: &str) -> Result {
    let (client, mut open) = (Client::connect(url).await?, VecDeque::<Confirmation>::new());
    for _ in 0..COUNT {
        if open.len() == IN_FLIGHT.0 {
            open.pop_front().expect("it is full").await?;
        }
        open.push_back(client.send(QUEUE, Bytes::from_static(&BODY)).pipeline().await?);
    }
    for confirmation in open {
        confirmation.await?;
    }
    Ok(client.shutdown().await?)
}

async fn receive(url: &str) -> Result {
    let client = Client::connect(url).await?;
    let mut messages = client.subscribe(QUEUE).prefetch(IN_FLIGHT.1).await?;
    for _ in 0..COUNT {
        messages.next().await.ok_or("the subscription has ended")??.ack().await?;
    }
    Ok(client.shutdown().await?)
}

fn run(command: &mut Command) -> Result {
    if command.status()?.success() { Ok(()) } else { Err("the command has failed".into()) }
}

fn measure(url: &str) -> Result {
    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let (input, output) = (folder.path().join("input"), folder.path().join("output"));
    fs::write(&input, [&BODY[..], b"\n"].concat().repeat(COUNT))?;
    let stomp = |args: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(args).args([QUEUE, "--url", url]);
        command
    };
    let steps: [&dyn Fn() -> Result; 4] = [
        &|| runtime.block_on(send(url)),
        &|| runtime.block_on(receive(url)),
        &|| run(stomp(&["send", "--lines"]).stdin(File::open(&input)?)),
        &|| run(stomp(&["listen", "--count", &COUNT.to_string()]).stdout(File::create(&output)?)),
    ];
    let mut best = [Duration::MAX; 4];
    for _ in 0..ROUNDS {
        for (step, best) in steps.iter().zip(&mut best) {
            let start = Instant::now();
            step()?;
            *best = start.elapsed().min(*best);
        }
    }
    println!("{COUNT} messages of {} bytes, the best of {ROUNDS} rounds", BODY.len());
    for (name, client, command) in [("send --lines", best[0], best[2]), ("listen", best[1], best[3])] {
        let [client, command] = [client, command].map(|time| COUNT as f64 / time.as_secs_f64());
        println!("{name:13}{command:9.0} a second, the client {client:9.0}: {:.2} times as long", client / command);
    }
    Ok(())
}

fn main() -> Result {
    let serve = ["serve", "127.0.0.1:0", "--queue-limit", "512"];
    let mut broker = Command::new(BINARY).args(serve).env_remove("STOMP_SERVE_LOGIN").stdout(Stdio::piped()).spawn()?;
    let line = BufReader::new(broker.stdout.take().expect("it is piped")).lines().next();
    let result = measure(&line.ok_or("the broker did not start")??.replace("listening on ", "tcp://"));
    broker.kill()?;
    broker.wait()?;
    result
}
