# With measure.yaml, for targets that set `nodes`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: matrix-list-nodes }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: matrix-list-nodes-sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: matrix-list-nodes }
subjects: [{ kind: ServiceAccount, name: matrix, namespace: sandboxes }]
