use std::io;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Request, Response, StatusCode, Uri};
use stomp_proto::bytes::{Buf, BytesMut};
use stomp_proto::websocket::SUBPROTOCOLS;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::{client, derive_accept_key, server};

use super::{WebSocket, invalid};
use crate::transport::failure::Refusal;

const MAX_HEAD: usize = 64 << 10;

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    /// The client's handshake, which offers the STOMP subprotocols.
    pub async fn connect(uri: Uri, stream: S) -> io::Result<Self> {
        Self::connect_with(&uri, &HeaderMap::new(), stream).await
    }

    pub(crate) async fn connect_with(uri: &Uri, extra: &HeaderMap, mut stream: S) -> io::Result<Self> {
        let mut headers = uri.into_client_request().map_err(invalid)?.into_parts().0.headers;
        headers.insert(header::SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOLS.join(", ").parse().map_err(invalid)?);
        headers.extend(extra.clone());
        // tungstenite's own writer would log the query and the headers, which may hold a token.
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut request = format!("GET {}{query} HTTP/1.1\r\n", uri.path()).into_bytes();
        for (name, value) in &headers {
            request.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        write_head(&mut stream, &request).await?;

        let (Answer(response), input) = read_head(&mut stream).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(not_upgraded(response.status()));
        }
        let proof = derive_accept_key(headers[header::SEC_WEBSOCKET_KEY].as_bytes());
        if response.headers().get(header::SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != proof) {
            return Err(invalid("the server's answer has the wrong Sec-WebSocket-Accept"));
        }
        check_agreement(&headers, response.headers())?;
        Ok(Self::new(stream, true, input))
    }

    /// The server's handshake, which picks the newest subprotocol on offer. It takes any path and origin.
    pub async fn accept(stream: S) -> io::Result<Self> {
        Self::accept_if(stream, |_| true).await
    }

    /// Like [`accept`](Self::accept), but answers 403 unless `is_allowed` passes the request's path and `Origin`.
    ///
    /// Neither has a time limit of its own.
    pub async fn accept_if(mut stream: S, is_allowed: impl FnOnce(&Request<()>) -> bool) -> io::Result<Self> {
        let (request, input) = read_head::<server::Request>(&mut stream).await?;
        match upgrade_response(&request) {
            Ok(response) if is_allowed(&request) => respond(&mut stream, &response).await?,
            Ok(_) => return refuse(stream, StatusCode::FORBIDDEN, invalid("the request is not allowed")).await,
            Err(error) => return refuse(stream, StatusCode::BAD_REQUEST, error).await,
        }
        Ok(Self::new(stream, false, input))
    }

    /// The server's end of a stream that an HTTP server has upgraded, with [`upgrade_response`] as its answer.
    pub fn from_upgraded(stream: S) -> Self {
        Self::new(stream, false, BytesMut::new())
    }
}

/// The answer to a WebSocket request, with the newest STOMP subprotocol on offer. It fails for any other request.
pub fn upgrade_response<B>(request: &Request<B>) -> io::Result<Response<()>> {
    let mut response = server::create_response_with_body(request, || ()).map_err(invalid)?;
    let offered = || items(request.headers(), header::SEC_WEBSOCKET_PROTOCOL);
    if let Some(name) = SUBPROTOCOLS.into_iter().find(|name| offered().any(|offer| offer == name.as_bytes())) {
        response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
    }
    Ok(response)
}

/// The server's response. tungstenite refuses HTTP/1.0, in which a proxy may say why it does not upgrade.
struct Answer(client::Response);

impl TryParse for Answer {
    fn try_parse(input: &[u8]) -> tungstenite::Result<Option<(usize, Self)>> {
        let parsed = match input.strip_prefix(b"HTTP/1.0 ").filter(|rest| !rest.starts_with(b"101")) {
            Some(rest) => client::Response::try_parse(&[b"HTTP/1.1 ", rest].concat()),
            None => client::Response::try_parse(input),
        };
        Ok(parsed?.map(|(len, response)| (len, Self(response))))
    }
}

/// The headers and the body are not shown, since they may repeat the token.
fn not_upgraded(status: StatusCode) -> io::Error {
    let text = |advice| format!("the server answered {status}: {advice}");
    let advice = match status.as_u16() {
        401 | 403 | 407 => {
            let refusal = Refusal(text("check the token, and the handshake's headers such as Origin"));
            return io::Error::new(io::ErrorKind::PermissionDenied, refusal);
        }
        300..=399 => "redirects are not followed, so use the final URL",
        408 | 429 | 500.. => "it, or the broker behind it, is busy or down",
        200..=299 | 404 | 405 | 410 => "check the URL's path",
        _ => "check the URL and the handshake's headers, and that any proxy passes WebSocket on",
    };
    invalid(text(advice))
}

/// The server has to have switched to WebSocket, with nothing but what was offered.
fn check_agreement(request: &HeaderMap, response: &HeaderMap) -> io::Result<()> {
    let has = |name, word: &str| items(response, name).any(|item| item.eq_ignore_ascii_case(word.as_bytes()));
    if !has(header::UPGRADE, "websocket") || !has(header::CONNECTION, "upgrade") {
        return Err(invalid("the server's answer does not upgrade the connection to WebSocket"));
    }
    if let Some(name) = items(response, header::SEC_WEBSOCKET_EXTENSIONS).next() {
        return Err(invalid(format_args!(
            "the server chose the extension {}, which was not offered",
            name.escape_ascii()
        )));
    }
    for (number, name) in items(response, header::SEC_WEBSOCKET_PROTOCOL).enumerate() {
        if number != 0 || !items(request, header::SEC_WEBSOCKET_PROTOCOL).any(|offer| offer == name) {
            let fault = if number == 0 { "which was not offered" } else { "besides another" };
            return Err(invalid(format_args!("the server chose the subprotocol {}, {fault}", name.escape_ascii())));
        }
    }
    Ok(())
}

/// The items of a header that is a list.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let items = headers.get_all(name).into_iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// The HTTP head, and the bytes that came after it.
async fn read_head<T: TryParse>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(T, BytesMut)> {
    let mut input = BytesMut::with_capacity(1 << 10);
    while input.len() < MAX_HEAD {
        if stream.read_buf(&mut input).await? == 0 {
            return Err(invalid("the connection ended during the handshake"));
        }
        if let Some((len, head)) = T::try_parse(&input).map_err(|error| invalid(format_args!("no HTTP: {error}")))? {
            input.advance(len);
            return Ok((head, input));
        }
    }
    Err(invalid("the handshake is over 64 KiB"))
}

async fn write_head(stream: &mut (impl AsyncWrite + Unpin), head: &[u8]) -> io::Result<()> {
    stream.write_all(head).await?;
    stream.flush().await
}

async fn respond(stream: &mut (impl AsyncWrite + Unpin), response: &Response<()>) -> io::Result<()> {
    let mut head = Vec::new();
    server::write_response(&mut head, response).map_err(io::Error::other)?;
    write_head(stream, &head).await
}

async fn refuse<T>(mut stream: impl AsyncWrite + Unpin, status: StatusCode, why: io::Error) -> io::Result<T> {
    let response = Response::builder().status(status).header(header::CONTENT_LENGTH, 0);
    let response = response.header(header::SEC_WEBSOCKET_VERSION, 13).body(()).map_err(invalid)?;
    respond(&mut stream, &response).await?;
    Err(why)
}
