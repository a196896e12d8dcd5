//! Links in graphs, diffs, expected objects and contracts.
