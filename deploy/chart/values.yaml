image:
  repository: muster
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2

# Further flags of `muster run`, such as --federation=prod.
args: []
# text or json
logFormat: text
# Serve the probes and metrics on IPv6, for a cluster whose pods have such addresses first.
ipv6: false

# muster installs and upgrades its own CRDs when it starts. With false it gets no right to, and you apply `muster crds`.
installCRDs: true

rbac:
  # What muster may read as templates, and write the status of. With [], only Bundles can be placed.
  #   - {apiGroups: [apps], resources: [deployments]}
  #   - {apiGroups: [""], resources: [configmaps, services]}
  templates:
    - {apiGroups: ["*"], resources: ["*"]}

# A Secret with the kubeconfig of a host other than this cluster. muster then gets no rights in this one.
host:
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig

# A Secret whose every key is a kubeconfig for --members. Members from `muster join` need none.
membersSecret: ""

# Credential plugins. Each is copied from an image that has `cp`, and put on muster's PATH.
#   - name: aws-iam-authenticator
#     image: registry.example.com/aws-iam-authenticator:0.7
#     path: /usr/local/bin/aws-iam-authenticator
#     allowInSecrets: false    # true adds --allow-exec-plugin: read docs/members.md first
plugins: []

# Takes the tunnels of members' agents, at the Service muster-tunnel.
tunnel:
  enabled: false
  service:
    type: ClusterIP
    port: 8443
    annotations: {}

# Passes users' requests on to the members, at the Service muster-proxy. TLS must reach muster unopened.
proxy:
  enabled: false
  # Where users reach that Service. The default is its name in this cluster.
  url: ""
  service:
    type: ClusterIP
    port: 443
    annotations: {}

# Publishes a ClusterProfile for each member, and PlacementDecisions for each Placement.
clusterProfiles:
  enabled: false

# The Multi-Cluster Services API, for members whose pod networks route to each other.
services:
  enabled: false

# Publishes a weighted DNSEndpoint for each placed route, for external-dns.
dns:
  enabled: false

inventory:
  enabled: false
  # Further kinds, such as batch/v1/Job.
  kinds: []
  # The source of the volume for its file. The default is an emptyDir; a persistentVolumeClaim needs `replicas: 1`.
  volume: {}

# These go to muster's pods as they are.
serviceAccount:
  annotations: {}
podLabels: {}
podAnnotations: {}
env: []
volumes: []
volumeMounts: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {}
tolerations: []
# The default prefers a different node for each replica.
affinity: {}

# These two hold for the hub's pods too.
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Runs a hub in this cluster, and makes it muster's host.
hub:
  enabled: false
  # 1, or 3 for a hub that survives the loss of a node. To go from 1 to 3, see docs/hub.md.
  replicas: 1
  # With 3 replicas, each pod saves snapshots of its etcd.
  snapshots:
    every: 1h
    keep: 24
    # The source of a volume that all three can write to. The default is each pod's own data volume.
    volume: {}
  restore:
    # Stops the hub, and restores this snapshot, such as muster-hub-0/20270101T120000Z.db. Clear it to start the hub.
    snapshot: ""
  # The hub's credentials, made beforehand. Set it under Argo CD or `helm template`, which would make new ones each time.
  existingSecret: ""
  # Further DNS names and IP addresses for its certificate.
  names: []
  service:
    type: ClusterIP
    annotations: {}
  # Secrets, Bundles and Overrides are encrypted in its etcd. Back up the keys: the Secret muster-hub-encryption.
  encryption:
    # With false, they are decrypted again.
    enabled: true
    # The number of the key to encrypt with. Raise it to rotate.
    key: 1
    # Of each of the hub's containers that run muster's image.
    resources:
      requests: {cpu: 10m, memory: 32Mi}
  # Neither can be changed after the first installation.
  storage:
    size: 8Gi
    className: ""
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    args: []
    resources:
      requests: {cpu: 100m, memory: 128Mi}
  apiServer:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    args: []
    resources:
      requests: {cpu: 200m, memory: 512Mi}
  controllerManager:
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    args: []
    resources:
      requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  # With 3 replicas, the default requires a different node for each.
  affinity: {}
