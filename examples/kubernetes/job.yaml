# One check. `rawprobe fleet` makes such a Job for each workload.
#   kubectl create configmap rawprobe-policy --from-file=policy.toml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: rawprobe-
spec:
  backoffLimit: 0 # a leak is never retried into a pass
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # A NetworkPolicy chooses pods by label: give this one the labels of those it stands for.
      labels: { app: agent }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Never met, so a Service that chooses these labels sends this pod no traffic.
      readinessGates: [{ conditionType: rawprobe-never-ready }]
      containers:
        - name: rawprobe
          image: registry.example/rawprobe:0.2.0 # built from examples/container
          command: [rawprobe, check, /policy/policy.toml, --wait, "30"]
          # The node's address, for the `host` and `kubernetes` profiles.
          env: [{ name: HOST_IP, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }]
          volumeMounts: [{ name: policy, mountPath: /policy }]
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
      volumes:
        - name: policy
          configMap: { name: rawprobe-policy }
