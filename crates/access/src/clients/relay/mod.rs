//! Both ends of the relay. One invocation carries one HTTP request, token included, and returns the whole reply.

mod far_end;
mod message;
mod near_end;

pub use far_end::Destination;
pub(crate) use near_end::Relay;
