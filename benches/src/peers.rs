//! The other crates, driven as tokio-util drives a codec.

use std::fmt::Debug;
use std::hint::black_box;

use async_stomp::FromServer;
use async_stomp::client::ClientCodec;
use bytes::BytesMut;
use iridium_stomp::{Frame, StompCodec, StompItem};
use tokio_util::codec::{Decoder, Encoder};

pub const IRIDIUM: &str = "iridium-stomp";
pub const ASYNC_STOMP: &str = "async-stomp";

#[derive(Default)]
pub struct Buffers {
    input: BytesMut,
    pub output: BytesMut,
}

impl Buffers {
    fn feed<D: Decoder<Error: Debug>>(
        &mut self,
        mut codec: D,
        input: &[u8],
        read: usize,
        mut handle: impl FnMut(&D::Item, &mut BytesMut) -> u64,
    ) -> u64 {
        let mut checksum = 0;
        for bytes in input.chunks(read) {
            self.input.extend_from_slice(bytes);
            while let Some(item) = codec.decode(&mut self.input).unwrap() {
                checksum += handle(black_box(&item), &mut self.output);
            }
            self.drain();
        }
        checksum
    }

    pub fn drain(&mut self) {
        black_box(&self.output[..]);
        self.output.clear();
    }

    pub fn iridium_with(
        &mut self,
        input: &[u8],
        read: usize,
        mut handle: impl FnMut(&Frame, &mut BytesMut) -> u64,
    ) -> u64 {
        self.feed(StompCodec::new(), input, read, |item, output| match item {
            StompItem::Frame(frame) => handle(frame, output),
            StompItem::Heartbeat => 0,
        })
    }

    /// Reads the body's length and the headers `names`.
    pub fn iridium<const N: usize>(&mut self, input: &[u8], read: usize, names: [&str; N]) -> u64 {
        self.iridium_with(input, read, |frame, _| {
            (1 + frame.body.len() + names.iter().filter_map(|name| black_box(frame.get_header(name))).count()) as u64
        })
    }

    pub fn async_stomp(&mut self, input: &[u8], read: usize) -> u64 {
        self.feed(ClientCodec::new(), input, read, |message, _| match &message.content {
            FromServer::Message { body, destination, message_id, .. } => {
                (1 + body.as_ref().map_or(0, Vec::len) + black_box([destination, message_id]).len()) as u64
            }
            _ => 0,
        })
    }
}

pub fn iridium_encode(frame: Frame, output: &mut BytesMut) {
    StompCodec::new().encode(StompItem::Frame(frame), output).unwrap();
}
