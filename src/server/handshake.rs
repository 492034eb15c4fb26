use super::{Config, Connect, Event, Server};
use crate::codec::Payload;
use crate::connection::{Connection, Error, Link, Options, State, Timer, Violation};
use crate::wire::{Command, Frame, Version};

/// Small enough to cross a slow link well within the time-outs.
const MAX_WEBSOCKET_MESSAGE: u32 = 64 << 10;

impl Connection<Server> {
    /// The server's end of a transport that has just been accepted.
    pub fn server(config: Config) -> Self {
        let Config { shared, role: settings, .. } = config;
        let mut link = Link::new(&shared, State::Connecting);
        link.outbox.set_lf_after_frames(settings.lf_after_frames);
        link.decoder.parser().restrict(settings.max_connect, usize::MAX);
        link.timers.start(Timer::Handshake, shared.handshake_timeout);
        Self::new(link, Server::new(settings, shared.versions, shared.heart_beat))
    }

    /// Answers `Connect` with CONNECTED, and lets parsing go on.
    pub fn accept(&mut self) -> Result<(), Error> {
        self.accept_with(&Options::new())
    }

    /// [`accept`](Self::accept) with headers, such as `server` and `session`.
    pub fn accept_with(&mut self, options: &Options<'_>) -> Result<(), Error> {
        self.check_deciding()?;
        options.check(Command::Connected)?;
        let (version, heart_beat) = (self.version(), self.role.heart_beat);
        self.link.write(Command::Connected, Payload::default(), |writer| {
            writer.standard("version", version.as_str());
            heart_beat.write(writer);
            options.write(writer);
        })?;
        self.link.start_session(heart_beat);
        Ok(())
    }

    /// Answers `Connect` with ERROR, and closes.
    pub fn reject(&mut self, message: &str) -> Result<(), Error> {
        self.check_deciding()?;
        self.fail(message);
        Ok(())
    }

    fn check_deciding(&self) -> Result<(), Error> {
        self.link.check_live()?;
        if self.link.state == State::Deciding { Ok(()) } else { Err(Error::NoConnectWaiting) }
    }

    pub(super) fn on_connect(&mut self, frame: &Frame) -> Result<Event, Violation> {
        if !matches!(frame.command(), Command::Connect | Command::Stomp) {
            return Err(Violation::BeforeHandshake(frame.command()));
        }
        let offer = frame.header("accept-version").map_or(&b"1.0"[..], |offer| offer.as_wire());
        let offered = offer.split(|&byte| byte == b',').filter_map(|name| Version::from_name(name.trim_ascii()));
        let version =
            offered.filter(|&version| self.role.versions.contains(version)).max().ok_or(Violation::NoCommonVersion)?;
        // A copy, since a login check may keep it for a while.
        let mut frame = frame.compact();
        // A client that names versions is of the time when padding was no longer allowed.
        if frame.header("accept-version").is_none() {
            frame.read_as_1_0();
        }
        self.role.heart_beat = self.role.heart_beat.agree(frame.header("heart-beat"))?;
        self.link.state = State::Deciding;
        self.link.set_dialect(version);
        // The clients that need each frame in one WebSocket message are all older than 1.2.
        self.link.outbox.split_frames_above((version == Version::V1_2).then_some(MAX_WEBSOCKET_MESSAGE));
        self.link.decoder.parser().restrict(u32::MAX, usize::MAX);
        self.link.decoder.skip_stray_nuls();
        Ok(Event::Connect(Connect { frame, version }))
    }
}
