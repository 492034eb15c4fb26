//! A user's queue, whose messages go to each of the user's subscriptions.
//!
//! Those read a topic of the queue's name, or a pattern. The queue lends them a message as soon as one of them can
//! take it. The first to consume its copy ends the loan, and if none does, the message returns to the queue.

use std::collections::hash_map;
use std::ops::Bound;
use std::sync::Arc;

use super::consumer::ConsumerKey;
use super::queues::Role;
use super::{Channels, Obstacle};
use crate::patterns::literal_start;
use crate::queue::{Entry, Reach};

impl Channels {
    pub(super) fn lend(&mut self, queue: usize) {
        let name = self.queues[queue].name.clone();
        let topics = self.topics_for(&name);
        let readers = Vec::from_iter(self.readers_of(&topics));
        while !self.queues[queue].messages.is_empty() && readers.iter().any(|&key| self.wants_more(key)) {
            let entry = self.queues[queue].messages.pop().expect("the queue is not empty");
            self.loans.insert(entry.id, Loan { copies: readers.len(), was_delivered: false });
            readers.iter().for_each(|&key| self.hand_to(key, Entry { reach: Reach::Lent, ..entry.clone() }));
        }
        if !self.queues[queue].messages.is_empty() {
            for topic in topics {
                let first = &mut self.topics[topic].first_backlog;
                *first = first.take().filter(|first| *first < name).or_else(|| Some(name.clone()));
            }
        }
    }

    /// Lets a consumer take what waits in the queues that its topic stands for.
    pub(super) fn borrow(&mut self, key: ConsumerKey) {
        let topic = self.consumers[key].reader().topic;
        while let Some(from) = self.topics[topic].first_backlog.clone()
            && self.wants_more(key)
        {
            let start = literal_start(&self.topics[topic].name);
            let names = self.private_queues.range::<str, _>((Bound::Included(&*from), Bound::Unbounded));
            let found =
                names.take_while(|name| name.starts_with(start)).find(|name| self.topics_for(name).contains(&topic));
            let queue = found.map(|name| self.queue_keys[name]);
            self.topics[topic].first_backlog = found.map(Arc::clone);
            queue.into_iter().for_each(|queue| self.dispatch(queue));
        }
    }

    /// Whether a message would be dealt to it at once. If only its client lacks room, it is asked again next turn.
    fn wants_more(&mut self, key: ConsumerKey) -> bool {
        let consumer = &mut self.consumers[key];
        let (session, reader) = (&mut self.sessions.all[consumer.client], consumer.reader());
        if reader.cursor != self.topics[reader.topic].log.end() || !reader.returned.is_empty() || consumer.credit == 0 {
            return false;
        }
        let has_room = session.has_room_for(consumer, self.memory.queue_limit);
        if !has_room {
            session.miss(key, consumer);
        }
        has_room
    }

    /// Notes that a subscription has consumed its copy of a message.
    pub(super) fn end_loan(&mut self, copy: &Entry) {
        if copy.reach == Reach::Lent {
            self.loans.remove(&copy.id);
            self.note_cleared(Obstacle::Storage);
        }
    }

    /// Takes back a copy that was not consumed. If it was the last, this gives the queue that has it again.
    pub(super) fn take_back(&mut self, copy: Entry) -> Option<usize> {
        let hash_map::Entry::Occupied(mut loan) = self.loans.entry(copy.id) else { return None };
        loan.get_mut().copies -= 1;
        loan.get_mut().was_delivered |= copy.was_delivered;
        if loan.get().copies != 0 {
            return None;
        }
        let was_delivered = loan.remove().was_delivered;
        let queue = self.open_queue(&copy.message.destination, Role::Private);
        self.queues[queue].messages.insert(Entry { was_delivered, reach: Reach::Shared, ..copy });
        Some(queue)
    }
}

pub(super) struct Loan {
    copies: usize,
    was_delivered: bool,
}
