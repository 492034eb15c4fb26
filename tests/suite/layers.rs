//! The imports of `src/client` run one way, as `docs/architecture.md` shows.

use std::fs;
use std::path::Path;

/// Each may name only those before it.
const ORDER: [&str; 10] =
    ["brokers", "events", "outcomes", "tables", "role", "commands", "config", "sending", "receiving", "session"];

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

#[test]
fn each_folder_of_the_client_imports_only_those_below_it() {
    let client = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/client");
    assert_eq!(fs::read_dir(&client).unwrap().count(), ORDER.len() + 1, "a folder is missing from the order");
    for (rank, name) in ORDER.iter().enumerate() {
        let text = sources(&client.join(name));
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            let names =
                |other: &&str| ["client::", "super::"].iter().any(|up| line.contains(&format!("{up}{other}::")));
            assert!(!ORDER[rank + 1..].iter().any(names), "{name} has: {line}");
        }
    }
}
