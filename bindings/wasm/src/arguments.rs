//! JavaScript values as the library's settings, options and handles, and its errors as exceptions.

use std::time::Duration;

use js_sys::{Array, JsString, Math, Reflect, TypeError, Uint8Array};
use stomp_proto::client::{AckToken, Config};
use stomp_proto::{AckMode, Error, Options, SubscriptionId, TransactionId};
use wasm_bindgen::prelude::*;

use crate::frame::Frame;

pub type Result<T = ()> = std::result::Result<T, JsValue>;

// An exception that is not caught here would skip the destructors, and leave the connection borrowed.
#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Options")]
    pub type JsOptions;
    #[wasm_bindgen(typescript_type = "Settings")]
    pub type JsSettings;

    #[wasm_bindgen(catch, js_namespace = Object, js_name = entries)]
    fn entries(object: &JsValue) -> Result<Array>;
    #[wasm_bindgen(catch, js_name = String)]
    fn stringify(value: &JsValue) -> Result<String>;

    /// A `Frame` inside an object cannot be borrowed, so it is asked for a copy.
    type Forwarded;
    #[wasm_bindgen(catch, method)]
    fn compact(this: &Forwarded) -> Result<Frame>;
}

pub fn raise(error: Error) -> JsValue {
    let exception = js_sys::Error::new(&error.to_string());
    exception.set_name("StompError");
    Reflect::set(&exception, &"code".into(), &error.code().into()).err().unwrap_or(exception.into())
}

pub fn wrong(what: &str) -> JsValue {
    TypeError::new(what).into()
}

/// A handle as a string. The first letter keeps one kind from passing as another.
pub trait Handle: Sized {
    fn to_js(self) -> JsValue;
    fn from_js(value: &JsValue) -> Result<Self>;
}

macro_rules! handles {
    ($($handle:ty: $letter:literal),*) => {$(
        impl Handle for $handle {
            fn to_js(self) -> JsValue {
                let mut text = [$letter; 1 + 2 * Self::LEN];
                hex::encode_to_slice(self.to_bytes(), &mut text[1..]).expect("two digits a byte");
                str::from_utf8(&text).expect("hex is ASCII").into()
            }

            fn from_js(value: &JsValue) -> Result<Self> {
                let (text, mut bytes) = (value.as_string().unwrap_or_default(), [0; Self::LEN]);
                hex::decode_to_slice(text.strip_prefix($letter as char).unwrap_or_default(), &mut bytes)
                    .map_err(|_| wrong("this is not the kind of handle that the call takes"))?;
                Self::from_bytes(bytes).ok_or_else(|| raise(Error::ForeignHandle))
            }
        }
    )*};
}

handles!(SubscriptionId: b's', TransactionId: b't', AckToken: b'a');

/// A `&str` parameter is not checked, and the glue would take a number for a length.
pub fn text(value: &JsString) -> Result<String> {
    value.as_string().ok_or_else(|| wrong("expected a string"))
}

/// Only `null` is none, so that a forgotten argument does not remove a header.
pub fn text_or_null(value: &JsValue) -> Result<Option<String>> {
    (!value.is_null()).then(|| value.as_string().ok_or_else(|| wrong("expected a string or null"))).transpose()
}

fn whole<T: TryFrom<u64>>(value: &JsValue) -> Option<T> {
    let number = value.as_f64().filter(|&number| number >= 0.0 && js_sys::Number::is_safe_integer(value))?;
    T::try_from(number as u64).ok()
}

pub fn tag(value: &JsValue) -> Result<u64> {
    whole(value).ok_or_else(|| wrong("a tag must be a safe integer from 0 up"))
}

pub fn ack_mode(name: &JsString) -> Result<AckMode> {
    AckMode::from_name(text(name)?).ok_or_else(|| wrong("the mode must be auto, client or client-individual"))
}

pub fn bytes(value: &JsValue) -> Result<Vec<u8>> {
    let bytes = value.dyn_ref().map(Uint8Array::to_vec).or_else(|| value.as_string().map(String::into_bytes));
    bytes.ok_or_else(|| wrong("expected a string or a Uint8Array"))
}

/// The fields of an object, or the items of an array of pairs.
fn pairs(value: &JsValue) -> Result<Vec<(String, JsValue)>> {
    let list = value.dyn_ref::<Array>().cloned().map_or_else(|| entries(value), Ok)?;
    let read = |pair: JsValue| pair.dyn_ref::<Array>().and_then(|pair| Some((pair.get(0).as_string()?, pair.get(1))));
    list.iter().map(read).collect::<Option<_>>().ok_or_else(|| wrong("expected [name, value] pairs"))
}

fn fields(object: Option<&JsValue>) -> Result<impl Iterator<Item = (String, JsValue)>> {
    Ok(object.map(pairs).transpose()?.into_iter().flatten().filter(|(_, value)| !value.is_undefined()))
}

fn snake_case(name: &str) -> String {
    name.chars()
        .flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
        .collect()
}

pub fn config(settings: Option<JsSettings>) -> Result<Config> {
    let (profile, settings): (Vec<_>, Vec<_>) =
        fields(settings.as_deref())?.partition(|(name, _)| name == "smallDevice");
    let config = if profile.iter().any(|(_, on)| on.is_truthy()) { Config::small_device() } else { Config::new() };
    // The standard library has no randomness on this target, so every page would reconnect at the same moments.
    let mut config = config.seed(Math::random().to_bits());
    for (name, value) in settings {
        let values = match value {
            _ if value.is_null() => Array::new(),
            _ if value.is_object() && !value.is_array() => entries(&value)?,
            _ => Array::of1(&value),
        };
        let texts = values.flat(2).iter().map(|value| stringify(&value)).collect::<Result<Vec<_>>>()?;
        config.set(&snake_case(&name), &texts.iter().map(String::as_str).collect::<Vec<_>>()).map_err(raise)?;
    }
    Ok(config)
}

pub fn with_options<T>(
    given: Option<JsOptions>,
    call: impl FnOnce(&Options<'_>) -> std::result::Result<T, Error>,
) -> Result<T> {
    let mut forwarded = None;
    let mut options = Options::new();
    for (name, value) in fields(given.as_deref())? {
        match name.as_str() {
            "headers" => {
                for (name, value) in pairs(&value)? {
                    options =
                        options.header(name, value.as_string().ok_or_else(|| wrong("a header must be a string"))?);
                }
            }
            "receipt" => options = options.receipt(tag(&value)?),
            "prefetch" => {
                options = options
                    .prefetch(whole(&value).ok_or_else(|| wrong("prefetch must be a 32-bit integer from 0 up"))?);
            }
            "durable" => options = options.durable(text(value.unchecked_ref())?),
            "selector" => options = options.selector(text(value.unchecked_ref())?),
            "ttl" => {
                let millis = |at| Some(Duration::from_millis(whole(&value.dyn_ref::<Array>()?.get(at))?));
                let (ttl, unix_time) =
                    millis(0).zip(millis(1)).ok_or_else(|| wrong("ttl must be [ttl, Date.now()]"))?;
                options = options.ttl(ttl, unix_time);
            }
            "transaction" => options = options.transaction(&Handle::from_js(&value)?),
            "forward" => forwarded = Some(value.unchecked_ref::<Forwarded>().compact()?),
            "withoutContentLength" if value.is_truthy() => options = options.without_content_length(),
            "withoutContentLength" => {}
            _ => return Err(wrong(&format!("there is no option {name}"))),
        }
    }
    if let Some(frame) = &forwarded {
        options = options.forward(&frame.0);
    }
    call(&options).map_err(raise)
}
