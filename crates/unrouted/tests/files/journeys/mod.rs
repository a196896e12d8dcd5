//! Following a message past its first queue.
