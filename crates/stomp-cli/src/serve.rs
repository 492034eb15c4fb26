//! `stomp serve`.

use std::io::{self, Write};

use stomp_broker::Broker;
use tokio::net::{TcpListener, lookup_host};

use crate::args::ServeArgs;
use crate::failure::{Code, Failure};
use crate::terminal;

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
            builder.login(move |login| {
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
    writeln!(io::stdout(), "listening on {}", listener.local_addr().map_err(unusable)?).map_err(Failure::output)?;
    match broker.serve(listener).await {}
}
