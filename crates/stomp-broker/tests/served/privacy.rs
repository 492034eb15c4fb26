//! Random users subscribe to random names and patterns, and the host then sends everywhere.

use stomp_broker::{Broker, Call, Request};
use stomp_proto::Command;

use crate::harness::{Peer, check_secret, enter};

const USERS: [&str; 8] = ["al", "alice", "al/queue", "al%2Fqueue", "*", "**", "queue", "topic"];
const PATHS: [&str; 8] = [
    "/topic/open/a",
    "/topic/open",
    "/topic/opened",
    "/topic/admin",
    "/topic/queue/x",
    "/queue/x",
    "/queue/secret",
    "/sub/x",
];

/// A hook that knows nothing of patterns or of `/user/queue`.
fn is_allowed(destination: &str) -> bool {
    !["/topic/admin", "/topic/opened", "/user/alice/queue/secret"].contains(&destination)
}

fn random_name(random: &mut fastrand::Rng) -> String {
    let home = ["".into(), "".into(), "/user".into(), format!("/user/{}", random.choice(USERS).unwrap())];
    let name = random.choice(home).unwrap() + PATHS.get(random.usize(..=PATHS.len())).unwrap_or(&"/app/x");
    let blur = |segment: &str| match random.u8(..16) {
        0 => "/*".into(),
        1 => "/**".into(),
        2 => format!("/{segment:.2}*"),
        3 => format!("/?{}", &segment[1..]),
        _ => format!("/{segment}"),
    };
    name.split('/').skip(1).map(blur).collect()
}

/// The bodies of what has arrived, or `None` if the broker has refused something.
async fn heard(peer: &mut Peer, head: &str) -> Option<Vec<String>> {
    peer.write(&format!("{head}\nreceipt:r"), "").await;
    let mut bodies = Vec::new();
    loop {
        let frame = peer.next().await?;
        match frame.command() {
            Command::Message => bodies.push(String::from_utf8(frame.body().into()).unwrap()),
            command => return (command == Command::Receipt).then_some(bodies),
        }
    }
}

#[tokio::test]
async fn no_subscription_hears_another_users_message_or_a_refused_one() {
    let (mut private, mut by_pattern) = (0, 0);
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let builder = Broker::builder()
            .topic_prefix("/sub")
            .on_subscribe("/app/{x}", async |call: Call| Ok(call.reply(format!("route\n{}", call.param("x"))).await?));
        let hook = |request: &Request<'_>| is_allowed(request.destination());
        let has_hook = seed % 3 != 0;
        let builder = match seed % 3 {
            0 => builder,
            1 => builder.authorize(hook),
            _ => builder.authorize(hook).allow_patterns("/topic/open").allow_patterns("/user/topic"),
        };
        let (broker, mut listeners) = (builder.login(check_secret), Vec::new());
        for _ in 0..60 {
            let (user, name) = (random.choice(USERS).unwrap(), random_name(&mut random));
            let mut peer = enter(&broker, user).await;
            if let Some(snapshot) = heard(&mut peer, &format!("SUBSCRIBE\nid:1\ndestination:{name}")).await {
                assert!(snapshot.is_empty() || !name.contains(['*', '?']), "{name} has reached a route");
                listeners.push((user, name, peer));
            }
        }
        // Each body says whom it is for and what a hook would be asked.
        for path in PATHS {
            broker.publish(path, format!("everyone\n{path}")).await.unwrap();
            for user in USERS {
                let (name, body) = (format!("/user/{user}{path}"), format!("{user}\n/user/{user}{path}"));
                broker.send_to_user(user, path, &body).await.unwrap();
                if !user.contains('/') {
                    broker.publish(name, body).await.unwrap();
                }
            }
        }
        for (user, name, mut peer) in listeners {
            for body in heard(&mut peer, "BEGIN\ntransaction:t").await.unwrap() {
                let (addressee, destination) = body.split_once('\n').unwrap();
                let context = format!("seed {seed}: {user} on {name} has heard {body:?}");
                assert!(addressee == "everyone" || addressee == user, "{context}");
                assert!(!has_hook || is_allowed(destination), "{context}");
                private += usize::from(addressee == user);
                by_pattern += usize::from(has_hook && name.contains(['*', '?']));
            }
        }
    }
    assert!(private > 500 && by_pattern > 20, "too little was heard to show anything: {private}, {by_pattern}");
}
