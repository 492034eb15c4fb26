//! Refuses a look into a queue that would drop its messages after too many.

use stomp_proto::client::LookProbe;
use stomp_tokio::{Broker, ErrorKind};

use crate::args::{BrokerArgs, ListenArgs};
use crate::connect::connect;
use crate::failure::{Code, Failure};

pub async fn check(connection: &BrokerArgs, broker: Broker, args: &ListenArgs) -> Result<(), Failure> {
    let header = |name: &str| args.source.headers.iter().find(|(other, _)| other == name).map(|(_, value)| &**value);
    for destination in &args.destinations {
        let evidence = match broker.look_probe(destination, header) {
            LookProbe::Harmless => continue,
            LookProbe::Subscribe { destination, header } => match probe(connection, broker, destination, header).await?
            {
                Some(words) => format!(" (asked for its kind, the broker said: {words})"),
                None => continue,
            },
            _ => String::new(),
        };
        let text = format_args!(
            "a look at {destination} may count toward its delivery limit, past which the broker drops its messages: \
             pass --force to look all the same{evidence}"
        );
        return Err(Failure::new(Code::Usage, text));
    }
    Ok(())
}

/// The broker's words, unless they show that a look is harmless.
async fn probe(
    connection: &BrokerArgs,
    broker: Broker,
    destination: String,
    (name, value): (&str, &str),
) -> Result<Option<String>, Failure> {
    let client = connect(connection).await?;
    let answer = client.subscribe(destination).prefetch(1).header(name, value).await.map(drop);
    // The broker closes this connection after a refusal.
    _ = client.shutdown().await;
    let Err(error) = answer else { return Ok(None) };
    match error.frame().filter(|_| error.kind() == ErrorKind::Refused) {
        Some(refusal) => Ok((!broker.is_look_harmless(refusal)).then(|| refusal.summary().to_string())),
        None => Err(error.into()),
    }
}
