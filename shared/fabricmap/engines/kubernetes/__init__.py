"""The engines that write to a Kubernetes cluster: node labels, and objects built on them."""
