//! muster's controllers.
