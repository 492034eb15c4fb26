//! Several URLs in one string: a list with commas, or ActiveMQ's `failover:(a,b)?options`.
//!
//! No error quotes the text, since any part of it may be a passcode or a token.

use rand::seq::SliceRandom;

use super::failover::{FailoverOptions, Reconnects};
use crate::{Endpoint, Error};

/// What the URLs of a builder say.
#[derive(Default)]
pub(crate) struct UrlList {
    /// In the order in which to try them.
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) reconnects: Reconnects,
}

impl UrlList {
    pub(crate) fn parse(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut list = Self::default();
        texts.into_iter().try_for_each(|text| list.add(text.as_ref().trim()))?;
        Ok(list)
    }

    fn add(&mut self, text: &str) -> Result<(), Error> {
        let Some((_, rest)) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("failover")) else {
            self.endpoints.extend(endpoints(text, false)?);
            return Ok(());
        };
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (mut endpoints, query) = match rest.strip_prefix('(') {
            Some(rest) => {
                // The last one, since a passcode may hold another.
                let parts = rest.rsplit_once(')').filter(|(_, after)| after.is_empty() || after.starts_with('?'));
                let (urls, after) =
                    parts.ok_or_else(|| Error::invalid("a failover URL has the form failover:(URL,URL)?OPTIONS"))?;
                (endpoints(urls, true)?, after.trim_start_matches('?'))
            }
            None => (endpoints(rest, false)?, ""),
        };
        let options = FailoverOptions::parse(query)?;
        if options.is_random {
            endpoints.shuffle(&mut rand::rng());
        }
        if options.reconnects != Reconnects::default() {
            if self.reconnects != Reconnects::default() {
                return Err(Error::invalid("only one failover URL can have options for reconnecting"));
            }
            self.reconnects = options.reconnects;
        }
        self.endpoints.extend(endpoints);
        Ok(())
    }
}

fn endpoints(list: &str, is_in_brackets: bool) -> Result<Vec<Endpoint>, Error> {
    let urls = split(list);
    for (index, url) in urls[..urls.len() - 1].iter().enumerate() {
        // The comma and what follows could be the rest of a token, or of a passcode that starts like a port.
        if !is_in_brackets && url.contains('?') {
            return Err(Error::invalid(
                "a comma after a URL's query is unclear: write the list as failover:(URL,URL), or the comma as %2C",
            ));
        }
        let is_before_login = urls[index + 1..].iter().any(|later| later.contains('@'));
        if is_before_login && !url.contains('@') && url.matches(':').count() > 1 {
            return Err(Error::invalid(
                "a URL with a port and no login, before one with a login, reads as the start of a passcode: \
                 give each URL of the list its login, and percent-encode any / in a passcode",
            ));
        }
    }
    urls.into_iter().map(|url| Endpoint::for_client(url.trim())).collect()
}

/// Only a comma before `scheme://` separates, so a passcode or a token can hold any other.
fn split(list: &str) -> Vec<&str> {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let (mut urls, mut start) = (Vec::new(), 0);
    for (comma, _) in list.match_indices(',') {
        if list[comma + 1..].trim_start().trim_start_matches(is_in_scheme).starts_with("://") {
            urls.push(&list[start..comma]);
            start = comma + 1;
        }
    }
    urls.push(&list[start..]);
    urls
}
