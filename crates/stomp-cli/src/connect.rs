//! From the command line to a client.

use std::fs;
use std::path::Path;

use stomp_tokio::{Client, Config};

use crate::args::BrokerArgs;
use crate::failure::{Code, Failure};
use crate::terminal;

pub async fn connect(args: &BrokerArgs) -> Result<Client, Failure> {
    // A reconnect would leave a gap in what is sent or repeat what is printed, and a script could not tell.
    let mut config = Config::new().max_reconnects(0).spring_relay(args.spring_relay);
    if let Some(vhost) = &args.vhost {
        config = config.host(vhost);
    }
    let mut builder = Client::builder([&args.url]).config(config);
    if let Some(path) = &args.ca_file {
        builder = builder.root_certificates(read(path)?);
    }
    if let Some(path) = &args.identity {
        let pem = read(path)?;
        builder = builder.client_certificate(pem.clone(), pem);
    }
    if args.trace {
        builder = builder.observe_frames(|direction, frame| terminal::trace("", direction, frame));
    }
    Ok(builder.connect().await?)
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    fs::read(path).map_err(|error| Failure::new(Code::Usage, format_args!("cannot read {}: {error}", path.display())))
}
