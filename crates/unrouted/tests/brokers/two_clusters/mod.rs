//! Journeys from one broker to another.
