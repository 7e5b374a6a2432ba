# The least that `matrix` needs to measure pods in one namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: matrix, namespace: sandboxes }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: matrix, namespace: sandboxes }
rules:
  # `list` is for `matrix clean`, and finds a Deployment's pod.
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
  # A WebSocket is a `get`; newer clusters ask for `create` as well.
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  # Services, to see that none would take the probe's pod. Events, to say why a pod does not start.
  - { apiGroups: [""], resources: [services, events], verbs: [list] }
  # To see that the cluster has the NetworkPolicies of a manifest, and which others select the pod.
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list] }
  # The namespace is named as the controller of a pod with labels, so that no other adopts it.
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: matrix, namespace: sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: matrix }
subjects: [{ kind: ServiceAccount, name: matrix, namespace: sandboxes }]
