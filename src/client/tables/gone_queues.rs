//! Queues that the broker has said are gone. It would confirm each send to one, and drop it.

use alloc::{string::String, vec::Vec};

use crate::client::brokers::Profile;
use crate::connection::{Error, fingerprint, hash};

#[derive(Default)]
pub(crate) struct GoneQueues(Vec<Gone>);

struct Gone {
    name: String,
    /// The broker declares a queue only once in a session, so only a later one can bring it back.
    is_of_this_session: bool,
}

/// Stands for a queue in the record of a send. A collision only puts another send in doubt.
#[inline]
pub(crate) fn mark_of(name: impl AsRef<[u8]>) -> u32 {
    hash(fingerprint(name.as_ref())) | 1
}

impl GoneQueues {
    pub(crate) fn note_gone(&mut self, name: &str, remembered: usize) {
        self.note_present(name);
        self.0.push(Gone { name: name.into(), is_of_this_session: true });
        if self.0.len() > remembered {
            self.0.remove(0);
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn note_session(&mut self) {
        self.0.iter_mut().for_each(|gone| gone.is_of_this_session = false);
    }

    #[inline]
    pub(crate) fn check_send(&self, profile: &Profile, destination: &str, name: &str) -> Result<(), Error> {
        let declares = || profile.destinations.queues.is_some_and(|all| destination.starts_with(all.declaring_prefix));
        let stays_gone = |gone: &Gone| gone.is_of_this_session || !declares();
        if self.0.iter().any(|gone| gone.name == name && stays_gone(gone)) { Err(Error::QueueGone) } else { Ok(()) }
    }

    /// A subscription to the queue was accepted, or a send is about to declare it.
    #[inline]
    pub(crate) fn note_present(&mut self, name: &str) {
        if let Some(position) = self.0.iter().position(|gone| gone.name == name) {
            self.0.remove(position);
        }
    }
}
