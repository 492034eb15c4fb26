//! Lets a caller that keeps the router behind a lock parse and encode without holding it.

use std::collections::VecDeque;

use stomp_proto::{Connection, Server};

use super::{ClientId, Router};
use crate::session::Batch;

/// The clients that a caller has made due for a turn, and that no other caller is to wake before it has finished.
#[derive(Default)]
pub(crate) struct HeldWakes(VecDeque<usize>);

impl Router {
    /// From now on the caller ends each of the client's turns with [`take_batch`](Self::take_batch).
    pub(crate) fn leave_batches_to_caller(&mut self, client: ClientId) {
        self.session(client.slot).takes_batches = true;
    }

    /// What was dealt to the client. Write it, and unless it [is spent](Batch::is_spent), give it to
    /// [`finish_batch`](Self::finish_batch) before the connection transmits.
    pub(crate) fn take_batch(&mut self, client: ClientId) -> Option<Batch> {
        self.take_outbox(client.slot)
    }

    pub(crate) fn finish_batch(&mut self, client: ClientId, connection: &mut Connection<Server>, batch: &mut Batch) {
        if self.session(client.slot).is_ending {
            // Its deliveries were queued again meanwhile, and the ERROR takes them back out of its output.
            self.write_answer(client.slot, connection);
        } else {
            self.note_batch(client.slot, batch);
        }
        self.relieve();
    }

    /// Takes the client's batch as sent, if it then needs no turn when its output has left, and says whether it did.
    /// It still needs one if its connection grows, or some of the output stays behind.
    pub(crate) fn put_to_rest(&mut self, client: ClientId) -> bool {
        let session = self.session(client.slot);
        let can_rest = session.unsent.is_empty()
            && session.missed.is_empty()
            && !session.is_batch_full()
            && session.buffers.stuck_since.is_none()
            && !session.is_ending;
        if can_rest {
            session.copies.pending = 0;
        }
        can_rest
    }

    pub(crate) fn hold_wakes(&mut self, held: &mut HeldWakes) {
        held.0.append(self.channels.sessions.line());
    }

    pub(crate) fn release_wakes(&mut self, held: &mut HeldWakes) {
        self.channels.sessions.line().append(&mut held.0);
    }
}

#[cfg(test)]
mod tests {
    use stomp_proto::server::{Event, Message};
    use stomp_proto::{Connection, Options, Server, Timestamp};

    use super::{ClientId, Router};
    use crate::{Audience, User};

    fn run(router: &mut Router, client: ClientId, connection: &mut Connection<Server>) -> String {
        router.turn(client, connection, Timestamp::default());
        while let Some(event) = connection.poll_event() {
            match event {
                Event::Connect(_) => router.accept(client, connection, User::Anonymous),
                event => router.handle(client, connection, event, Timestamp::default()),
            }
        }
        String::from_utf8(std::iter::from_fn(|| connection.poll_transmit()).flatten().collect()).unwrap()
    }

    #[test]
    fn a_batch_whose_client_is_dismissed_meanwhile_is_queued_again_and_not_sent() {
        for mode in ["auto", "client-individual"] {
            let (mut router, mut connection) = (Router::default(), Connection::server(Router::connection_config()));
            let client = router.add_client();
            router.leave_batches_to_caller(client);
            let input =
                format!("CONNECT\naccept-version:1.2\n\n\0SUBSCRIBE\nid:0\ndestination:/queue/a\nack:{mode}\n\n\0");
            connection.receive_bytes(input.as_bytes());
            run(&mut router, client, &mut connection);
            let message = Message::new("/queue/a", "job", &Options::new()).unwrap();
            assert_eq!(router.publish(&Audience::Subscribers, &message, Timestamp::default()), Ok(0).into());

            let mut batch = router.take_batch(client).unwrap();
            router.dismiss_clients("go away");
            assert!(batch.write(&mut connection) && !batch.is_spent());
            router.finish_batch(client, &mut connection, &mut batch);

            let output = String::from_utf8(connection.poll_transmit().unwrap().into()).unwrap();
            let output = output + &run(&mut router, client, &mut connection);
            assert!(output.starts_with("ERROR") && !output.contains("job"), "{output}");
            router.remove_client(client);
            assert_eq!((router.depth("/queue/a"), router.unacked("/queue/a")), (1, 0));
        }
    }
}
