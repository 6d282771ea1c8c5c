/// What runs beside a cluster's API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavour {
    /// A host on which workloads are only templates: no webhook admission, and only housekeeping controllers.
    Hub,
    /// An ordinary cluster: a controller manager, a scheduler and simulated nodes.
    Full,
    /// Nothing.
    Bare,
}

/// The cluster to start.
#[derive(Clone, Debug)]
pub struct ClusterSpec {
    /// Unique in the sandbox: it names the cluster's folder, context and nodes.
    pub name: String,
    pub flavour: Flavour,
    /// The nodes' region label. Their zones are this with `a` and `b` appended.
    pub region: String,
    /// Whether to log every write that does not come from the cluster's own components.
    pub audit: bool,
}
