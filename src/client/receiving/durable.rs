//! Removing a durable subscription.

use alloc::{boxed::Box, vec::Vec};

use crate::client::brokers::DurableName;
use crate::client::commands::Id;
use crate::client::events::{EndReason, Event};
use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::connection::{Connection, Error, Headers, NO_OPTIONS, Options, SubscriptionId};
use crate::wire::{Command, Writer};

const REMOVAL_ID: &str = "removing-durable";

impl Connection<Client> {
    /// Removes a [durable subscription](Options::durable) with its backlog. Ask for a receipt to know that it is gone;
    /// that is also `Confirmed` if there was none.
    ///
    /// If it is subscribed on this connection, that subscription ends with [`EndReason::Removed`].
    pub fn remove_durable(&mut self, topic: &str, name: &str, options: &Options<'_>) -> Result<(), Error> {
        self.link.state.check_open()?;
        let (mut headers, role) = (self.checked_headers(Command::Unsubscribe, options)?, &self.role);
        let durable = DurableName::new(role.settings.addressee(Some(role.profile), topic), name)?;
        let removal = durable.removal(role.profile.broker, role.version, &mut headers)?;
        Writer::check(Command::Unsubscribe, self.link.dialect, &|writer| headers.write(writer))?;
        if role.subscriptions.find_id(REMOVAL_ID).is_some_and(|slot| !role.subscriptions.table[slot].has_ended()) {
            return Err(Error::SubscriptionIdInUse);
        }

        // ActiveMQ removes none that is subscribed.
        for (subscription, id) in self.subscriptions_with(removal.name_header, headers.get(removal.name_header)) {
            self.unsubscribe_id(&id, &NO_OPTIONS)?;
            self.events.push_back(Event::SubscriptionEnded { subscription, reason: EndReason::Removed });
        }
        if let Some(topic) = removal.topic {
            let destination = Headers(Vec::from([("destination".into(), topic.into())]));
            self.queue_command(Command::Subscribe, Id::Subscription(REMOVAL_ID), &destination, None);
        }
        let receipt = Some((options.receipt, Purpose::Removal));
        self.queue_command(Command::Unsubscribe, Id::Subscription(REMOVAL_ID), &headers, receipt);
        self.role.tracker.note_risk(self.written());
        Ok(())
    }

    fn subscriptions_with(&self, header: &str, value: Option<&str>) -> Vec<(SubscriptionId, Box<str>)> {
        let (table, owner) = (&self.role.subscriptions.table, self.link.owner);
        let slots = table.slots(self.role.subscriptions.live);
        let slots = slots.filter(|&slot| table[slot].is_live() && table[slot].headers.get(header) == value);
        slots.map(|slot| (SubscriptionId { owner, key: table.key(slot) }, table[slot].id.clone())).collect()
    }
}
