//! Received frames. Headers and bodies become JavaScript values only when they are read.

use js_sys::{Array, JsString, Uint8Array};
use stomp_proto::Text;
use wasm_bindgen::prelude::*;

use crate::arguments::{Result, text};

/// A frame. It keeps its read buffer alive until it is collected, or `free` is called.
#[wasm_bindgen]
pub struct Frame(pub(crate) stomp_proto::Frame);

fn string(text: Text<'_>) -> JsValue {
    text.to_str().map_or_else(|_| text.to_string().into(), |text| text.as_ref().into())
}

#[wasm_bindgen]
impl Frame {
    #[wasm_bindgen(getter)]
    pub fn command(&self) -> String {
        self.0.command().as_str().into()
    }

    /// A copy of the body.
    pub fn body(&self) -> Result<Uint8Array> {
        Ok(self.0.body().into())
    }

    /// The body as UTF-8, with U+FFFD for what is not.
    #[wasm_bindgen(unchecked_return_type = "string")]
    pub fn text(&self) -> Result<JsValue> {
        Ok(String::from_utf8_lossy(self.0.body()).as_ref().into())
    }

    /// The first header of that name, with U+FFFD for what is not UTF-8.
    #[wasm_bindgen(unchecked_return_type = "string | undefined")]
    pub fn header(&self, name: &JsString) -> Result<JsValue> {
        Ok(self.0.header(&text(name)?).map_or(JsValue::UNDEFINED, string))
    }

    /// Every header in wire order, repeats included.
    #[wasm_bindgen(unchecked_return_type = "[string, string][]")]
    pub fn headers(&self) -> Result<Array> {
        Ok(self.0.headers().map(|(name, value)| Array::of2(&string(name), &string(value))).collect())
    }

    /// The same as unescaped bytes, for headers that are not UTF-8.
    #[wasm_bindgen(js_name = headerBytes, unchecked_return_type = "[Uint8Array, Uint8Array][]")]
    pub fn header_bytes(&self) -> Result<Array> {
        let bytes = |text: Text<'_>| Uint8Array::from(&*text.to_bytes());
        Ok(self.0.headers().map(|(name, value)| Array::of2(&bytes(name), &bytes(value))).collect())
    }

    /// A line for a log, which leaves secrets out.
    #[wasm_bindgen(js_name = toString)]
    pub fn describe(&self) -> String {
        format!("{:?}", self.0)
    }

    /// A copy that holds only its own bytes, for keeping.
    pub fn compact(&self) -> Self {
        Self(self.0.compact())
    }
}
