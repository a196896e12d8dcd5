//! Searching, sorting and paging of a list. The URL holds all of that state.

use maud::{Markup, html};
use unrouted_core::Name;

use super::request::PageRequest;
use super::widgets::{exchange_title, number};

const ROWS_PER_PAGE: usize = 50;

pub(super) struct Listing<'a> {
    request: &'a PageRequest,
    /// In lower case.
    search: String,
    /// The column to sort by. The caller sorts, because only it knows the rows.
    pub(super) sort_key: String,
    is_reversed: bool,
}

/// The rows of one page of a list.
pub(super) struct ListPage<T> {
    pub(super) rows: Vec<T>,
    /// Links to the previous and the next page.
    pub(super) pager: Markup,
}

impl<'a> Listing<'a> {
    pub(super) fn new(request: &'a PageRequest) -> Self {
        let params = request.params();
        Self {
            request,
            search: params.text("q").trim().to_lowercase(),
            sort_key: params.non_blank("sort").unwrap_or("name".into()),
            is_reversed: params.has("reverse"),
        }
    }

    pub(super) fn is_searching(&self) -> bool {
        !self.search.is_empty()
    }

    /// Whether the search, if there is one, finds a row that has these texts.
    pub(super) fn matches(&self, texts: &[&[u8]]) -> bool {
        if !self.is_searching() {
            return true;
        }
        texts.iter().any(|text| {
            let lowercase = String::from_utf8_lossy(text).to_lowercase();
            lowercase.contains(&self.search)
        })
    }

    /// Whether the search finds a queue or an exchange, by its name or by what the page shows.
    pub(super) fn matches_name(&self, name: &Name) -> bool {
        !self.is_searching() || self.matches(&[name, exchange_title(name).as_bytes()])
    }

    /// As [`Self::matches`], for the texts of a row in the order in which the page shows them.
    pub(super) fn matches_shown(&self, shown_texts: &[String]) -> bool {
        self.matches(&[shown_texts.join(" ").as_bytes()])
    }

    pub(super) fn search_form(&self, label: &str) -> Markup {
        let other_params = self.request.self_link().without("q").without("page");
        html! {
            form .search role="search" {
                (other_params.hidden_fields())
                input type="search" name="q" value=(self.request.params().text("q"))
                    placeholder=(label) aria-label=(label) data-search;
            }
        }
    }

    /// The heading of a column that sorts from A to Z at the first click.
    pub(super) fn text_column(&self, label: &str, key: &str) -> Markup {
        let order = self.aria_sort(key, "ascending", "descending");
        html! { th aria-sort=[order] { (self.sort_link(label, key)) } }
    }

    /// The heading of a column that sorts from the largest number at the first click.
    pub(super) fn number_column(&self, label: &str, key: &str) -> Markup {
        let order = self.aria_sort(key, "descending", "ascending");
        html! { th .numeric aria-sort=[order] { (self.sort_link(label, key)) } }
    }

    /// The order of this column, for screen readers. `None` if the list is sorted by another
    /// column.
    fn aria_sort<'o>(&self, key: &str, normal: &'o str, reversed: &'o str) -> Option<&'o str> {
        if self.sort_key != key {
            None
        } else if self.is_reversed {
            Some(reversed)
        } else {
            Some(normal)
        }
    }

    /// A click on the column that the list is already sorted by reverses the order.
    fn sort_link(&self, label: &str, key: &str) -> Markup {
        let mut link = self.request.self_link().without("page").without("reverse");
        link = link.with("sort", key.as_bytes());
        if self.sort_key == key && !self.is_reversed {
            link = link.with("reverse", b"1");
        }
        html! { a href=(link) { (label) } }
    }

    /// Reverses the sorted rows if the URL says so, and cuts out the page that it asks for.
    pub(super) fn page<T>(&self, mut rows: Vec<T>) -> ListPage<T> {
        if self.is_reversed {
            rows.reverse();
        }
        let total = rows.len();
        let last_page = total.div_ceil(ROWS_PER_PAGE).max(1);
        let wanted_page: usize = self.request.params().text("page").parse().unwrap_or(1);
        let page = wanted_page.clamp(1, last_page);
        let start = (page - 1) * ROWS_PER_PAGE;
        let end = total.min(start + ROWS_PER_PAGE);
        let pager = html! {
            @if last_page > 1 {
                nav .pager aria-label="Pages" {
                    span .muted { (start + 1) "–" (end) " of " (number(total)) }
                    @if page > 1 {
                        (self.page_button("Previous", page - 1))
                    }
                    @if page < last_page {
                        (self.page_button("Next", page + 1))
                    }
                }
            }
        };
        ListPage {
            rows: rows.drain(start..end).collect(),
            pager,
        }
    }

    fn page_button(&self, label: &str, page: usize) -> Markup {
        let page = page.to_string();
        let link = self.request.self_link().with("page", page.as_bytes());
        html! { a .button href=(link) { (label) } }
    }
}
