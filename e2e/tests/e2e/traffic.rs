//! The `services` and `dns` controllers. They install CRDs and watch whole members, so each member is the test's own.

mod dns;
mod services;
