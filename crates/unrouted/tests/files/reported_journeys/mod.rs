//! Cases from public reports whose cause lies before the exchange or past the first queue.
