//! Streams of frames that vary in ids and lengths, with headers in the order that each peer writes.

use fastrand::Rng;
use serde_json::Value;

/// Enough that the branch predictor cannot learn the stream.
pub const FRAMES: usize = 4096;

#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    pub frames: usize,
    pub body_bytes: u64,
}

impl Stream {
    /// The number of frames, and a checksum that counts them, their bodies and the headers read from each.
    pub fn expected(&self, headers: u64) -> (usize, u64) {
        (self.frames, self.frames as u64 * (1 + headers) + self.body_bytes)
    }

    fn push(&mut self, command: &str, headers: &[String], body: &[u8], eol: &str) {
        self.bytes.extend(format!("{command}{eol}{}{eol}{eol}", headers.join(eol)).bytes());
        self.bytes.extend(body);
        self.bytes.push(0);
        // Brokers end each frame with an EOL; most clients do not.
        self.bytes.extend(eol.bytes().filter(|_| command == "MESSAGE"));
        self.frames += 1;
        self.body_bytes += body.len() as u64;
    }
}

pub fn word(rng: &mut Rng, len: std::ops::RangeInclusive<usize>) -> String {
    (0..rng.usize(len)).map(|_| rng.alphanumeric()).collect()
}

/// Within an eighth of `len`.
pub fn body(rng: &mut Rng, len: usize) -> Vec<u8> {
    word(rng, len - len / 8..=len + len / 8).into()
}

#[derive(Clone, Copy)]
pub struct Rabbit {
    pub frames: usize,
    pub body: usize,
    pub is_counted: bool,
    pub is_shuffled: bool,
    pub eol: &'static str,
    pub more_headers: fn(&mut Rng) -> Vec<String>,
}

impl Rabbit {
    pub const SMALL: Self = Self {
        frames: FRAMES,
        body: 64,
        is_counted: true,
        is_shuffled: false,
        eol: "\n",
        more_headers: |_| Vec::new(),
    };

    pub fn stream(self) -> Stream {
        let (mut rng, mut stream) = (Rng::with_seed(1), Stream::default());
        let session = word(&mut rng, 22..=22);
        for _ in 0..self.frames {
            let (subscription, body) = (rng.u32(1..=4), body(&mut rng, self.body));
            let digits = rng.u32(3..=7);
            let id = format!("T_s{subscription}@@session-{session}@@{}", rng.u32(..10_u32.pow(digits)));
            let mut headers = vec![
                format!("subscription:s{subscription}"),
                format!("destination:/queue/{}", word(&mut rng, 4..=12)),
                format!("message-id:{id}"),
                format!("redelivered:{}", rng.u8(..10) == 0),
                format!("ack:{id}"),
                format!("content-type:{}", rng.choice(["text/plain", "application/json"]).unwrap()),
            ];
            headers.extend((self.more_headers)(&mut rng));
            headers.extend(self.is_counted.then(|| format!("content-length:{}", body.len())));
            if self.is_shuffled {
                rng.shuffle(&mut headers);
            }
            stream.push("MESSAGE", &headers, &body, self.eol);
        }
        stream
    }
}

pub fn activemq() -> Stream {
    let (mut rng, mut stream) = (Rng::with_seed(2), Stream::default());
    for _ in 0..FRAMES {
        let headers = [
            "expires:0".to_owned(),
            format!("destination:/queue/{}", word(&mut rng, 4..=12)),
            format!("ack:ID\\cbroker-38211-1798901938415-4\\c{}", rng.u32(..100_000)),
            format!("subscription:s{}", rng.u32(1..=4)),
            format!("priority:{}", rng.u8(..10)),
            format!("message-id:ID\\cbroker-38211-1798901938415-3\\c{}\\c-1\\c1\\c{}", rng.u8(..), rng.u32(..100_000)),
            format!("timestamp:{}", 1_798_902_046_175 + rng.u64(..1_000_000)),
            format!("persistent:{}", rng.bool()),
            format!("correlation-id:{}", word(&mut rng, 8..=20)),
            "content-type:application/json".to_owned(),
            format!("type:{}", word(&mut rng, 4..=10)),
            format!("tenant:{}", word(&mut rng, 3..=8)),
        ];
        stream.push("MESSAGE", &headers, &body(&mut rng, 256), "\n");
    }
    stream
}

pub fn sends(frames: usize, len: usize) -> Stream {
    let (mut rng, mut stream) = (Rng::with_seed(3), Stream::default());
    for _ in 0..frames {
        let body = body(&mut rng, len);
        let headers = [
            format!("destination:/queue/{}", word(&mut rng, 4..=12)),
            "content-type:application/json".to_owned(),
            "persistent:true".to_owned(),
            format!("correlation-id:{}", word(&mut rng, 8..=20)),
            format!("content-length:{}", body.len()),
        ];
        stream.push("SEND", &headers, &body, "\n");
    }
    stream
}

/// The messages of real brokers in the conformance scenarios, as far as every peer can read them.
pub fn recorded() -> Stream {
    let scenarios: Vec<Value> =
        serde_json::from_str(include_str!("../../tests/scenarios/client/brokers.json")).unwrap();
    let recorded = scenarios.iter().filter(|scenario| scenario["recorded_from"].is_string());
    let reads = recorded.flat_map(|scenario| scenario["steps"].as_array().unwrap()).filter_map(|step| step[1].as_str());
    let is_usable = |read: &&str| {
        read.starts_with("MESSAGE") && read.is_ascii() && read.matches('\0').count() == 1 && !read.contains('\r')
    };
    let messages: Vec<_> = reads.filter(is_usable).collect();
    let (mut rng, mut stream) = (Rng::with_seed(4), Stream::default());
    for _ in 0..FRAMES {
        let (head, body) = rng.choice(&messages).unwrap().split_once("\n\n").unwrap();
        let headers: Vec<_> = head.lines().skip(1).map(str::to_owned).collect();
        stream.push("MESSAGE", &headers, body.trim_end_matches(['\0', '\n']).as_bytes(), "\n");
    }
    stream
}
