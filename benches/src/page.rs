//! Puts a run's figures into the tables of a Markdown page.

/// The page with each row replaced by the one in `rows` that has the same work and the same peer.
pub fn update(page: &str, rows: &[String]) -> String {
    let newest = |line| rows.iter().find(|row| key(row) == key(line)).map_or(line, String::as_str);
    page.lines().flat_map(|line| [newest(line), "\n"]).collect()
}

fn key(row: &str) -> [Option<&str>; 2] {
    [1, 3].map(|column| row.split('|').nth(column))
}
