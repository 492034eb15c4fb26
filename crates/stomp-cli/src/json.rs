//! A message as a line of JSON. People keep these lines, so every later release has to read each
//! version whole: `docs/cli.md` defines them, and `tests/fixtures` has a file of each.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stomp_proto::bytes::Bytes;
use stomp_proto::{Command, Decoder, Frame, Limits, Version, encode};

const VERSION: u64 = 1;

/// Unknown fields are refused, since a misspelt or a newer one would otherwise be lost unnoticed.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with a body")]
struct Record<'a> {
    /// A line that someone typed may leave it out.
    version: Option<u64>,
    #[serde(default)]
    headers: Headers<'a>,
    /// The headers whose name or value is not UTF-8, with both in base64.
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    headers_base64: Headers<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

/// Appends the line, without its end.
pub fn write(message: &Frame, out: &mut Vec<u8>) {
    let (mut headers, mut headers_base64) = (Headers::default(), Headers::default());
    let mut seen = HashSet::with_capacity(16);
    // Of the headers with one name only the first counts, in STOMP.
    for (name, value) in message.headers().filter(|(name, _)| seen.insert(name.to_bytes())) {
        match (name.to_str(), value.to_str()) {
            (Ok(name), Ok(value)) => headers.0.push((name, value)),
            _ => headers_base64.0.push([name, value].map(|text| BASE64_STANDARD.encode(text.to_bytes()).into()).into()),
        }
    }
    let body = str::from_utf8(message.body()).ok().map(Cow::Borrowed);
    let body_base64 = body.is_none().then(|| BASE64_STANDARD.encode(message.body()));
    let record = Record { version: Some(VERSION), headers, headers_base64, body, body_base64 };
    serde_json::to_writer(out, &record).expect("text goes into a vector");
}

/// A message to send again.
pub struct Saved {
    /// Its headers, for `forward`, which knows those that belonged to the delivery.
    pub head: Frame,
    pub body: Bytes,
    /// A JMS broker tells a text message from a binary one by this.
    pub has_content_length: bool,
    /// Whether it has headers that no SEND can carry.
    pub has_unsendable_headers: bool,
}

/// The error completes the sentence "line 7 ...".
pub fn read(line: &[u8]) -> Result<Saved, String> {
    let record = parse(line)?;
    let has = |name: &str| record.headers.0.iter().any(|(other, _)| other == name);
    let has_content_length = has("content-length") || !has("message-id") || record.body.is_none();
    let body = match (record.body, record.body_base64) {
        (Some(text), None) => text.into_owned().into_bytes(),
        (None, Some(code)) => {
            BASE64_STANDARD.decode(code).map_err(|error| format!("has a bad body_base64: {error}"))?
        }
        _ => return Err("needs either \"body\" or \"body_base64\"".into()),
    };
    let (mut headers, mut has_unsendable_headers) = (record.headers.0, !record.headers_base64.is_empty());
    let head = to_frame(&headers).or_else(|| {
        has_unsendable_headers = true;
        headers.retain(|header| to_frame(std::slice::from_ref(header)).is_some());
        to_frame(&headers)
    });
    let head = head.ok_or("has headers that cannot be sent")?;
    Ok(Saved { head, body: body.into(), has_content_length, has_unsendable_headers })
}

fn parse(line: &[u8]) -> Result<Record<'static>, String> {
    #[derive(Deserialize)]
    struct AnyVersion {
        version: Option<u64>,
    }

    // serde would read an array as the fields in their order.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("is not a JSON object; each message has to be one, on a line of its own".into());
    }
    let record = serde_json::from_slice::<Record<'_>>(line);
    let version = match &record {
        Ok(record) => record.version,
        Err(_) => serde_json::from_slice(line).ok().and_then(|any: AnyVersion| any.version),
    };
    if let Some(version) = version.filter(|&version| version != VERSION) {
        return Err(format!("has version {version} of the format, and this release reads only {VERSION}"));
    }
    record.map_err(|error| {
        format!("is not a message: {}", error.to_string().replace(" at line 1 column ", " at column "))
    })
}

fn to_frame(headers: &[Header<'_>]) -> Option<Frame> {
    let mut bytes = Vec::new();
    let written = encode(&mut bytes, Command::Message, Version::V1_2, b"", |writer| {
        headers.iter().for_each(|(name, value)| _ = writer.header(name, value));
    });
    written.ok()?;
    let mut decoder = Decoder::new(Limits { max_head: usize::MAX, max_body: 0 });
    decoder.feed(&bytes);
    decoder.next_frame().ok()?
}

type Header<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A JSON object that keeps its order.
#[derive(Default)]
struct Headers<'a>(Vec<Header<'a>>);

impl Headers<'_> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Headers<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Headers<'_> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of headers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(header) = map.next_entry()? {
            self.0.push(header);
        }
        Ok(self)
    }
}
