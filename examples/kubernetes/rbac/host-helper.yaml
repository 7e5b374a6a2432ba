# With measure.yaml, for --host-helper. Whoever may create pods in a `privileged` namespace can
# become root on any node, so grant this only to an account that you trust that far.
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxes-helpers
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: matrix, namespace: sandboxes-helpers }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: matrix, namespace: sandboxes-helpers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: matrix }
subjects: [{ kind: ServiceAccount, name: matrix, namespace: sandboxes }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: matrix-host-facts }
rules:
  # To see that the helper runs on the node's own kernel.
  - { apiGroups: [""], resources: [nodes], verbs: [get] }
  # To find every address of the API server.
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: matrix-host-facts-sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: matrix-host-facts }
subjects: [{ kind: ServiceAccount, name: matrix, namespace: sandboxes }]
