# rawprobe import kubernetes:examples/kubernetes/network-policy.yaml#app=agent
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
  namespace: team-a
spec:
  podSelector: { matchLabels: { app: agent } }
  policyTypes: [Egress]
  egress:
    - to: [{ ipBlock: { cidr: 198.18.0.0/23, except: [198.18.1.0/24] } }]
      ports: [{ port: 443 }]
