use core::time::Duration;

/// A point in time, in milliseconds since any origin that the caller picks and keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Timestamp(u64);

impl Timestamp {
    /// The time `millis` after the origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the origin.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is, or zero: the time to sleep until a deadline.
    pub const fn saturating_duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// `None` if that time never comes.
    #[cfg_attr(stomp_small_code, inline(never))]
    pub(crate) fn after(self, span: Millis) -> Option<Self> {
        self.0.checked_add(span.0.into()).filter(|_| span != Millis::FOREVER).map(Self)
    }

    #[cfg_attr(stomp_small_code, inline(never))]
    pub(crate) fn since(self, earlier: Self) -> Millis {
        Millis::saturating(self.0.saturating_sub(earlier.0))
    }
}

/// The time that has passed since the origin, such as `start.elapsed()`.
impl From<Duration> for Timestamp {
    fn from(elapsed: Duration) -> Self {
        Self(elapsed.as_secs().saturating_mul(1000).saturating_add(elapsed.subsec_millis().into()))
    }
}

/// A span of time. Anything from 49 days up is forever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millis(pub(crate) u32);

impl Millis {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const FOREVER: Self = Self(u32::MAX);

    pub(crate) fn saturating(millis: u64) -> Self {
        Self(millis.try_into().unwrap_or(u32::MAX))
    }
}

impl From<Duration> for Millis {
    /// Rounds up, since zero means "off" for a heart-beat.
    fn from(span: Duration) -> Self {
        let rounded_up = span.saturating_add(Duration::from_nanos(999_999));
        Self::saturating(Timestamp::from(rounded_up).0)
    }
}

impl From<Millis> for Duration {
    fn from(span: Millis) -> Self {
        Self::new((span.0 / 1000).into(), span.0 % 1000 * 1_000_000)
    }
}
