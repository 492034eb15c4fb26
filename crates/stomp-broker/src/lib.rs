//! An in-memory STOMP broker to embed.
