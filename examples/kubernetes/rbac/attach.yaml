# With measure.yaml, to attach to a running pod that has no shell or no folder to write in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: matrix-attach, namespace: sandboxes }
rules:
  - { apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: matrix-attach, namespace: sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: matrix-attach }
subjects: [{ kind: ServiceAccount, name: matrix, namespace: sandboxes }]
