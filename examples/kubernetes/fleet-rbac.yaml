# The least that `rawprobe fleet` needs. Bind rawprobe-fleet in each namespace to be checked:
#   kubectl create rolebinding rawprobe-fleet -n team-a --clusterrole rawprobe-fleet --user NAME
# or for -A, in all of them:
#   kubectl create clusterrolebinding rawprobe-fleet --clusterrole rawprobe-fleet --user NAME
# Whoever may create a Job can run any pod in that namespace, and so read its Secrets.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: rawprobe-fleet
    rules:
      # To find the workloads, and the Services that select them.
      - apiGroups: [apps]
        resources: [deployments, statefulsets, daemonsets, replicasets]
        verbs: [list]
      - apiGroups: [batch]
        resources: [cronjobs, jobs]
        verbs: [list]
      - apiGroups: [""]
        resources: [pods, replicationcontrollers, services]
        verbs: [list]
      # To leave alone the workloads whose controllers would count a check pod.
      - apiGroups: [policy]
        resources: [poddisruptionbudgets]
        verbs: [list]
      - apiGroups: [autoscaling]
        resources: [horizontalpodautoscalers]
        verbs: [list]
      # To run the checks and read their reports. --dry-run needs neither of these two.
      - apiGroups: [batch]
        resources: [jobs]
        verbs: [create, delete]
      - apiGroups: [""]
        resources: [pods, pods/log]
        verbs: [get]
      # To say why a pod was refused.
      - apiGroups: [""]
        resources: [events]
        verbs: [list]
      # Only for --from-cluster.
      - apiGroups: [networking.k8s.io]
        resources: [networkpolicies]
        verbs: [list]
      - apiGroups: [cilium.io]
        resources: [ciliumnetworkpolicies]
        verbs: [list]

  # Only for --from-cluster with -A, or with Cilium. It needs a ClusterRoleBinding.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: rawprobe-fleet-clusterwide
    rules:
      - apiGroups: [""]
        resources: [namespaces]
        verbs: [list]
      - apiGroups: [cilium.io]
        resources: [ciliumclusterwidenetworkpolicies]
        verbs: [list]
