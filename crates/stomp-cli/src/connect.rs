//! From the command line to a client.

use std::fs;
use std::path::Path;

use stomp_tokio::{Client, Config};

use crate::args::{BrokerArgs, header};
use crate::failure::{Code, Failure};
use crate::terminal;

/// A reconnect would leave a gap in what is sent or repeat what is printed, and a script could not tell.
pub async fn connect(args: &BrokerArgs) -> Result<Client, Failure> {
    connect_with(args, Config::new().max_reconnects(0)).await
}

pub async fn connect_with(args: &BrokerArgs, config: Config) -> Result<Client, Failure> {
    let mut config = args.vhost.iter().fold(config.spring_relay(args.spring_relay), Config::host);
    if args.no_host {
        config = config.without_host();
    }
    for text in &args.connect_headers {
        let (name, value) = secret_header(text)?;
        config = config.header(name, value);
    }
    let mut builder = Client::builder([&args.url]).config(args.client_id.iter().fold(config, Config::client_id));
    for text in &args.http_headers {
        let (name, value) = secret_header(text)?;
        builder = builder.http_header(name, value);
    }
    if let Some(path) = &args.ca_file {
        builder = builder.root_certificates(read(path)?);
    }
    if let Some(path) = &args.identity {
        let pem = read(path)?;
        builder = builder.client_certificate(pem.clone(), pem);
        if let Some(passphrase) = &args.identity_passphrase {
            builder = builder.client_key_passphrase(&**passphrase);
        }
    }
    if let Some(name) = &args.server_name {
        builder = builder.server_name(name);
    }
    if args.trace {
        builder = builder.observe_frames(|direction, frame| terminal::trace("", direction, frame));
    }
    Ok(builder.connect().await?)
}

/// It is parsed here, since clap would repeat a faulty value in its error.
fn secret_header(text: &str) -> Result<(String, String), Failure> {
    header(text).map_err(|fault| Failure::new(Code::Usage, fault))
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    fs::read(path).map_err(|error| Failure::new(Code::Usage, format_args!("cannot read {}: {error}", path.display())))
}
