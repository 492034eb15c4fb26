//! `stomp serve`.

use std::io::{self, Write};
use std::time::Duration;

use stomp_broker::{Broker, Request};
use tokio::net::{TcpListener, lookup_host};
use tokio::time::timeout;

use crate::args::ServeArgs;
use crate::failure::{Code, Failure};
use crate::interrupt::Interrupt;
use crate::terminal;

/// How long a client that reads slowly can hold up the exit.
const GOODBYE_TIME: Duration = Duration::from_secs(5);

pub async fn serve(args: ServeArgs, is_traced: bool) -> Result<(), Failure> {
    let usage = |text: &str| Failure::new(Code::Usage, text);
    let addresses = lookup_host(&args.address).await;
    let addresses: Vec<_> =
        addresses.map_err(|error| usage(&format!("{} is no HOST:PORT to listen on: {error}", args.address)))?.collect();
    let mut builder = Broker::builder().queue_limit((args.queue_limit.get() as usize).saturating_mul(1 << 20));
    if is_traced {
        builder =
            builder.observe_frames(|number, direction, frame| terminal::trace(&format!("{number} "), direction, frame));
    }
    // It is parsed here, since clap would repeat a faulty value in its error.
    let broker = match args.login.as_deref().map(|login| login.split_once(':')) {
        Some(Some((name, passcode))) if !passcode.is_empty() => {
            let (name, passcode) = (name.to_owned(), passcode.to_owned());
            let inbox = format!("/user/{name}/");
            // No other user can log in, so nobody could ever read what is sent to one.
            let is_readable = move |request: &Request<'_>| {
                !request.destination().starts_with("/user/") || request.destination().starts_with(&inbox)
            };
            // No pattern reaches another user, which is all that the hook refuses.
            builder.authorize(is_readable).allow_patterns("/").login(move |login| {
                let is_known = login.passcode_matches(&passcode) & (login.name() == name);
                std::future::ready(is_known.then(|| name.clone()))
            })
        }
        Some(_) => return Err(usage("the login has to be NAME:PASSCODE")),
        None if addresses.iter().all(|address| address.ip().is_loopback()) => builder.anonymous(),
        None => return Err(usage("an address that is not loopback needs --login NAME:PASSCODE or STOMP_SERVE_LOGIN")),
    };
    // The usual soft limit would stop at about 1,000 clients.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        terminal::report(&format!("cannot raise the limit on open files: {error}"));
    }
    let unusable = |error| Failure::local(format_args!("cannot listen on {}", args.address), error);
    let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
    let interrupt = Interrupt::catch()?;
    writeln!(io::stdout(), "listening on {}", listener.local_addr().map_err(unusable)?).map_err(Failure::output)?;
    // A signal is the only way for a server to end, so it is no failure.
    _ = interrupt.or(async { Ok(broker.serve(listener).await) }).await;
    _ = timeout(GOODBYE_TIME, broker.shutdown()).await;
    Ok(())
}
