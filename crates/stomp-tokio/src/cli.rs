//! What the two programs share.

use std::env;

use anyhow::{Result, bail};
use stomp_proto::client::Config;

use crate::{Endpoint, Reconnecting};

/// Starts logging, and returns the client and the destination that the command line names.
pub fn start(program: &str) -> Result<(Reconnecting, String)> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let Ok([url, destination]) = <[String; 2]>::try_from(Vec::from_iter(env::args().skip(1))) else {
        bail!("usage: {program} URL DESTINATION, as in: {program} tcp://localhost:61613 /queue/jobs");
    };
    // Not arguments, which every user of the machine can read.
    let [login, passcode] = ["STOMP_LOGIN", "STOMP_PASSCODE"].map(|name| env::var(name).unwrap_or("guest".into()));
    Ok((Reconnecting::new(Endpoint::new(&url)?, Config::new().credentials(login, passcode))?, destination))
}
