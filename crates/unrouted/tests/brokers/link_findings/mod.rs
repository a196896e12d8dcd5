//! Healthy and broken links in `check`, `probe` and `repair`.
