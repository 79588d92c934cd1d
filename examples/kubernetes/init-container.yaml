# The workload starts only after a pass. An init container shares its pod's network and labels,
# so it meets the same NetworkPolicy.
#   kubectl create configmap rawprobe-policy --from-file=policy.toml
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels: { app: agent }
spec:
  # With any other policy a failed check is tried again, and may be retried into a pass.
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: { runAsNonRoot: true, runAsUser: 65534, seccompProfile: { type: RuntimeDefault } }
  initContainers:
    - name: check-isolation
      image: registry.example/rawprobe:0.2.0 # built from examples/container
      command: [rawprobe, check, /policy/policy.toml, --wait, "30"]
      # The node's address, for the `host` and `kubernetes` profiles.
      env: [{ name: HOST_IP, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts: [{ name: policy, mountPath: /policy }]
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
  containers:
    - name: agent
      image: registry.example/agent:1
      securityContext: *unprivileged
  volumes:
    - name: policy
      configMap: { name: rawprobe-policy }
