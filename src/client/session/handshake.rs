//! CONNECT, the settings that it carries, and CONNECTED.

use alloc::{boxed::Box, string::String};

use crate::client::brokers::{Broker, Profile, SERVLET_MESSAGE, WebSocket};
use crate::client::config::Config;
use crate::client::events::{Connected, Event};
use crate::client::role::Client;
use crate::client::tables::{Settings, Stragglers};
use crate::codec::Payload;
use crate::connection::{Cause, Connection, Error, Link, SharedSettings, State, Violation, is_reserved};
use crate::wire::{Command, Excerpt, Frame, Quirks, Version, Writer};

impl Connection<Client> {
    /// A client with CONNECT queued.
    ///
    /// Fails if CONNECT cannot carry the settings, such as a passcode with a line break.
    pub fn client(config: Config) -> Result<Self, Error> {
        let Config { shared, role: settings, .. } = config;
        shared.versions.iter().next().ok_or(Error::NoVersions)?;
        check_connect(&shared, &settings)?;
        let mut link = Link::new(&shared, State::Dialling);
        link.decoder.parser().restrict(u32::MAX, settings.max_whole_body);
        link.decoder.salvage_messages();
        let mut connection = Self::new(link, Client::new(shared, settings));
        connection.queue_connect();
        Ok(connection)
    }

    /// The kind of broker that this session is with. `None` in the handshake and after `Closed`.
    pub fn broker(&self) -> Option<Broker> {
        self.role.backoff.has_session().then_some(self.role.profile.broker)
    }

    /// Changes the login and passcode for every CONNECT that has not left yet.
    pub fn set_credentials(&mut self, login: impl Into<String>, passcode: impl Into<String>) -> Result<(), Error> {
        self.change_connect(|settings| settings.credentials = Some(Box::new((login.into(), passcode.into()))))
    }

    /// Changes the virtual host, or leaves the header out, in every CONNECT that has not left yet.
    pub fn set_host(&mut self, host: Option<&str>) -> Result<(), Error> {
        self.change_connect(|settings| settings.host = host.map(|host| String::from(host).into()))
    }

    /// Replaces, adds or removes a header in every CONNECT that has not left yet.
    pub fn set_header(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        check_name(name)?;
        self.change_connect(|settings| {
            settings.headers.0.retain(|(set, _)| set != name);
            settings.headers.0.extend(value.map(|value| (name.into(), value.into())));
        })
    }

    /// Takes the credentials, the host and the headers of `config` for every CONNECT that has not
    /// left yet, so that what was set for one server does not go to the next.
    pub fn reset_login(&mut self, config: &Config) -> Result<(), Error> {
        let Settings { credentials, host, headers, .. } = config.role.clone();
        self.change_connect(|own| (own.credentials, own.host, own.headers) = (credentials, host, headers))
    }

    /// Changes [`Config::one_frame_per_buffer`](crate::Config::one_frame_per_buffer) for every
    /// attempt whose CONNECT has not left yet, for a driver that has several kinds of transport.
    pub fn set_one_frame_per_buffer(&mut self, on: bool) {
        self.role.shared.one_frame_per_buffer = on;
        self.requeue_connect();
    }

    fn change_connect(&mut self, change: impl FnOnce(&mut Settings)) -> Result<(), Error> {
        let mut settings = self.role.settings.clone();
        change(&mut settings);
        check_connect(&self.role.shared, &settings)?;
        self.role.settings = settings;
        self.requeue_connect();
        Ok(())
    }

    fn requeue_connect(&mut self) {
        if self.link.state == State::Dialling {
            self.link.outbox.clear();
            self.link.frames_replaced = self.link.frames_replaced.saturating_add(1);
            self.queue_connect();
        }
    }

    pub(crate) fn queue_connect(&mut self) {
        let (Client { shared, settings, .. }, outbox) = (&self.role, &mut self.link.outbox);
        outbox.quirks = Quirks { unescapes: settings.doubles_backslashes, ..Quirks::default() };
        outbox.set_one_frame_per_buffer(shared.one_frame_per_buffer);
        outbox.split_frames_above(None);
        self.link.write_own(Command::Connect, Payload::default(), &|writer| write_connect(writer, shared, settings));
    }

    pub(crate) fn on_handshake_frame(&mut self, frame: Frame) -> Result<(), Cause> {
        match frame.command() {
            Command::Connected => Ok(self.on_connected(frame)?),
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
        let profile = role.settings.broker.map_or_else(|| Profile::recognise(&frame), Broker::profile);
        role.backoff.note_session(self.link.timers.now(), frame.header("session").unwrap_or_default().as_wire());
        (role.version, role.profile) = (version, profile);
        self.link.set_dialect(profile.dialect(version));
        self.link.outbox.quirks = profile.quirks(version);
        let has_relay = role.settings.has_spring_relay;
        let websocket = if has_relay { SERVLET_MESSAGE } else { profile.framing.websocket };
        self.link.outbox.split_frames_above(if let WebSocket::Joins(size) = websocket { Some(size) } else { None });
        role.max_text_frame = match websocket {
            WebSocket::WholeTextFrames(size) if role.shared.one_frame_per_buffer => Some(size),
            _ => None,
        };
        // A relay adds messages of its own, which the broker does not count.
        role.stragglers = Stragglers::for_session(profile.acks.hand_back.filter(|_| !has_relay), &frame);
        role.gone_queues.note_session();
        role.tracker.start_session(profile, version);
        self.link.start_session(heart_beat);
        self.events.push_back(Event::Connected(Connected { frame, version, heart_beat, broker: profile.broker }));
        self.replay_subscriptions();
        Ok(())
    }
}

impl Client {
    /// Whether CONNECT holds a backslash as it is, which a broker that unescapes it may close on.
    pub(crate) fn has_single_backslash(&self) -> bool {
        let settings = &self.settings;
        let has_one = |text: &str| text.bytes().any(|byte| byte == b'\\');
        let mut pairs = settings.credentials.as_deref().into_iter().chain(&settings.headers.0);
        let is_in_pair = pairs.any(|(name, value)| has_one(name) || has_one(value));
        !settings.doubles_backslashes && (is_in_pair || settings.host.as_deref().is_some_and(has_one))
    }
}

fn write_connect(writer: &mut Writer<'_>, shared: &SharedSettings, settings: &Settings) {
    shared.versions.write("accept-version", writer);
    if let Some(host) = &settings.host {
        writer.standard("host", host);
    }
    if let Some((login, passcode)) = settings.credentials.as_deref() {
        writer.standard("login", login);
        writer.standard("passcode", passcode);
    }
    shared.heart_beat.write(writer);
    settings.headers.write(writer);
}

fn check_connect(shared: &SharedSettings, settings: &Settings) -> Result<(), Error> {
    settings.headers.0.iter().try_for_each(|(name, _)| check_name(name))?;
    Ok(Writer::check(Command::Connect, Version::V1_0, &|writer| write_connect(writer, shared, settings))?)
}

fn check_name(name: &str) -> Result<(), Error> {
    if is_reserved(Command::Connect, name.as_bytes()) {
        return Err(Error::ReservedHeader { name: Excerpt::of(name.as_bytes()), command: Command::Connect });
    }
    Ok(())
}
