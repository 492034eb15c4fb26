//! The `stomp` command.
#![forbid(unsafe_code)]

mod args;
mod bench;
mod connect;
mod failure;
mod gaps;
mod input;
mod interrupt;
mod json;
mod listen;
mod look;
mod output;
mod send;
mod serve;
mod source;
mod terminal;
mod transfer;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::interrupt::Interrupt;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::report(&failure.text);
            ExitCode::from(failure.code as u8)
        }
    }
}

fn run(cli: Cli) -> Result<(), Failure> {
    // Output is written on this thread. The client's task has another, so a stuck pipe stops no heart-beat.
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Failure::local("cannot start", error))?;
    let result = runtime.block_on(dispatch(cli));
    // A read of standard input may still be waiting, and cannot be cancelled.
    runtime.shutdown_background();
    result
}

async fn dispatch(Cli { broker, command }: Cli) -> Result<(), Failure> {
    match command {
        Command::Send(args) => send::send(&broker, args, &Interrupt::catch()?).await,
        Command::Request(args) => send::request(&broker, args).await,
        Command::Listen(args) => listen::listen(&broker, args, &Interrupt::catch()?).await,
        Command::Move(args) => transfer::transfer(&broker, args, &Interrupt::catch()?).await,
        Command::RemoveDurable { topic, name } => {
            let client = connect::connect(&broker).await?;
            let removed = client.remove_durable(topic, name).await;
            // The outcome is known by now, however the connection ends.
            _ = client.shutdown().await;
            Ok(removed?)
        }
        Command::Serve(args) => serve::serve(args, broker.trace).await,
        Command::Bench(args) => bench::bench(&broker, args).await,
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "stomp", &mut script);
            io::stdout().write_all(&script).map_err(Failure::output)
        }
    }
}
