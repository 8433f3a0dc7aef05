//! Renders the JSON report, which is the record in the same format in which it is saved. Several
//! records become a JSON array.

use crate::view::RecordView;
use bench_core::store;

pub fn render(views: &[RecordView]) -> String {
    if let [view] = views {
        return store::to_json(view.record) + "\n";
    }
    let all: Vec<String> = views
        .iter()
        .map(|view| store::to_json(view.record))
        .collect();
    format!("[{}]\n", all.join(","))
}
