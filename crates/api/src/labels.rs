//! The labels, annotations and taints that muster writes. They are stored in users' clusters, so they never change.

/// The field manager of every write.
pub const MANAGER: &str = "muster";

/// Label on each copy. Its value is the federation's name.
pub const FEDERATION: &str = "muster.dev/federation";

/// The federation's name unless one is chosen. Any number of hosts have it, so their copies also name their [`HOST`].
pub const DEFAULT_FEDERATION: &str = "default";

/// Annotation on each copy of the default federation: the id of the host that wrote it. Also the label on the
/// ConfigMaps in which a host stores the ids that it answers for.
pub const HOST: &str = "muster.dev/host";

/// Annotation on each copy: a digest of what was applied, then `/` and the replica count if muster set one.
pub const APPLIED: &str = "muster.dev/applied";

/// Annotation on each copy: the UID of the Propagation that it was written under.
pub const PROPAGATION: &str = "muster.dev/propagation";

/// Annotation on a copy: the UID of the template that it was last written from. A manifest in a Bundle has none.
pub const TEMPLATE: &str = "muster.dev/template";

/// Annotation on a copy that existed before muster took it over.
pub const ADOPTED: &str = "muster.dev/adopted";

/// Annotation on a namespace that muster created only so that a copy could go in it. Its value is the federation's
/// chosen name, or else the host's id.
pub const CREATED_FOR: &str = "muster.dev/created-for";

/// Annotation on a Namespace or CRD that muster released instead of deleting it. Its value is as for [`CREATED_FOR`].
pub const LEFT_BY: &str = "muster.dev/left-by";

/// Annotation on the ReplicaSet that muster makes on a hub for Helm: the generation of its Deployment.
pub const STANDS_FOR: &str = "muster.dev/stands-for";

/// Annotation on a copy that Overrides changed: each one's kind and name, and the start of its CRD's UID.
pub const OVERRIDES: &str = "muster.dev/overrides";

/// Annotation that someone puts on a copy, in its member. While it is "true", muster neither changes nor removes the copy.
pub const PAUSED: &str = "muster.dev/paused";

/// Annotation that a user puts on an autoscaler: the metrics of which every member reads the whole.
pub const SHARED_METRICS: &str = "muster.dev/shared-metrics";

/// Annotation on a template: a whole number. In each member, a Placement's lower waves are ready before it is written.
pub const WAVE: &str = "muster.dev/wave";

/// Annotation on a template: `before` or `after` the rest of its Placement. A Job with it runs for each revision.
pub const HOOK: &str = "muster.dev/hook";

/// Annotation by which a user says why an object was changed.
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";

/// Every annotation that muster puts on a copy.
pub const COPY_ANNOTATIONS: [&str; 6] = [APPLIED, PROPAGATION, HOST, TEMPLATE, ADOPTED, OVERRIDES];

/// Annotation on what `muster join` created, in the member and in the host. Its value is what the account or the agent
/// is named after.
pub const JOINED_FOR: &str = "muster.dev/joined-for";

/// Annotation on a member's Secret: the account that `muster join` made in the member, as JSON.
pub const JOINED_ACCOUNT: &str = "muster.dev/joined-account";

/// Annotation on a MemberCluster: the id of the cluster that `muster join` found.
pub const JOINED_CLUSTER: &str = "muster.dev/joined-cluster";

/// Annotation on a MemberCluster with a tunnel: the ClusterRole that `muster join` last gave its agent.
pub const JOINED_ROLE: &str = "muster.dev/joined-role";

/// Annotation on a MemberCluster: the `--members-from` that its credentials come from.
pub const SOURCE: &str = "muster.dev/source";

/// Annotation on a MemberCluster: the labels that muster copied from its source, as JSON.
pub const COPIED_LABELS: &str = "muster.dev/copied-labels";

/// Label on the Secrets that hold a Placement's revisions. Its value is the end of its PlacementRollout's name.
pub const REVISION_OF: &str = "muster.dev/revision-of";

/// Key of the `NoSchedule` taint that `muster cordon` sets.
pub const CORDON_TAINT: &str = "muster.dev/cordon";

/// Key of the `NoExecute` taint that `muster drain` sets.
pub const DRAIN_TAINT: &str = "muster.dev/drain";

/// Label on what the `services` controller makes in a member. Its value is as for [`CREATED_FOR`].
pub const IMPORTED_BY: &str = "muster.dev/imported-by";

/// Annotation on a ServiceImport: the member whose export is the oldest, and so settles conflicts.
pub const OLDEST_EXPORT: &str = "muster.dev/oldest-export";

/// Annotation on a ServiceImport and its Service: a digest of what was written.
pub const IMPORTED: &str = "muster.dev/imported";

/// Annotation on an imported EndpointSlice whose endpoints are not ready only because their member is unreachable.
pub const STALE: &str = "muster.dev/stale";

/// Label on the DNSEndpoints that muster writes, and their annotation that says, as JSON, what each is for.
pub const DNS: &str = "muster.dev/dns";
