//! Durable subscriptions. Each is a queue that gets a copy of its topic's messages, at its owner's expense.
//!
//! One that is full stops collecting, and its owner is told. If publishers had to wait for it instead,
//! anyone could block a topic for good by subscribing and leaving.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use stomp_proto::SubscriptionId;

use super::Channels;
use super::consumer::{ConsumerKey, Terms};
use super::queues::{Role, SharedQueue};
use crate::destination::User;
use crate::memory::{Account, Charge};
use crate::queue::Stored;

/// Each costs its topic's publishers time, and outlives the connection that made it.
const MAX_PER_USER: usize = 4096;
/// What one takes in the tables, which grow by doubling.
const DURABLE_SIZE: usize = 2 * (size_of::<Durable>() + size_of::<SharedQueue>()) + 512;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DurableName {
    pub(crate) client_id: Arc<str>,
    pub(crate) name: Arc<str>,
}

#[derive(Default)]
pub(super) struct Durables {
    /// By the key of its queue, as in the other tables.
    all: HashMap<usize, Durable>,
    by_owner: HashMap<User, HashMap<DurableName, usize>>,
    by_topic: HashMap<Arc<str>, Followers>,
}

#[derive(Default)]
struct Followers {
    collecting: BTreeSet<usize>,
    stopped: BTreeSet<usize>,
}

struct Durable {
    name: Arc<str>,
    account: Account,
    /// Some may have ended.
    consumers: Vec<ConsumerKey>,
    /// It has missed messages, and no SUBSCRIBE has been refused for that yet.
    owes_refusal: bool,
    _charge: Charge,
}

impl Durable {
    fn overflow(&self) -> String {
        format!(
            "the durable subscription '{:.100}' was full and has missed messages; subscribe again for those that it kept",
            self.name
        )
    }
}

impl Durables {
    /// The topics that have any.
    pub(super) fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_topic.keys()
    }

    pub(super) fn queues_of(&self, topic: &str) -> impl Iterator<Item = usize> {
        self.by_topic.get(topic).into_iter().flat_map(|all| all.collecting.iter().chain(&all.stopped).copied())
    }

    fn set_collecting(&mut self, topic: &Arc<str>, queue: usize, is_collecting: bool) {
        let Followers { collecting, stopped } = self.by_topic.entry(topic.clone()).or_default();
        let (from, to) = if is_collecting { (stopped, collecting) } else { (collecting, stopped) };
        from.remove(&queue);
        to.insert(queue);
    }
}

impl Channels {
    pub(crate) fn has_durables(&self, topic: &str) -> bool {
        !self.durables.by_topic.is_empty() && self.durables.by_topic.contains_key(topic)
    }

    /// Makes or resumes a durable subscription.
    pub(crate) fn subscribe_durably(
        &mut self,
        (name, topic): (DurableName, &str),
        client: usize,
        id: SubscriptionId,
        terms: Terms,
    ) -> Result<(), String> {
        let owner = self.owner(client);
        let found = self.durables.by_owner.get(&owner).and_then(|own| own.get(&name)).copied();
        let queue = match found.filter(|&queue| *self.queues[queue].name == *topic) {
            Some(queue) => queue,
            None => {
                self.remove_durable(client, &name);
                self.add_durable(client, name, topic)?
            }
        };
        let durable = self.durables.all.get_mut(&queue).expect("it was found or added");
        if std::mem::take(&mut durable.owes_refusal) {
            return Err(durable.overflow());
        }
        self.durables.set_collecting(&self.queues[queue].name, queue, true);
        let key = self.join_queue(queue, client, id, terms);
        let consumers = &mut self.durables.all.get_mut(&queue).expect("it was found or added").consumers;
        if consumers.len() >= 2 * self.queues[queue].subscriptions {
            consumers.retain(|&key| self.consumers.get(key).is_some());
        }
        consumers.push(key);
        Ok(())
    }

    /// Drops a durable subscription of the client's user with its backlog, if there is one.
    pub(crate) fn remove_durable(&mut self, client: usize, name: &DurableName) {
        let owner = self.owner(client);
        let Some(own) = self.durables.by_owner.get_mut(&owner) else { return };
        let Some(queue) = own.remove(name) else { return };
        if own.is_empty() {
            self.durables.by_owner.remove(&owner);
        }
        let topic = &self.queues[queue].name;
        if let Some(Followers { collecting, stopped }) = self.durables.by_topic.get_mut(topic) {
            collecting.remove(&queue);
            stopped.remove(&queue);
            if collecting.is_empty() && stopped.is_empty() {
                self.durables.by_topic.remove(topic);
            }
        }
        let durable = self.durables.all.remove(&queue).expect("the tables agree");
        let reason = format!("another connection has removed or changed the durable subscription '{:.100}'", name.name);
        self.dismiss(&durable.consumers, Some(client), &reason);
        self.queues[queue].role = Role::Removed;
        self.dispatch(queue);
    }

    /// Gives each durable subscription of the message's topic its copy.
    pub(crate) fn collect(&mut self, message: &Stored) {
        let Some(followers) = self.durables.by_topic.get(&message.destination) else { return };
        for queue in Vec::from_iter(followers.collecting.iter().copied()) {
            let (memory, account) = (&self.memory, &self.durables.all[&queue].account);
            let meter = if self.waiting_bytes(queue) >= memory.queue_limit {
                None
            } else if memory.can_store(account) {
                Some(&account.stored)
            } else {
                (self.is_flowing(queue) && memory.can_pass(account, message.size, false)).then_some(&account.passing)
            };
            match meter.map(|meter| message.copy(meter)) {
                Some(copy) => self.push_to_queue(queue, copy),
                None => self.stop_collecting(queue),
            }
        }
    }

    fn stop_collecting(&mut self, queue: usize) {
        self.durables.set_collecting(&self.queues[queue].name, queue, false);
        let durable = self.durables.all.get_mut(&queue).expect("the tables agree");
        durable.owes_refusal = true;
        let (consumers, reason) = (durable.consumers.clone(), durable.overflow());
        self.dismiss(&consumers, None, &reason);
    }

    fn add_durable(&mut self, client: usize, name: DurableName, topic: &str) -> Result<usize, String> {
        let (owner, account) = (self.owner(client), self.sessions.all[client].account.clone());
        if self.durables.by_owner.get(&owner).is_some_and(|own| own.len() >= MAX_PER_USER) {
            return Err(format!("this user is at the limit of {MAX_PER_USER} durable subscriptions"));
        }
        if !self.memory.can_store(&account) {
            return Err("this user's share of the memory is full".into());
        }
        let _charge = account.stored.charge(DURABLE_SIZE + topic.len() + name.client_id.len() + name.name.len());
        let queue = self.add_queue(topic.into(), Role::Durable);
        let durable = Durable { name: name.name.clone(), account, consumers: Vec::new(), owes_refusal: false, _charge };
        self.durables.all.insert(queue, durable);
        self.durables.by_owner.entry(owner).or_default().insert(name, queue);
        Ok(queue)
    }

    /// Subscribers that would hear nothing more have to be told.
    fn dismiss(&mut self, consumers: &[ConsumerKey], except: Option<usize>, reason: &str) {
        let clients = consumers.iter().filter_map(|&key| Some(self.consumers.get(key)?.client));
        self.dismissed.extend(clients.filter(|&client| Some(client) != except).map(|client| (client, reason.into())));
    }

    fn owner(&self, client: usize) -> User {
        self.sessions.all[client].user.clone().unwrap_or(User::Anonymous)
    }
}
