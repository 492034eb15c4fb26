//! A whole service on one client: it places orders, prices them by request, bills them in a transaction, and prints
//! the invoices. It fails over between brokers, reads its token anew for each attempt, and stops on SIGTERM.
//!
//! `cargo run --example order_service -- NAME ORDERS LOGIN TOKEN_FILE URL...`

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use stomp_tokio::{BoxError, Client, Error, Message};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [name, orders, login, token_file, urls @ ..] = &arguments[..] else {
        return Err("usage: order_service NAME ORDERS LOGIN TOKEN_FILE URL...".into());
    };
    let secrets = (login.clone(), token_file.clone());
    let builder = Client::builder(urls).before_connect(move |attempt| {
        let (login, token_file) = secrets.clone();
        async move { Ok(attempt.credentials(login, tokio::fs::read_to_string(token_file).await?.trim())) }
    });
    let service = Service { client: builder.connect_lazily()?, name: name.clone() };
    // Every call is safe to cancel: what is not acked stays with the broker.
    tokio::select! {
        biased;
        result = terminated() => result?,
        result = service.run(orders.parse()?) => result?,
    }
    Ok(service.client.shutdown().await?)
}

struct Service {
    client: Client,
    name: String,
}

impl Service {
    async fn run(&self, orders: u32) -> Result<(), Error> {
        tokio::try_join!(
            stream::iter(0..orders).map(Ok).try_for_each_concurrent(64, |number| self.place(number)),
            self.consume("prices", Self::price),
            self.consume("orders", Self::bill),
            self.consume("invoices", Self::print),
        )
        .map(drop)
    }

    async fn consume(
        &self,
        queue: &str,
        handle: impl AsyncFn(&Self, &Message) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let handle = async |message: Message| {
            // An expired message comes again by itself.
            while !message.is_expired()
                && let Err(error) = handle(self, &message).await
            {
                tracing::warn!("trying again: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        };
        self.client.subscribe(self.queue(queue)).await?.try_for_each_concurrent(16, handle).await
    }

    async fn place(&self, number: u32) -> Result<(), Error> {
        self.client.send(self.queue("orders"), format!("order {number}")).retry(5).await
    }

    async fn price(&self, request: &Message) -> Result<(), Error> {
        // Whoever asked may be gone, and asks again if not.
        if let Err(error) = request.reply(request.body().len().to_string()).await {
            tracing::warn!("a price was not delivered: {error}");
        }
        request.ack().await.map(drop)
    }

    async fn bill(&self, order: &Message) -> Result<(), Error> {
        let price = self.client.request(self.queue("prices"), order.body()).timeout(Duration::from_secs(10)).await?;
        let transaction = self.client.begin().await?;
        transaction.send(self.queue("invoices"), [order.body(), b" costs ", price.body()].concat()).await?;
        transaction.ack(order).await?;
        transaction.commit().await
    }

    async fn print(&self, invoice: &Message) -> Result<(), Error> {
        println!("{}", String::from_utf8_lossy(invoice.body()));
        invoice.ack().await.map(drop)
    }

    fn queue(&self, purpose: &str) -> String {
        format!("/queue/{}.{purpose}", self.name)
    }
}

async fn terminated() -> std::io::Result<()> {
    #[cfg(unix)]
    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?.recv().await;
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await?;
    Ok(())
}
