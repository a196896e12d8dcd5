//! Tests the publisher against real RabbitMQ nodes. What the queues hold afterwards is the truth.

mod outages;
mod outcomes;
mod setup;
