//! Search, sort and paging, all of them in the URL.

use maud::{Markup, html};

use super::visit::Visit;
use super::widgets::number;

const PAGE: usize = 50;

pub(super) struct Listing<'l> {
    visit: &'l Visit<'l>,
    query: String,
    pub(super) sort: String,
    is_reversed: bool,
}

impl<'l> Listing<'l> {
    pub(super) fn new(visit: &'l Visit<'l>) -> Self {
        let params = visit.params;
        Self {
            visit,
            query: params.text("q").trim().to_lowercase(),
            sort: params.filled("sort").unwrap_or("name".into()),
            is_reversed: params.has("reverse"),
        }
    }

    pub(super) fn is_searching(&self) -> bool {
        !self.query.is_empty()
    }

    pub(super) fn admits(&self, texts: &[&[u8]]) -> bool {
        !self.is_searching()
            || texts.iter().any(|text| {
                String::from_utf8_lossy(text)
                    .to_lowercase()
                    .contains(&self.query)
            })
    }

    pub(super) fn search(&self, label: &str) -> Markup {
        html! {
            form .search role="search" {
                (self.visit.here().without("q").without("page").hidden_fields())
                input type="search" name="q" value=(self.visit.params.text("q")) placeholder=(label) aria-label=(label) data-slash;
            }
        }
    }

    /// Names go from A and figures from the largest, until the heading is chosen again.
    pub(super) fn column(&self, label: &str, key: &str, is_figure: bool) -> Markup {
        let link = self
            .visit
            .here()
            .without("page")
            .without("reverse")
            .with("sort", key);
        let order = (self.sort == key).then_some(if is_figure == self.is_reversed {
            "ascending"
        } else {
            "descending"
        });
        let link = if self.sort == key && !self.is_reversed {
            link.with("reverse", "1")
        } else {
            link
        };
        html! { th .figure[is_figure] aria-sort=[order] { a href=(link) { (label) } } }
    }

    /// The page's rows, and the links to the others.
    pub(super) fn page<T>(&self, mut rows: Vec<T>) -> (Vec<T>, Markup) {
        if self.is_reversed {
            rows.reverse();
        }
        let (total, last) = (rows.len(), rows.len().div_ceil(PAGE).max(1));
        let page = self
            .visit
            .params
            .text("page")
            .parse()
            .unwrap_or(1)
            .clamp(1, last);
        let (from, to) = ((page - 1) * PAGE, total.min(page * PAGE));
        let pager = html! {
            @if last > 1 {
                nav .pager aria-label="Pages" {
                    span .muted { (from + 1) "–" (to) " of " (number(Some(total as u64))) }
                    @for (label, other) in [("Previous", page - 1), ("Next", page + 1)] {
                        @if (1..=last).contains(&other) { a .button href=(self.visit.here().with("page", other.to_string())) { (label) } }
                    }
                }
            }
        };
        (rows.drain(from..to).collect(), pager)
    }
}
