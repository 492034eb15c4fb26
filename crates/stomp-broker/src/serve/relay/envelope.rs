//! How a message travels on the relay's topic.
//!
//! A real broker closes the shared connection over an odd, long or numerous header. So nothing of a client's is in
//! one, apart from the two names, which are percent-encoded and bounded.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use stomp_proto::server::Message;
use stomp_proto::{Decoder, Frame, Limits, Options, Version};

use super::numbering::Stamp;
use crate::Audience;
use crate::destination::{MAX_LEN, name_in};
use crate::rules::percent_decoded;

// With underscores, since the name of a JMS property has to be a Java identifier.
const DESTINATION: &str = "gateway_destination";
const USER: &str = "gateway_user";
const FORMAT: &str = "gateway_format";
const STAMP: &str = "gateway_stamp";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'@');

/// A SEND to the relay's topic, but for its stamp.
#[derive(Default)]
pub(super) struct Envelope {
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
}

impl Envelope {
    pub(super) fn seal(audience: &Audience, message: &Message) -> Result<Self, String> {
        let encode = |text: &str| utf8_percent_encode(text, ENCODED).to_string();
        let mut headers = vec![(DESTINATION, encode(&name_in(message))), (FORMAT, "frame".into())];
        if let Audience::User(user) = audience {
            // Brokers differ on an empty header, and without one the message would be for everyone.
            if !(1..=MAX_LEN).contains(&user.len()) {
                return Err(format!("the relay needs a user's name to have 1 to {MAX_LEN} bytes"));
            }
            headers.push((USER, encode(user)));
        }
        let mut body = Vec::new();
        message.encode(Version::V1_2, &mut body).map_err(|error| error.to_string())?;
        Ok(Self { headers, body })
    }

    pub(super) fn stamped(mut self, stamp: &Stamp) -> Self {
        let Stamp { instance, session, earlier, number } = stamp;
        self.headers.push((STAMP, format!("{instance}.{session}.{earlier}.{number}")));
        self
    }
}

/// `None` for another service's message.
pub(super) fn stamp_of(envelope: &Frame) -> Option<Stamp> {
    let text = envelope.header(STAMP)?.to_string();
    let mut numbers = text.split('.').map(|number| number.parse().ok());
    let mut next = || numbers.next().flatten();
    Some(Stamp { instance: next()?, session: next()?, earlier: next()?, number: next()? })
}

/// Whether it only repeats its sender's last number.
pub(super) fn is_beat(envelope: &Frame) -> bool {
    envelope.header(DESTINATION).is_none() && envelope.header(STAMP).is_some()
}

pub(super) fn open(envelope: &Frame) -> Result<(Audience, Message), String> {
    let decoded = |name| {
        let decode = |text: stomp_proto::Text<'_>| Some(percent_decoded(&text.to_str().ok()?)?.into_owned());
        envelope.header(name).map(|text| decode(text).ok_or(format!("its {name} is not UTF-8"))).transpose()
    };
    let destination = decoded(DESTINATION)?.ok_or(format!("it has no {DESTINATION} header"))?;
    let audience = decoded(USER)?.map_or(Audience::Subscribers, Audience::User);
    let message = if envelope.header(FORMAT).is_some_and(|format| format == "frame") {
        let mut decoder = Decoder::new(Limits { max_head: usize::MAX, max_body: envelope.body().len() });
        decoder.set_version(Version::V1_2);
        decoder.feed(envelope.body());
        let frame = decoder.next_frame().map_err(|error| error.to_string())?.ok_or("its body is no whole frame")?;
        Message::new(&destination, frame.body(), &Options::new().forward(&frame))
    } else {
        let content_type = envelope.header("content-type").map(|text| text.to_string());
        let options =
            content_type.into_iter().fold(Options::new(), |options, value| options.header("content-type", value));
        Message::new(&destination, envelope.body(), &options)
    };
    Ok((audience, message.map_err(|error| error.to_string())?))
}
