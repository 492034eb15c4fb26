//! Settings.

use stomp_proto::client::Config;

use crate::status::{Result, StompStatus, guard, required};
use crate::values::{StompBytes, array};

/// The settings of a client. One can serve many connections.
pub struct StompConfig(pub(crate) Config);

/// The defaults.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_config_new() -> Box<StompConfig> {
    Box::new(StompConfig(Config::new()))
}

/// The profile for a chip with 16 KiB of RAM.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_config_new_small_device() -> Box<StompConfig> {
    Box::new(StompConfig(Config::small_device()))
}

/// Sets one of the settings that docs/bindings.md lists: "heart_beat" takes {"5000", "5000"}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_config_set(
    config: Option<&mut StompConfig>,
    name: StompBytes,
    values: *const StompBytes,
    count: usize,
) -> StompStatus {
    guard(|| unsafe {
        let values = array(values, count)?.iter().map(|value| value.text()).collect::<Result<Vec<_>>>()?;
        Ok(required(config)?.0.set(name.text()?, &values)?)
    })
}

/// NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_config_free(config: Option<Box<StompConfig>>) {
    drop(config);
}
