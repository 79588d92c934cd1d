"""Checks of the workloads of a Kubernetes cluster, each as a Job, by way of kubectl."""
