"""The `kubernetes` dialect: NetworkPolicy and CiliumNetworkPolicy, for one pod."""
