//! Queues, supervision, clients and informers.
