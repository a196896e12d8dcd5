//! Where real messages end, past their first queue.
