use stomp_broker::Broker;
use stomp_tokio::WebSocket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

async fn serve(broker: &Broker) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, axum::Router::new().nest("/sockjs", broker.sockjs())).into_future());
    address
}

#[tokio::test]
async fn info_answers_only_the_origins_that_may_connect() {
    let address = serve(&Broker::builder().allow_origin("https://app.example").anonymous()).await;
    for (origin, expected) in
        [("https://app.example", "allow-origin: https://app.example"), ("https://other.example", "403")]
    {
        let (mut socket, mut response) = (TcpStream::connect(&address).await.unwrap(), String::new());
        let request = format!(
            "GET /sockjs/info?t=1 HTTP/1.1\r\nhost: {address}\r\norigin: {origin}\r\nconnection: close\r\n\r\n"
        );
        socket.write_all(request.as_bytes()).await.unwrap();
        socket.read_to_string(&mut response).await.unwrap();
        assert!(response.contains(expected), "{response}");
    }
}

#[tokio::test]
async fn large_text_arrives_whole_and_other_bytes_keep_the_frame_whole() {
    let broker = Broker::anonymous();
    let (address, text) = (serve(&broker).await, "ż😀\"".repeat(50_000));
    broker.publish("/queue/a", &text).await.unwrap();
    broker.publish("/queue/a", b"a\xff\xf0\x9fb").await.unwrap();
    let url = format!("ws://{address}/sockjs/000/abc/websocket").parse().unwrap();
    let mut socket = WebSocket::connect(url, TcpStream::connect(&address).await.unwrap()).await.unwrap();
    let hello = ["CONNECT\naccept-version:1.2\n\n\0", "SUBSCRIBE\nid:1\ndestination:/queue/a\n\n\0"];
    socket.write_all(&serde_json::to_vec(&hello).unwrap()).await.unwrap();
    socket.flush().await.unwrap();
    let mut received = Vec::new();
    while !received.ends_with(br#"b\u0000"]"#) {
        assert_ne!(socket.read_buf(&mut received).await.unwrap(), 0);
    }
    broker.shutdown().await;
    socket.read_to_end(&mut received).await.unwrap();

    let received = String::from_utf8(received).unwrap();
    let messages = received.strip_prefix("oa").unwrap().strip_suffix(r#"c[3000,"Go away!"]"#).unwrap();
    let stomp = serde_json::from_str::<Vec<String>>(&messages.replace("\"]a[\"", "\",\"")).unwrap().concat();
    assert!(stomp.starts_with("CONNECTED") && stomp.contains(&format!("\n\n{text}\0")));
    assert!(stomp.contains("content-length:5\n\na???b\0"));
}
