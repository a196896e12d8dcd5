//! The second look at links.
