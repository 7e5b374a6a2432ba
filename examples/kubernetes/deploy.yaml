# A workload that passes the `restricted` level, under a policy that denies it all traffic.
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: sandboxes }
spec:
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: busybox
          imagePullPolicy: IfNotPresent
          command: [sleep, "86400"]
          resources:
            limits: { memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: deny-all, namespace: sandboxes }
spec:
  podSelector:
    matchLabels: { app: worker }
  policyTypes: [Ingress, Egress]
