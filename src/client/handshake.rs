use alloc::{boxed::Box, string::String};

use super::broker::Broker;
use super::config::Settings;
use super::session::State;
use super::{Client, Config, Connected, Event};
use crate::codec::Payload;
use crate::connection::{Cause, Connection, Error, Link, SharedSettings, Violation, is_reserved};
use crate::wire::{Command, Excerpt, Frame, Quirks, Version, Writer};

impl Connection<Client> {
    /// A client with CONNECT queued.
    ///
    /// Fails if CONNECT cannot carry the settings, such as a passcode with a line break.
    pub fn client(config: Config) -> Result<Self, Error> {
        let Config { shared, role: settings } = config;
        for (name, _) in &settings.headers {
            if is_reserved(Command::Connect, name.as_bytes()) {
                return Err(Error::ReservedHeader { name: Excerpt::of(name.as_bytes()), command: Command::Connect });
            }
        }
        let version = shared.versions.iter().last().ok_or(Error::NoVersions)?;
        Writer::check(Command::Connect, version, &|writer| write_connect(writer, &shared, &settings))?;
        let mut link = Link::new(&shared);
        link.decoder.parser().restrict(u32::MAX, settings.max_whole_body);
        let role = Client {
            version,
            shared,
            settings,
            state: State::Dialling,
            broker: Broker::Other,
            subscriptions: Default::default(),
            acks: Default::default(),
            receipts: Default::default(),
            transactions: Default::default(),
            backoff: Default::default(),
            last_error: None,
            follows_error: false,
        };
        let mut connection = Self::new(link, role);
        connection.queue_connect();
        Ok(connection)
    }

    /// Changes the login and passcode for every CONNECT that has not left yet.
    pub fn set_credentials(&mut self, login: impl Into<String>, passcode: impl Into<String>) -> Result<(), Error> {
        let (login, passcode) = (login.into(), passcode.into());
        Writer::check(Command::Connect, Version::V1_0, &|writer| write_credentials(writer, &login, &passcode))?;
        self.role.settings.credentials = Some((login, passcode));
        if self.role.state == State::Dialling && self.link.is_live() {
            self.link.outbox.clear();
            self.queue_connect();
        }
        Ok(())
    }

    pub(super) fn queue_connect(&mut self) {
        let Client { shared, settings, .. } = &self.role;
        self.link.outbox.quirks = Quirks { unescapes: settings.doubles_backslashes, ..Quirks::default() };
        self.link.write_own(Command::Connect, Payload::default(), &|writer| write_connect(writer, shared, settings));
    }

    pub(super) fn on_handshake_frame(&mut self, frame: Frame) -> Result<(), Cause> {
        match frame.command() {
            Command::Connected if self.link.is_live() => Ok(self.on_connected(frame)?),
            Command::Error => Err(Cause::Refused(Box::new(frame))),
            command => Err(Violation::BeforeHandshake(command).into()),
        }
    }

    fn on_connected(&mut self, mut frame: Frame) -> Result<(), Violation> {
        let version = match frame.header("version") {
            Some(name) => Version::from_name(name.as_wire().trim_ascii()),
            None => Some(Version::V1_0),
        };
        let role = &mut self.role;
        let version =
            version.filter(|&version| role.shared.versions.contains(version)).ok_or(Violation::NoCommonVersion)?;
        if version == Version::V1_0 {
            frame.read_as_1_0();
        }
        let heart_beat = role.shared.heart_beat.agree(frame.header("heart-beat"))?;
        role.broker = Broker::named(frame.header("server").unwrap_or_default());
        role.backoff.note_session(self.link.timers.now(), frame.header("session").unwrap_or_default().as_wire());
        (role.version, role.state) = (version, State::Open);
        self.link.set_dialect(role.broker.dialect(version));
        self.link.outbox.quirks = role.broker.quirks(version);
        self.link.start_session(heart_beat);
        self.emit(Event::Connected(Connected { frame, version, heart_beat }));
        self.replay_subscriptions();
        Ok(())
    }
}

impl Client {
    /// Whether CONNECT holds a backslash as it is, which RabbitMQ answers by closing.
    pub(super) fn has_single_backslash(&self) -> bool {
        let settings = &self.settings;
        let has_one = |text: &str| text.bytes().any(|byte| byte == b'\\');
        let mut pairs = settings.credentials.iter().chain(&settings.headers);
        !settings.doubles_backslashes
            && (settings.host.as_deref().is_some_and(has_one)
                || pairs.any(|(name, value)| has_one(name) || has_one(value)))
    }
}

fn write_connect(writer: &mut Writer<'_>, shared: &SharedSettings, settings: &Settings) {
    shared.versions.write("accept-version", writer);
    if let Some(host) = &settings.host {
        writer.standard("host", host);
    }
    if let Some((login, passcode)) = &settings.credentials {
        write_credentials(writer, login, passcode);
    }
    shared.heart_beat.write(writer);
    for (name, value) in &settings.headers {
        writer.header(name, value);
    }
}

fn write_credentials(writer: &mut Writer<'_>, login: &str, passcode: &str) {
    writer.standard("login", login);
    writer.standard("passcode", passcode);
}
