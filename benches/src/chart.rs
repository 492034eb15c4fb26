//! The headline rows as an SVG bar chart.

use crate::harness::Row;
use crate::peers::IRIDIUM;

const HEADLINES: [&str; 6] = [
    "Receive: R",
    "Receive: A",
    "Receive: 4",
    "Receive, read 3 headers, ack: R",
    "`send_with`: one header, 64",
    "Server: SEND in, 64",
];
const BAR_START: f64 = 300.0;
const BAR_WIDTH: f64 = 330.0;

pub fn draw(rows: &[Row]) -> String {
    let is_headline = |row: &&Row| row.beside == IRIDIUM && HEADLINES.iter().any(|start| row.work.starts_with(start));
    let rows: Vec<_> = rows.iter().filter(is_headline).collect();
    let scale = BAR_WIDTH / rows.iter().map(|row| row.theirs).fold(1.0, f64::max);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Nanoseconds per message: <tspan fill="#1766aa">stomp-proto, whole session</tspan> and <tspan fill="#777">iridium-stomp 0.6.0, codec only</tspan></text>
"##,
        48 + 46 * rows.len()
    );
    for (number, row) in rows.iter().enumerate() {
        let top = 44 + 46 * number;
        svg += &format!("<text x=\"12\" y=\"{}\">{}</text>\n", top + 22, row.work.replace('`', ""));
        let ours = format!("{:.0} ({:.1}× as fast)", row.ours, row.theirs / row.ours);
        for (y, nanos, colour, label) in
            [(top, row.ours, "#1766aa", ours), (top + 18, row.theirs, "#aaa", format!("{:.0}", row.theirs))]
        {
            let width = nanos * scale;
            svg += &format!("<rect x=\"{BAR_START}\" y=\"{y}\" width=\"{width:.1}\" height=\"16\" fill=\"{colour}\"/>");
            svg += &format!("<text x=\"{:.1}\" y=\"{}\">{label}</text>\n", BAR_START + width + 6.0, y + 13);
        }
    }
    svg + "</svg>\n"
}
