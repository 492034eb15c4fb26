//! Replays the files in `tests/scenarios/`, whose format is in `docs/scenarios.md`.
//!
//! Each scenario is a test, so `cargo test --test conformance NAME` runs one.

mod client;
mod replay;
mod server;
mod settings;
mod transcript;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

use replay::{Feed, Player, replay};

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn load(role: &str) -> Vec<Value> {
    let mut paths: Vec<_> =
        fs::read_dir(root().join("tests/scenarios").join(role)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: &PathBuf| {
        serde_json::from_slice::<Vec<Value>>(&fs::read(path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    paths.iter().flat_map(read).collect()
}

fn names(role: &str) -> Vec<String> {
    load(role).iter().map(|scenario| scenario["name"].as_str().unwrap().to_owned()).collect()
}

fn check<P: Player>(role: &str, scenario: &Value) {
    let (name, transcript) = (scenario["name"].as_str().unwrap(), replay::<P>(scenario, Feed::AsWritten));
    assert_eq!(replay::<P>(scenario, Feed::ByteByByte), transcript, "it differs when fed a byte at a time");
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(root().join("snapshots").join(role));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, transcript));
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn scenarios<P: Player>(role: &'static str) -> impl Iterator<Item = Trial> {
    load(role).into_iter().map(move |scenario| {
        trial(format!("{role}::{}", scenario["name"].as_str().unwrap()), move || check::<P>(role, &scenario))
    })
}

fn main() {
    let mut trials = vec![
        trial("each_snapshot_has_exactly_one_scenario", each_snapshot_has_exactly_one_scenario),
        trial(
            "the_conformance_page_names_only_scenarios_that_exist",
            the_conformance_page_names_only_scenarios_that_exist,
        ),
    ];
    trials.extend(scenarios::<client::ClientPlayer>("client").chain(scenarios::<server::ServerPlayer>("server")));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn each_snapshot_has_exactly_one_scenario() {
    for role in ["client", "server"] {
        let files = fs::read_dir(root().join("snapshots").join(role)).unwrap();
        let mut balance = BTreeMap::new();
        for name in files.filter_map(|file| Some(file.ok()?.file_name().to_str()?.strip_suffix(".snap")?.to_owned())) {
            balance.insert(name, 1);
        }
        names(role).into_iter().for_each(|name| *balance.entry(name).or_default() -= 1);
        balance.retain(|_, count| *count != 0);
        assert!(balance.is_empty(), "{role} snapshots less scenarios: {balance:?}");
    }
}

fn the_conformance_page_names_only_scenarios_that_exist() {
    let page = fs::read_to_string(root().join("docs/conformance.md")).unwrap();
    for role in ["client", "server"] {
        let (names, prefix) = (names(role), format!("{role}/"));
        let named: Vec<_> = page.split('`').filter_map(|code| code.strip_prefix(&prefix)).collect();
        let missing: Vec<_> = named.iter().filter(|&&name| !names.iter().any(|known| known == name)).collect();
        assert!(missing.is_empty() && !named.is_empty(), "there is no {role} scenario {missing:?}");
    }
}
