/// The largest frame that a parser accepts.
///
/// EOLs between frames count toward neither limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Limits {
    /// Bytes from the command through the blank line. 1 MiB by default.
    pub max_head: usize,
    /// Bytes of body, without the NUL. 128 MiB by default.
    pub max_body: usize,
}

impl Default for Limits {
    fn default() -> Self {
        // Above what ActiveMQ passes on (100 MiB), so that no message stops a consumer for good.
        Self { max_head: 1 << 20, max_body: 128 << 20 }
    }
}
