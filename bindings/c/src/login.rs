//! Changing the next attempt's CONNECT and transport.

use crate::config::StompConfig;
use crate::drive::{StompConnection, with};
use crate::status::{Result, StompStatus, required};
use crate::values::StompBytes;

/// Changes the login and passcode for every CONNECT that has not left yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_set_credentials(
    connection: Option<&mut StompConnection>,
    login: StompBytes,
    passcode: StompBytes,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.set_credentials(login.text()?, passcode.text()?)?) })
}

/// Changes the virtual host for every CONNECT that has not left yet. NULL leaves the header out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_set_host(
    connection: Option<&mut StompConnection>,
    host: Option<&StompBytes>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.set_host(optional_text(host)?)?) })
}

/// Replaces or adds a header in every CONNECT that has not left yet. A NULL `value` removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_set_header(
    connection: Option<&mut StompConnection>,
    name: StompBytes,
    value: Option<&StompBytes>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.set_header(name.text()?, optional_text(value)?)?) })
}

/// Takes the credentials, the host and the headers of `config` for every CONNECT that has not left yet.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_reset_login(
    connection: Option<&mut StompConnection>,
    config: Option<&StompConfig>,
) -> StompStatus {
    with(connection, |this| Ok(this.client.reset_login(&required(config)?.0)?))
}

/// Changes the setting one_frame_per_buffer for every attempt whose CONNECT has not left yet.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_set_one_frame_per_buffer(connection: Option<&mut StompConnection>, on: bool) -> StompStatus {
    with(connection, |this| {
        this.client.set_one_frame_per_buffer(on);
        Ok(())
    })
}

unsafe fn optional_text(given: Option<&StompBytes>) -> Result<Option<&str>> {
    given.map(|bytes| unsafe { bytes.text() }).transpose()
}
