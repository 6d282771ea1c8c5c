//! With whose rights a write to a member is made.

use muster_api::ObjectKey;
use muster_client::Client;
use muster_plan::member::Member;

/// A client for writes of `key`. Unless they are `privileged`, a member with `spec.impersonate` takes them from the
/// account in the object's namespace.
pub fn writing(client: &Client, member: &Member, key: &ObjectKey, privileged: bool) -> Client {
    match member.spec.impersonate.as_ref().zip(key.home()).filter(|_| !privileged) {
        Some((account, namespace)) => client.acting_as(&account.user_in(namespace)),
        None => client.clone(),
    }
}
