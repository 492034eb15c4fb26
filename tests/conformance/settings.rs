//! A scenario's arguments as the library's types.

use std::time::Duration;

use serde_json::Value;
use stomp_proto::Options;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Each byte is written as the code point of the same value.
pub fn bytes(value: &Value) -> Vec<u8> {
    text(value).chars().map(|c| u8::try_from(c).unwrap_or_else(|_| panic!("{c:?} is not a byte"))).collect()
}

pub fn number<T: TryFrom<u64>>(value: &Value) -> T {
    value.as_u64().and_then(|number| number.try_into().ok()).unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn millis(value: &Value) -> Duration {
    Duration::from_millis(number(value))
}

/// Handles are numbered from 1, in the order in which they appeared.
pub fn nth<'a, T>(items: &'a [T], position: &Value) -> &'a T {
    &items[number::<usize>(position) - 1]
}

pub fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn pairs(list: &Value) -> impl Iterator<Item = (&str, &str)> {
    list.as_array().unwrap().chunks(2).map(|pair| (text(&pair[0]), text(&pair[1])))
}

pub fn shared_option<'a>(options: Options<'a>, key: &str, value: &'a Value) -> Options<'a> {
    match key {
        "headers" => pairs(value).fold(options, |options, (name, value)| options.header(name, value)),
        "receipt" => options.receipt(number(value)),
        "prefetch" => options.prefetch(number(value)),
        "without_content_length" => options.without_content_length(),
        _ => panic!("unknown option {key}"),
    }
}
