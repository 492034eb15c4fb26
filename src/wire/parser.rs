use super::error::SOCKJS_OPENINGS;
use super::layout::Layout;
use super::scan::Scan;
use super::{Command, DecodeError, Excerpt, Frame, HAS_SHORT_CUTS, Limits, Version, lanes};

/// A line that is no command is refused once this much of it is here.
const LONGEST_COMMAND_LINE: usize = "UNSUBSCRIBE\n".len();

/// A frame and the number of input bytes that it took, EOLs before it included.
/// `None` when the frame is not complete yet.
pub type Parsed<'a> = Option<(Frame<&'a [u8]>, usize)>;

/// Parses the first frame in `input`.
///
/// This starts from the first byte each time. For input that arrives in parts, use a [`Parser`].
#[inline]
pub fn parse(input: &[u8], version: Version, limits: Limits) -> Result<Parsed<'_>, DecodeError> {
    Parser::new(version, limits).parse(input)
}

/// A parser that resumes where it stopped, over a buffer that the caller owns.
///
/// Pass the same bytes again with more appended until a frame comes out, then drop the bytes that
/// it took. The result never depends on how the input was split, and the work is linear.
///
/// ```
/// use stomp_proto::{Limits, Version, wire::Parser};
///
/// let mut parser = Parser::new(Version::V1_2, Limits::default());
/// let input = b"\n\nRECEIPT\nreceipt-id:1\n\n\0";
/// assert!(parser.parse(&input[..6])?.is_none());
/// // Heart-beats need not fill a fixed buffer.
/// let input = &input[parser.take_leading_eols()..];
/// let (frame, used) = parser.parse(input)?.unwrap();
/// assert_eq!((frame.header("receipt-id").unwrap().as_wire(), used), (&b"1"[..], input.len()));
/// # Ok::<(), stomp_proto::DecodeError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parser {
    version: Version,
    limits: Limits,
    /// Head and body together, unless it is `u32::MAX`. That much always bounds the head.
    max_frame: u32,
    /// A MESSAGE with a longer body than this comes as its head and then pieces.
    max_whole_body: usize,
    /// A body up to this length is within every limit.
    safe_body: usize,
    leading_eols: usize,
    skips_stray_nuls: bool,
    stage: Stage,
    scan: Scan,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Command,
    Head,
    /// The head is whole, and the byte after it decides whether `content-length` counts.
    HeadEnded,
    CountedBody {
        len: u64,
    },
    OpenBody {
        searched: usize,
    },
    /// `declared` is `None` for a body that runs to the first NUL.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code))]
    Pieces {
        declared: Option<u64>,
        seen: u64,
    },
}

/// The next bytes of a body that comes in pieces.
#[cfg(feature = "alloc")]
pub(crate) struct Piece {
    pub(crate) len: usize,
    /// The frame's NUL follows.
    pub(crate) is_last: bool,
}

impl Parser {
    /// A parser at the start of a stream.
    #[inline]
    pub fn new(version: Version, limits: Limits) -> Self {
        Self {
            version,
            limits,
            max_frame: u32::MAX,
            safe_body: limits.max_body,
            max_whole_body: usize::MAX,
            leading_eols: 0,
            skips_stray_nuls: false,
            stage: Stage::Command,
            scan: Scan::new(Command::Message, 1, version),
        }
    }

    /// Sets the version for every frame not yet returned.
    pub fn set_version(&mut self, version: Version) {
        if self.version != version {
            self.version = version;
            self.stage = Stage::Command;
        }
    }

    /// Parses on through `input`. After an error the stream cannot be read further.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub fn parse<'a>(&mut self, input: &'a [u8]) -> Result<Parsed<'a>, DecodeError> {
        let Some(len) = self.measure(input)? else {
            return Ok(None);
        };
        let start = self.take_leading_eols();
        Ok(Some((Frame::new(&input[start..start + len], self.layout()), start + len)))
    }

    /// How many EOLs at the start of the input have been passed over. The caller must now drop
    /// that many bytes from it.
    #[inline]
    pub fn take_leading_eols(&mut self) -> usize {
        core::mem::take(&mut self.leading_eols)
    }

    /// Judges what is left at the end of the stream, once [`parse`](Self::parse) gave `None` for it.
    pub fn finish(&self, input: &[u8]) -> Result<(), DecodeError> {
        match (self.stage, self.unparsed(input)) {
            (Stage::Command, [] | [b'\r']) => Ok(()),
            (Stage::Command, line) if !Command::could_start_with(line) => Err(unknown_command(line)),
            _ => Err(DecodeError::CutShort),
        }
    }

    /// The length of the next frame from its command on, if it is complete.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn measure(&mut self, input: &[u8]) -> Result<Option<usize>, DecodeError> {
        let Some(mut frame) = input.get(self.leading_eols..) else { return Ok(None) };
        if let Stage::Command = self.stage {
            loop {
                let rest = match frame {
                    [b'A'..=u8::MAX, ..] => break,
                    [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => rest,
                    [0, rest @ ..] if self.skips_stray_nuls => rest,
                    _ => break,
                };
                self.leading_eols += frame.len() - rest.len();
                frame = rest;
            }
            let Some((command, len)) = Command::read_line(frame) else {
                return self.await_command(frame).map(|()| None);
            };
            self.scan = Scan::new(command, len, self.version);
            self.stage = Stage::Head;
        }
        match self.stage {
            Stage::Command | Stage::Head => self.measure_head(frame),
            Stage::HeadEnded => self.measure_body(frame),
            Stage::CountedBody { len } => self.measure_counted(frame, len),
            Stage::OpenBody { searched } => self.measure_open(frame, searched),
            Stage::Pieces { .. } => Ok(None),
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn measure_head(&mut self, frame: &[u8]) -> Result<Option<usize>, DecodeError> {
        let limit = self.limits.max_head.min(self.max_frame as usize);
        let head = &frame[..frame.len().min(limit)];
        if !self.scan.resume(head)? {
            return if head.len() == limit { Err(DecodeError::HeadTooLarge { limit }) } else { Ok(None) };
        }
        self.measure_body(frame)
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn measure_body(&mut self, frame: &[u8]) -> Result<Option<usize>, DecodeError> {
        let layout = &self.scan.layout;
        // STOMP.js copies a message's headers into its ACK, `content-length` among them.
        if !layout.command().has_body() {
            match frame.get(layout.head_len()) {
                Some(0) => return self.end_at(layout.head_len()),
                Some(_) => {}
                None => {
                    self.stage = Stage::HeadEnded;
                    return Ok(None);
                }
            }
        }
        match self.scan.content_length(frame)? {
            Some(len) => self.measure_counted(frame, len),
            None => self.measure_open(frame, 0),
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn measure_counted(&mut self, frame: &[u8], len: u64) -> Result<Option<usize>, DecodeError> {
        if len > self.safe_body as u64 && len > self.max_body() as u64 {
            return self.too_large(Some(len));
        }
        let end = (len as usize).saturating_add(self.scan.layout.head_len as usize);
        match frame.get(end) {
            Some(0) => self.end_at(end),
            Some(_) => Err(DecodeError::MissingTerminator { content_length: len }),
            None => {
                self.stage = Stage::CountedBody { len };
                Ok(None)
            }
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn measure_open(&mut self, frame: &[u8], searched: usize) -> Result<Option<usize>, DecodeError> {
        let head_len = self.scan.layout.head_len as usize;
        let unsearched = frame.get(head_len + searched..).unwrap_or_default();
        let nul = find_nul(unsearched);
        let len = searched + nul.unwrap_or(unsearched.len());
        if len > self.safe_body && len > self.max_body() {
            return self.too_large(None);
        }
        if nul.is_some() {
            return self.end_at(head_len + len);
        }
        self.stage = Stage::OpenBody { searched: len };
        Ok(None)
    }

    #[inline]
    fn end_at(&mut self, nul: usize) -> Result<Option<usize>, DecodeError> {
        self.stage = Stage::Command;
        Ok(Some(nul + 1))
    }

    /// Waits for enough of a bad line to tell which protocol it is, so that every split gives the
    /// same error. SockJS opens with less, and then waits for an answer.
    #[inline]
    fn await_command(&self, start: &[u8]) -> Result<(), DecodeError> {
        let is_first_frame = self.scan.layout.head_len == 0;
        if is_first_frame && let Some(opening) = SOCKJS_OPENINGS.iter().find(|opening| start.starts_with(opening)) {
            return Err(unknown_command(opening));
        }
        let line = &start[..start.len().min(LONGEST_COMMAND_LINE)];
        if lanes::find(line, b'\n').is_some() || line.len() == LONGEST_COMMAND_LINE && start != b"UNSUBSCRIBE\r" {
            return Err(unknown_command(line));
        }
        Ok(())
    }

    /// The limit for the body of the frame whose head has been read.
    #[cold]
    fn max_body(&self) -> usize {
        let (command, head_len) = (self.scan.layout.command(), self.scan.layout.head_len);
        let in_frame = if self.max_frame == u32::MAX { usize::MAX } else { (self.max_frame - head_len) as usize };
        let whole = if command == Command::Message { self.max_whole_body } else { usize::MAX };
        self.limits.max_body.min(in_frame).min(whole)
    }

    #[cold]
    fn too_large(&mut self, declared: Option<u64>) -> Result<Option<usize>, DecodeError> {
        if self.scan.layout.command() != Command::Message || self.max_whole_body == usize::MAX {
            return Err(DecodeError::BodyTooLarge { limit: self.max_body() });
        }
        self.stage = Stage::Pieces { declared, seen: 0 };
        Ok(Some(self.scan.layout.head_len as usize))
    }

    /// The layout of the frame that [`measure`](Self::measure) found last.
    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        self.scan.layout
    }

    #[inline]
    fn unparsed<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        input.get(self.leading_eols..).unwrap_or_default()
    }
}

/// What only a connection needs.
#[cfg(feature = "alloc")]
impl Parser {
    /// Sets the limits that [`Limits`] does not have. The largest value switches either off.
    pub(crate) fn restrict(&mut self, max_frame: u32, max_whole_body: usize) {
        (self.max_frame, self.max_whole_body) = (max_frame, max_whole_body);
        self.safe_body = if max_frame == u32::MAX { self.limits.max_body.min(max_whole_body) } else { 0 };
    }

    pub(crate) fn restart(&mut self) {
        (self.version, self.leading_eols, self.stage) = (Version::V1_2, 0, Stage::Command);
        self.scan.layout.head_len = 0;
    }

    /// The length that the head at the start of `input` declares, once it has been scanned.
    pub(crate) fn content_length(&self, input: &[u8]) -> Result<Option<u64>, DecodeError> {
        self.scan.content_length(input)
    }

    /// A parser that has scanned a head which is known to be valid and whole.
    pub(crate) fn after_head(frame: &[u8], version: Version) -> Self {
        let mut parser = Self::new(version, Limits { max_head: usize::MAX, max_body: usize::MAX });
        // What it makes of the body does not matter.
        _ = parser.measure(frame);
        parser
    }

    pub(crate) fn skip_stray_nuls(&mut self) {
        self.skips_stray_nuls = true;
    }

    pub(crate) fn version(&self) -> Version {
        self.version
    }

    /// The length of the body that is being waited for, if its head has declared one.
    pub(crate) fn awaited_body(&self) -> Option<u64> {
        if let Stage::CountedBody { len } = self.stage { Some(len) } else { None }
    }

    /// The command of the frame that has begun and not ended.
    pub(crate) fn command_in_progress(&self) -> Option<Command> {
        (!matches!(self.stage, Stage::Command)).then_some(self.scan.layout.command())
    }

    /// Expects a command next. The caller drops the frame that was begun.
    pub(crate) fn abandon_frame(&mut self) {
        self.stage = Stage::Command;
        self.scan.layout.head_len = u32::MAX;
    }

    /// Inside a body that runs to its NUL, passes to `copy` the parts of `more` that hold none, and
    /// returns their length. The search then costs nothing beside the wait for memory.
    #[inline]
    pub(crate) fn search_while_copying(
        &mut self,
        stored: usize,
        more: &[u8],
        mut copy: impl FnMut(&[u8; 512]),
    ) -> usize {
        let head_len = self.scan.layout.head_len as usize;
        let Stage::OpenBody { searched } = &mut self.stage else { return 0 };
        if !HAS_SHORT_CUTS || head_len + *searched != stored {
            return 0;
        }
        let parts = more
            .as_chunks()
            .0
            .iter()
            .take_while(|&part: &&[u8; 512]| !lanes::has_any(part, |bytes| lanes::equal(bytes, 0)));
        let len = parts
            .map(|part| {
                copy(part);
                part.len()
            })
            .sum();
        *searched += len;
        len
    }

    /// Whether a head has come out whose body is to be taken with [`piece`](Self::piece).
    #[inline]
    pub(crate) fn is_in_pieces(&self) -> bool {
        matches!(self.stage, Stage::Pieces { .. })
    }

    /// Measures the next piece. The last one comes only once the terminator has been checked.
    pub(crate) fn piece(&mut self, input: &[u8]) -> Result<Option<Piece>, DecodeError> {
        let Stage::Pieces { declared, seen } = &mut self.stage else {
            return Ok(None);
        };
        let end = match *declared {
            Some(len) => usize::try_from(len - *seen).ok().filter(|&end| end < input.len()),
            None => find_nul(input),
        };
        let piece = match end {
            None => Piece { len: input.len(), is_last: false },
            Some(len) if input[len] == 0 => {
                self.stage = Stage::Command;
                return Ok(Some(Piece { len, is_last: true }));
            }
            Some(0) => return Err(DecodeError::MissingTerminator { content_length: *seen }),
            Some(len) => Piece { len, is_last: false },
        };
        *seen += piece.len as u64;
        Ok((piece.len > 0).then_some(piece))
    }

    /// After an error, the header lines that came before it.
    pub(crate) fn failed_head<'a>(&self, input: &'a [u8], error: DecodeError) -> Option<Frame<&'a [u8]>> {
        if matches!(self.stage, Stage::Command | Stage::Pieces { .. }) {
            return None;
        }
        let head = self.scan.sound_lines(self.unparsed(input), error)?;
        let mut layout = self.layout();
        layout.head_len = head.len() as u32;
        layout.forget_notes();
        Some(Frame::new(head, layout))
    }
}

#[inline]
pub(super) fn find_nul(body: &[u8]) -> Option<usize> {
    if !HAS_SHORT_CUTS {
        lanes::find(body, 0)
    } else if body.first() == Some(&0) {
        Some(0)
    } else {
        memchr::memchr(0, body)
    }
}

#[cold]
fn unknown_command(start: &[u8]) -> DecodeError {
    let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    DecodeError::UnknownCommand { found: Excerpt::of(line) }
}
