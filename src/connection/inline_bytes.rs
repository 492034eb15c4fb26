use core::ops::Deref;

/// Bytes that outlive their frame, in a place that is filled again and again.
/// Up to `N` are inline, and more go to an allocation that is used again.
#[derive(Default)]
pub(crate) struct InlineBytes<const N: usize>(
    #[cfg(not(stomp_small_code))] smallvec::SmallVec<[u8; N]>,
    #[cfg(stomp_small_code)] alloc::vec::Vec<u8>,
);

impl<const N: usize> InlineBytes<N> {
    #[inline]
    pub(crate) fn set(&mut self, bytes: &[u8]) {
        // Extending a SmallVec costs several times as much as this.
        #[cfg(not(stomp_small_code))]
        if bytes.len() <= N && !self.0.spilled() {
            self.0 = smallvec::SmallVec::from_buf_and_len([0; N], bytes.len());
            return self.0.copy_from_slice(bytes);
        }
        self.0.clear();
        self.0.extend_from_slice(bytes);
    }
}

impl<const N: usize> Deref for InlineBytes<N> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}
