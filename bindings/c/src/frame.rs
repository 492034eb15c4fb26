//! Reading a frame.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use stomp_proto::Frame;

use crate::status::{StompStatus, guard, required};
use crate::values::StompBytes;

/// A frame. Its headers come unescaped, and need not be UTF-8.
pub struct StompFrame {
    pub(crate) frame: Frame,
    /// The values that were lent in another form than the wire's.
    unescaped: RefCell<Vec<Vec<u8>>>,
}

impl StompFrame {
    pub(crate) fn new(frame: Frame) -> Self {
        Self { frame, unescaped: RefCell::default() }
    }

    fn keep(&self, value: Vec<u8>) -> StompBytes {
        let mut kept = self.unescaped.borrow_mut();
        let position = kept.iter().position(|known| *known == value).unwrap_or_else(|| {
            kept.push(value);
            kept.len() - 1
        });
        StompBytes::lend(&kept[position])
    }
}

/// Gives the first header of that name, lent for as long as the frame. `data` is NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_frame_header(
    frame: Option<&StompFrame>,
    name: StompBytes,
    value: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    guard(|| {
        let (this, out) = (required(frame)?, required(value)?);
        out.write(match this.frame.header(unsafe { name.text() }?).map(|text| text.to_bytes()) {
            None => StompBytes { data: std::ptr::null(), len: 0 },
            Some(Cow::Borrowed(plain)) => StompBytes::lend(plain),
            Some(Cow::Owned(unescaped)) => this.keep(unescaped),
        });
        Ok(())
    })
}

/// Calls `visit` for every header in wire order, repeats included. The name and the value are lent
/// for that call, which must return and must not end the frame's life.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_frame_headers(
    frame: Option<&StompFrame>,
    visit: Option<unsafe extern "C" fn(context: *mut c_void, name: StompBytes, value: StompBytes)>,
    context: *mut c_void,
) -> StompStatus {
    guard(|| {
        let visit = required(visit)?;
        for (name, value) in required(frame)?.frame.headers() {
            unsafe { visit(context, StompBytes::lend(&name.to_bytes()), StompBytes::lend(&value.to_bytes())) };
        }
        Ok(())
    })
}

/// Gives the body, lent for as long as the frame.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_frame_body(
    frame: Option<&StompFrame>,
    body: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    guard(|| {
        required(body)?.write(StompBytes::lend(required(frame)?.frame.body()));
        Ok(())
    })
}

/// Gives the command, such as "MESSAGE". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_frame_command(
    frame: Option<&StompFrame>,
    command: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    guard(|| {
        required(command)?.write(StompBytes::lend(required(frame)?.frame.command().as_str()));
        Ok(())
    })
}

/// Gives a line for a log, which leaves secrets out. It is lent for as long as the frame.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_frame_describe(
    frame: Option<&StompFrame>,
    line: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    guard(|| {
        let this = required(frame)?;
        required(line)?.write(this.keep(format!("{:?}", this.frame).into_bytes()));
        Ok(())
    })
}

/// Makes a copy that outlives the event and the connection. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_frame_copy(frame: Option<&StompFrame>) -> Option<Box<StompFrame>> {
    frame.map(|this| Box::new(StompFrame::new(this.frame.compact())))
}

/// Only for what stomp_frame_copy made. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_frame_free(frame: Option<Box<StompFrame>>) {
    drop(frame);
}
